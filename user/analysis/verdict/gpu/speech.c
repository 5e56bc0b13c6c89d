#include "analysis/verdict/gpu/speech.h"

#include <math.h>

#include "analysis/verdict/tally.h"
#include "timeline/gpu/devices.h"

#define NAMED_WORK 3

struct phrase phrase_device(const struct speech *speech, const struct device *device)
{
	if (!device->address)
		return phrase_of("the GPU");

	char *title = gpu_title(speech->inquiry->timeline, device->address);
	struct phrase phrase = phrase_of("%.80s", title);

	free(title);
	return phrase;
}

double speech_percent(const struct speech *speech, uint64_t ns)
{
	return 100 * (double)ns / (double)speech->verdict->account.path.total_ns;
}

void speech_ask_for_work(const struct speech *speech, const char *purpose)
{
	if (speech->is_guess && !speech->inquiry->summary->gpu.any_work)
		finding_recommend(speech->finding, "Record with --gpu to %s.", purpose);
}

const struct clock_reason *main_clock_reason(const struct row *gpu)
{
	const struct clock_reason *cause = &clock_reasons[0];

	for (const struct clock_reason *other = cause; other < clock_reasons + CLOCK_REASON_COUNT;
	     other++)
		if (other->throttles &&
		    row_number(gpu, other->key) > fmax(row_number(gpu, cause->key), 0))
			cause = other;
	return cause;
}

void speech_list_work(const struct speech *speech)
{
	const struct summary *summary = speech->inquiry->summary;
	const struct account *account = &speech->verdict->account;
	struct tally_query query = { speech->finding->kind, BY_SUBJECT, .only_named = true };
	culprit_list work = tally(account, query);

	for (size_t i = 0; i < work.count && i < NAMED_WORK; i++)
		if (speech_percent(speech, work.items[i].ns) >= 1)
			finding_evidence(speech->finding, "%.0f%% of %s goes to %s.",
					 speech_percent(speech, work.items[i].ns),
					 verdict_basis(speech->verdict),
					 phrase_name(summary, work.items[i].blame.subject).text);
	vec_free(&work);
	query.facets = BY_SCOPE;

	struct culprit span = tally_largest(account, query);

	if (speech_percent(speech, span.ns) >= 1 && span.blame.scope != account->step_name)
		finding_evidence(speech->finding,
				 "The span with the most of it is %s, with %.0f%%.",
				 phrase_name(summary, span.blame.scope).text,
				 speech_percent(speech, span.ns));
}
