/* Perfetto's own format: the notes, then each track in turn. Its importer sorts them by time. */
#include <math.h>

#include "exporters/format.h"
#include "exporters/notes.h"
#include "exporters/perfetto/descriptors.h"
#include "exporters/perfetto/samples.h"
#include "exporters/perfetto/sched.h"
#include "exporters/tracks.h"

/* Notes and losses are under made-up processes, whose names show while all groups are closed. */
#define NOTES_PID FIRST_STAND_IN_ID
#define LOSSES_PID (FIRST_STAND_IN_ID + 1)

struct lane {
	uint64_t uuid;
	VEC(uint64_t) ends; /* of the open spans, innermost last */
};

struct lanes {
	struct sequence *sequence;
	const struct track *track;
	const char *unit;
	VEC(struct lane) list;
};

static uint64_t parent_of(const struct lanes *lanes)
{
	const struct track *track = lanes->track;

	if (track->kind == TRACK_THREAD)
		return uuid_of_thread(track->pid, track->tid);
	if (track->kind != TRACK_LOSSES)
		return uuid_of_process(track->pid ?: HOST_STAND_IN_PID);

	char *title = notes_loss_title(lanes->sequence->timeline);
	uint64_t uuid = describe_process(lanes->sequence->out, LOSSES_PID, title);

	free(title);
	return uuid;
}

static uint64_t describe_lane(const struct lanes *lanes, uint32_t lane)
{
	const struct track *track = lanes->track;
	bool counter = track->kind == TRACK_COUNTER;

	if (track->kind == TRACK_THREAD && !lane)
		return uuid_of_thread(track->pid, track->tid);

	/* The viewer draws sibling tracks of one name as one. */
	bool apart = lane && (counter || track->kind == TRACK_THREAD);
	char *name = tracks_row_name(lanes->sequence->timeline, track, apart);
	uint64_t uuid = describe_track(lanes->sequence, parent_of(lanes), name,
				       counter && !lane ? lanes->unit : NULL);

	free(name);
	return uuid;
}

static struct lane *lane_at(struct lanes *lanes, uint32_t index)
{
	while (lanes->list.count <= index)
		vec_push(&lanes->list,
			 (struct lane){ .uuid = describe_lane(lanes, lanes->list.count) });
	return &lanes->list.items[index];
}

static void end_spans(struct sequence *sequence, struct lane *lane, uint64_t now)
{
	while (lane->ends.count && lane->ends.items[lane->ends.count - 1] <= now)
		sequence_end_span(sequence, lane->uuid, lane->ends.items[--lane->ends.count]);
}

/* No graph can show NaN or an infinity, so those are instants on a track of their own. */
static void put_non_finite(struct lanes *lanes, const struct event *sample)
{
	struct arg value = { .key = timeline_intern(lanes->sequence->timeline, KEY_VALUE),
			     .type = ARG_DOUBLE,
			     .d = sample->value };
	struct event instant = { .kind = EVENT_INSTANT,
				 .name = lanes->track->name,
				 .category = sample->category,
				 .start = sample->start,
				 .args = &value,
				 .arg_count = 1 };

	sequence_put_event(lanes->sequence, lane_at(lanes, 1)->uuid, &instant);
}

static int put_events(struct sequence *sequence, track_id id, struct error *error)
{
	struct lanes lanes = { .sequence = sequence,
			       .track = timeline_track_at(sequence->timeline, id),
			       .unit = timeline_text(sequence->timeline,
						     tracks_unit(sequence->timeline, id)) };
	struct timeline_cursor *cursor = timeline_cursor_open(sequence->timeline, id);
	const struct event *event;

	sequence_restart(sequence, lane_at(&lanes, 0)->uuid);
	while (!sequence->out->failure && (event = timeline_cursor_next(cursor))) {
		if (event->kind == EVENT_COUNTER && !isfinite(event->value)) {
			put_non_finite(&lanes, event);
			continue;
		}

		struct lane *lane = lane_at(&lanes, event->lane);

		end_spans(sequence, lane, event->start);
		sequence_put_event(sequence, lane->uuid, event);
		if (event->kind == EVENT_SPAN)
			vec_push(&lane->ends, event->start + event->duration);
	}
	vec_for_each(lane, &lanes.list) {
		end_spans(sequence, lane, UINT64_MAX);
		vec_free(&lane->ends);
	}
	vec_free(&lanes.list);
	return timeline_cursor_close(cursor, error);
}

/* A span over the whole window, which cannot be scrolled past. */
static void put_note(struct sequence *sequence, const char *text, const struct arg *args,
		     uint32_t arg_count)
{
	struct timeline *timeline = sequence->timeline;
	uint64_t track = describe_track(sequence, uuid_of_process(NOTES_PID), "notes", NULL);
	struct event note = { .name = timeline_intern(timeline, text),
			      .category = timeline_intern(timeline, CAT_EBPROF),
			      .start = timeline_info(timeline)->start,
			      .args = args,
			      .arg_count = arg_count };

	sequence_restart(sequence, track);
	sequence_put_event(sequence, track, &note);
	sequence_end_span(sequence, track, timeline_info(timeline)->end);
}

static void put_host_and_labels(struct sequence *sequence)
{
	struct timeline *timeline = sequence->timeline;
	const struct timeline_info *info = timeline_info(timeline);
	char *title = xasprintf("Recorded on %s", info->host ? timeline_text(timeline, info->host)
							     : "an unknown host");
	struct arg *args = xcalloc(info->labels.count, sizeof(*args)), *arg = args;

	vec_for_each(label, &info->labels) {
		char *key = notes_label_key(timeline, label);
		const char *value = timeline_text(timeline, label->value);

		*arg++ = (struct arg){ timeline_intern(timeline, key), ARG_TEXT,
				       .text = { value, strlen(value) } };
		free(key);
	}
	put_note(sequence, title, args, info->labels.count);
	free(args);
	free(title);
}

static void put_notes(struct sequence *sequence)
{
	struct timeline *timeline = sequence->timeline;
	note_list notes = notes_collect(timeline);
	bool cpus = false, too_many_cpus = false;

	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);

		cpus |= track->kind == TRACK_CPU;
		too_many_cpus |= track->kind == TRACK_CPU && track->index >= PERFETTO_MOST_CPUS;
	}
	if (cpus)
		vec_push(&notes, xstrdup("CPU tracks show only the recorded threads: a CPU that "
					 "looks idle may have run others"));
	if (too_many_cpus)
		vec_push(
			&notes,
			xstrdup("CPUs from 1024 up are left out, so thread states are incomplete"));
	describe_process(sequence->out, NOTES_PID, cpus ? "Idle CPU = not a target" : "Notes");
	put_host_and_labels(sequence);
	vec_for_each(note, &notes)
		put_note(sequence, *note, NULL, 0);
	notes_free(&notes);
}

static int put_track(struct sched *sched, track_id id, struct error *error)
{
	struct sequence *sequence = sched->sequence;
	const struct track *track = timeline_track_at(sequence->timeline, id);

	if (!timeline_track_events(sequence->timeline, id) || track->kind == TRACK_SAMPLES)
		return 0;
	if (track->kind == TRACK_CPU)
		return track->index < PERFETTO_MOST_CPUS ? sched_put_cpu(sched, id, error) : 0;
	if (track->kind == TRACK_THREAD_STATE)
		return sched_put_states(sched, id, error);
	return put_events(sequence, id, error);
}

int perfetto_encode(struct timeline *timeline, struct writer *out, struct error *error)
{
	struct sequence sequence;
	struct sched sched = { .sequence = &sequence };
	int failure = 0;

	sequence_init(&sequence, timeline, out);
	packet_put_clocks(out, timeline_info(timeline));
	describe_system(timeline, out);
	put_notes(&sequence);
	for (track_id id = 0; id < timeline_track_count(timeline) && !failure && !out->failure;
	     id++)
		failure = put_track(&sched, id, error);
	failure = failure ?: samples_put_all(&sequence, error);
	sequence_free(&sequence);
	return failure;
}
