#include "analysis/verdict/gpu/speech.h"

#include <math.h>

#include "analysis/verdict/tally.h"
#include "timeline/gpu/devices.h"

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
	if (speech->is_guess && !speech->inquiry->summary->gpu.any_work &&
	    !speech->inquiry->calls_hip)
		finding_recommend(speech->finding, "Record with 'ebprof --gpu' to %s.", purpose);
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

/* The variants of a template are shown by one name, and so count as one. */
void speech_find_work(struct speech *speech)
{
	const struct summary *summary = speech->inquiry->summary;
	culprit_list work = tally(
		&speech->verdict->account,
		(struct tally_query){ speech->finding->kind, BY_SUBJECT, .only_named = true });
	struct table sums = TABLE_OF(name_id, struct culprit); /* by the name that is shown */
	struct culprit *sum;

	vec_for_each(each, &work) {
		name_id shown = timeline_intern(summary->timeline,
						phrase_name(summary, each->blame.subject).text);

		sum = table_put(&sums, &shown);
		sum->blame = each->blame;
		add_saturating(&sum->ns, each->ns);
	}
	for (size_t position = 0; (sum = table_next(&sums, &position, NULL));)
		for (size_t i = NAMED_WORK; i-- && sum->ns > speech->work[i].ns;) {
			if (i + 1 < NAMED_WORK)
				speech->work[i + 1] = speech->work[i];
			speech->work[i] = *sum;
		}
	table_free(&sums);
	vec_free(&work);
}

void speech_list_work(const struct speech *speech)
{
	for (const struct culprit *work = speech->work; work < speech->work + NAMED_WORK; work++)
		if (speech_percent(speech, work->ns) >= 1)
			finding_evidence(
				speech->finding, "%.0f%% of %s goes to %s.",
				speech_percent(speech, work->ns), speech->verdict->basis,
				phrase_name(speech->inquiry->summary, work->blame.subject).text);
	speech_name_span(speech);
}

void speech_name_span(const struct speech *speech)
{
	const struct account *account = &speech->verdict->account;
	struct culprit span =
		tally_largest(account, (struct tally_query){ speech->finding->kind, BY_SCOPE,
							     .only_named = true });

	if (speech_percent(speech, span.ns) >= 1 && span.blame.scope != account->step_name)
		finding_evidence(speech->finding,
				 "The span with the most of it is %s, with %.0f%%.",
				 phrase_name(speech->inquiry->summary, span.blame.scope).text,
				 speech_percent(speech, span.ns));
}
