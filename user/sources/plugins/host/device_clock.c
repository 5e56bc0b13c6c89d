#include "sources/plugins/host/device_clock.h"

#include "base/units.h"

#define MOST_PAIRS 4096
/* Over less than this, the error of a reading outweighs the drift. */
#define SHORTEST_BASE (100 * NS_PER_MS)

/* The older half loses every second pair, so that very late events still have some near them. */
static void thin_out(struct clock_map *map)
{
	size_t kept = 0;

	for (size_t i = 0; i < map->snapshots.count; i++)
		if (i % 2 == 0 || i >= map->snapshots.count / 2)
			map->snapshots.items[kept++] = map->snapshots.items[i];
	map->snapshots.count = kept;
}

bool device_clock_sync(struct device_clock *clock, uint64_t ticks, uint64_t time)
{
	struct clock_map *map = &clock->map;
	size_t count = map->snapshots.count;
	struct clock_snapshot last = { 0 };

	if (count)
		last = map->snapshots.items[count - 1];
	if (time <= last.boot_ns)
		return false;
	if (count && ticks == last.ticks)
		return true;
	if (ticks < last.ticks)
		*map = (struct clock_map){ .snapshots = { map->snapshots.items, 0,
							  map->snapshots.capacity } };
	else if (count == MOST_PAIRS)
		thin_out(map);
	clock_map_add(map, (struct clock_snapshot){ time, .ticks = ticks });
	return true;
}

uint64_t device_clock_time(struct device_clock *clock, uint64_t ticks)
{
	size_t count = clock->map.snapshots.count;

	if (!count)
		return 0;

	const struct clock_snapshot *first = clock->map.snapshots.items, *last = first + count - 1;
	const struct clock_snapshot *near = ticks < first->ticks ? first : last;

	if (last->boot_ns - first->boot_ns >= SHORTEST_BASE ||
	    (ticks >= first->ticks && ticks < last->ticks))
		return clock_map_time(&clock->map, ticks);

	double ns = (double)(int64_t)(ticks - near->ticks) * clock->nominal_ns_per_tick;

	if (ns <= -(double)near->boot_ns || ns > (double)INT64_MAX / 2)
		return 0;
	return near->boot_ns + (uint64_t)(int64_t)ns;
}
