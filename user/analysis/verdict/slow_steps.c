#include "analysis/verdict/slow_steps.h"

#include <inttypes.h>
#include <sys/param.h>

#include "analysis/verdict/words.h"

#define MUCH_SLOWER 1.5
#define NOTABLE_PART 0.1
#define LISTED_CAUSES 3

struct shares median_step(const struct account *account)
{
	struct shares mean = { 0 };

	for (enum verdict_kind kind = 0; account->median.count && kind < VERDICT_KINDS; kind++) {
		mean.ns[kind] = account->median.shares.ns[kind] / account->median.count;
		add_saturating(&mean.total_ns, mean.ns[kind]);
	}
	return mean;
}

static struct phrase list_growth(const struct shares *step, const struct shares *median)
{
	struct shares growth = { 0 };
	enum verdict_kind kinds[VERDICT_KINDS];
	struct phrase list = { "" };

	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++) {
		growth.ns[kind] = step->ns[kind] - MIN(step->ns[kind], median->ns[kind]);
		add_saturating(&growth.total_ns, growth.ns[kind]);
	}

	size_t count = shares_order(&growth, kinds);

	count = MIN(count, LISTED_CAUSES);
	while (count > 1 && shares_fraction(&growth, kinds[count - 1]) < NOTABLE_PART)
		count--;
	for (size_t i = 0; i < count; i++)
		phrase_list(&list, i, count,
			    phrase_of("%s more %s", format_duration(growth.ns[kinds[i]]).text,
				      kinds[i] == VERDICT_UNKNOWN ? "of no known cause"
								  : verdict_kind_name(kinds[i]))
				    .text);
	return list;
}

char *slow_step_explain(const struct account *account, const struct step_account *step)
{
	struct shares median = median_step(account);

	/* With fewer, the slowest would be among those that make the median. */
	if (account->groups.count <= SLOWEST_STEPS || !median.total_ns ||
	    (double)step->shares.total_ns < MUCH_SLOWER * (double)median.total_ns)
		return NULL;

	double times = (double)step->shares.total_ns / (double)median.total_ns;

	return xasprintf(
		"%s took %s, %.*f times the median step's %s, with %s.",
		step->is_numbered ? phrase_of("Step %" PRId64, step->number).text : "A step",
		format_duration(step->shares.total_ns).text, times < 100, times,
		format_duration(median.total_ns).text, list_growth(&step->shares, &median).text);
}
