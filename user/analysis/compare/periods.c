#include "analysis/compare/periods.h"

#include <sys/param.h>

#define MAX_PERIODS 500000

void periods_add(struct periods *periods, struct period period)
{
	size_t count = periods->list.count;

	if (period.group == NO_GROUP) {
		periods->may_extend = false;
		return;
	}
	if (count && periods->may_extend && periods->list.items[count - 1].group == period.group) {
		periods->list.items[count - 1].end =
			MAX(periods->list.items[count - 1].end, period.end);
		return;
	}
	periods->is_full = periods->list.count == MAX_PERIODS;
	periods->may_extend = !periods->is_full;
	if (!periods->is_full)
		vec_push(&periods->list, period);
}

static int earliest_first(const void *left, const void *right)
{
	const struct period *a = left, *b = right;

	return COMPARE(a->owner, b->owner) ?: COMPARE(a->start, b->start);
}

void periods_seal(struct periods *periods)
{
	size_t kept = 0;

	vec_sort(&periods->list, earliest_first);
	vec_for_each(period, &periods->list) {
		struct period *last = kept ? &periods->list.items[kept - 1] : NULL;

		if (!last || last->owner != period->owner || last->end <= period->start) {
			periods->list.items[kept++] = *period;
			continue;
		}
		last->end = MAX(last->end, period->end);
		if (last->group != period->group)
			last->group = NO_GROUP;
	}
	periods->list.count = kept;
}

uint32_t periods_find(const struct periods *periods, uint32_t owner, uint64_t time)
{
	struct period wanted = { owner, .start = time };
	size_t low = 0, high = periods->list.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (earliest_first(&periods->list.items[middle], &wanted) <= 0)
			low = middle + 1;
		else
			high = middle;
	}

	const struct period *found = low ? &periods->list.items[low - 1] : NULL;

	return found && found->owner == owner && time < found->end ? found->group : NO_GROUP;
}
