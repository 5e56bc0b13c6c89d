/*
 * Each lane is a stack of the ends of its open spans. A binary tree over the lanes, with its root
 * at 1, finds the lane to pop or push without a scan: a server can have 100,000 requests open.
 */
#include "timeline/lanes.h"

#include <sys/param.h>

struct lane {
	VEC(uint64_t) ends;
};

struct lane_summary {
	uint64_t first_end; /* the soonest end of an open span */
	uint64_t room;      /* the latest end that a new span may have; 0 if full */
};

static inline void summarize_lane(struct lanes *lanes, size_t index)
{
	const struct lane *lane = &lanes->lanes[index];
	size_t depth = lane->ends.count;
	uint64_t end = depth ? lane->ends.items[depth - 1] : UINT64_MAX;
	struct lane_summary *tree = lanes->tree;
	size_t node = lanes->count + index;

	tree[node] = (struct lane_summary){ end, depth < lanes->depth_limit ? end : 0 };
	while (node /= 2) {
		tree[node].first_end = MIN(tree[2 * node].first_end, tree[2 * node + 1].first_end);
		tree[node].room = MAX(tree[2 * node].room, tree[2 * node + 1].room);
	}
}

static void grow(struct lanes *lanes)
{
	size_t old_count = lanes->count;

	lanes->count = old_count ? old_count * 2 : 1;
	lanes->lanes = xreallocarray(lanes->lanes, lanes->count, sizeof(*lanes->lanes));
	free(lanes->tree);
	lanes->tree = xcalloc(2 * lanes->count, sizeof(*lanes->tree));
	for (size_t index = 0; index < lanes->count; index++) {
		if (index >= old_count)
			lanes->lanes[index] = (struct lane){ 0 };
		summarize_lane(lanes, index);
	}
}

void lanes_init(struct lanes *lanes, uint32_t depth_limit)
{
	*lanes = (struct lanes){ .depth_limit = depth_limit };
	grow(lanes);
}

static void close_ended(struct lanes *lanes, uint64_t now)
{
	while (lanes->tree[1].first_end <= now) {
		size_t node = 1;

		while (node < lanes->count)
			node = 2 * node + (lanes->tree[2 * node].first_end > now);
		lanes->lanes[node - lanes->count].ends.count--;
		summarize_lane(lanes, node - lanes->count);
	}
}

/* Most tracks never need a second lane, and until then the tree is not kept up. */
static inline bool place_in_only_lane(struct lanes *lanes, struct event *event, uint64_t end)
{
	struct lane *lane = lanes->lanes;
	size_t depth = lane->ends.count;

	while (depth && lane->ends.items[depth - 1] <= event->start)
		depth--;
	lane->ends.count = depth;
	if (depth >= lanes->depth_limit || (depth && lane->ends.items[depth - 1] < end)) {
		summarize_lane(lanes, 0);
		return false;
	}
	event->lane = 0;
	event->depth = (uint32_t)depth;
	if (event->duration)
		vec_push(&lane->ends, end);
	return true;
}

void lanes_place(struct lanes *lanes, struct event *event)
{
	uint64_t end = event->start + MAX(event->duration, 1);
	size_t node = 1;

	if (lanes->count == 1 && place_in_only_lane(lanes, event, end))
		return;
	close_ended(lanes, event->start);
	if (lanes->tree[1].room < end)
		grow(lanes);
	while (node < lanes->count)
		node = 2 * node + (lanes->tree[2 * node].room < end);

	struct lane *lane = &lanes->lanes[node - lanes->count];

	event->lane = (uint32_t)(node - lanes->count);
	event->depth = (uint32_t)lane->ends.count;
	if (event->duration) {
		vec_push(&lane->ends, end);
		summarize_lane(lanes, event->lane);
	}
}

void lanes_free(struct lanes *lanes)
{
	for (size_t index = 0; index < lanes->count; index++)
		vec_free(&lanes->lanes[index].ends);
	free(lanes->lanes);
	free(lanes->tree);
}
