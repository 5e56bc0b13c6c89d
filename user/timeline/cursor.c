/* Reads a track: merges its runs, then settles each event's lane and whether it is a step. */
#include <string.h>

#include "timeline/internal.h"
#include "timeline/lanes.h"
#include "timeline/merge.h"

struct timeline_cursor {
	struct merge merge;
	struct lanes lanes;
	bool nests, is_flat;
	const struct step_rule *step_rule; /* NULL if it changes nothing on this track */
	struct step_counter step_counter;
	name_id step_category;
	const struct gpu_linking *merged_by; /* NULL unless the track's GPU calls were merged */
	struct whole_event whole;
};

struct timeline_cursor *timeline_cursor_open(struct timeline *timeline, track_id id)
{
	struct timeline_cursor *cursor = xcalloc(1, sizeof(*cursor));
	const struct track *track = timeline_track_at(timeline, id);

	cursor->nests = track_nests(track);
	cursor->step_category = timeline->step_rule.step_category;
	if (timeline->step_rule.active && track_can_have_steps(track))
		cursor->step_rule = &timeline->step_rule;
	if (table_get(&timeline->gpu.merged_threads, &id))
		cursor->merged_by = &timeline->gpu;
	merge_open(&cursor->merge, &timeline->store, id);
	lanes_init(&cursor->lanes, cursor->nests ? LANE_MAX_DEPTH : 1);
	return cursor;
}

struct timeline_cursor *timeline_cursor_open_flat(struct timeline *timeline, track_id id)
{
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, id);

	cursor->is_flat = true;
	return cursor;
}

const struct event *timeline_cursor_next(struct timeline_cursor *cursor)
{
	struct event *event = &cursor->whole.event;

	/* The store forgets nothing, so a merged call is still there as it was recorded too. */
	do {
		if (!merge_next(&cursor->merge, &cursor->whole))
			return NULL;
	} while (cursor->merged_by && is_recorded_call(cursor->merged_by, event));
	if (cursor->is_flat || event->kind == EVENT_COUNTER)
		event->lane = event->depth = 0;
	else
		lanes_place(&cursor->lanes, event);
	event->is_step = event->kind == EVENT_SPAN && event->category == cursor->step_category;
	if (cursor->step_rule && event->kind == EVENT_SPAN)
		step_rule_apply(cursor->step_rule, &cursor->step_counter, cursor->nests, event,
				cursor->whole.args);
	return event;
}

int timeline_cursor_close(struct timeline_cursor *cursor, struct error *error)
{
	if (!cursor)
		return 0;

	int failure = merge_report(cursor->merge.failure, error);

	merge_free(&cursor->merge);
	lanes_free(&cursor->lanes);
	free(cursor);
	return failure;
}

const struct arg *event_arg(const struct event *event, name_id key)
{
	for (uint32_t i = 0; i < event->arg_count; i++)
		if (event->args[i].key == key)
			return &event->args[i];
	return NULL;
}

bool event_number(const struct event *event, name_id key, uint64_t *number)
{
	const struct arg *arg = event_arg(event, key);

	if (!arg || (arg->type != ARG_UINT && arg->type != ARG_INT))
		return false;
	*number = arg->u;
	return true;
}

name_id event_text_id(struct timeline *timeline, const struct event *event, name_id key)
{
	const struct arg *arg = event_arg(event, key);

	return arg && arg->type == ARG_TEXT
		       ? timeline_intern_bytes(timeline, arg->text.bytes, arg->text.length)
		       : 0;
}

bool event_has_text(const struct event *event, name_id key, const char *text)
{
	const struct arg *arg = event_arg(event, key);

	return arg && arg->type == ARG_TEXT && arg->text.length == strlen(text) &&
	       memcmp(arg->text.bytes, text, arg->text.length) == 0;
}
