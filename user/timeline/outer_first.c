#include "timeline/outer_first.h"

#include "base/units.h"
#include "timeline/packing.h"

#define MOST_HELD_BYTES (4 * MIB)

static void release(struct outer_first *held)
{
	struct whole_event whole;

	while (held->offsets.count) {
		size_t offset = held->offsets.items[--held->offsets.count];

		whole.event = (struct event){ .start = held->start, .duration = held->duration };
		if (event_unpack(held->packed.items + offset, held->packed.count - offset, &whole))
			timeline_add(held->timeline, held->track, &whole.event);
		held->packed.count = offset;
	}
}

void outer_first_add(struct outer_first *held, track_id track, const struct event *event)
{
	if (event->kind != EVENT_SPAN) {
		timeline_add(held->timeline, track, event);
		return;
	}
	if (track != held->track || event->start != held->start ||
	    event->duration != held->duration || held->packed.count > MOST_HELD_BYTES)
		release(held);
	held->track = track;
	held->start = event->start;
	held->duration = event->duration;
	vec_push(&held->offsets, held->packed.count);
	event_pack(event, &held->packed);
}

void outer_first_finish(struct outer_first *held)
{
	release(held);
	vec_free(&held->packed);
	vec_free(&held->offsets);
}
