/* The stretches of time that the timeline keeps in more detail: the slowest and a median step. */
#pragma once

#include "analysis/html/parts.h"

enum zone {
	ZONE_ELSEWHERE,
	ZONE_SLOWEST,
	ZONE_MEDIAN,
	ZONES,
};

/* In the page's time. ZONE_ELSEWHERE is the whole recording, and a step that is missing is empty.
 */
struct focus {
	struct {
		uint64_t start, end;
	} zones[ZONES];
};

int focus_find(struct focus *focus, struct summary *summary, struct error *error);

/* The step that something overlaps, if any. */
static inline enum zone focus_zone(const struct focus *focus, uint64_t start, uint64_t end)
{
	for (enum zone zone = ZONE_SLOWEST; zone < ZONES; zone++)
		if (start < focus->zones[zone].end && end >= focus->zones[zone].start)
			return zone;
	return ZONE_ELSEWHERE;
}
