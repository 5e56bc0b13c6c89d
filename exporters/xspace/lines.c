/*
 * A line's events must be together in the file, while a cursor mixes lanes. So the first lane
 * streams out and the others are held in memory. If they grow large, all lanes are written and
 * begun again: XProf merges lines that have one id.
 */
#include "exporters/xspace/lines.h"

#include <math.h>
#include <sys/param.h>

#include "base/strings.h"
#include "base/units.h"
#include "exporters/tracks.h"
#include "timeline/vocabulary.h"

#define HELD_LIMIT (8 * MIB)
#define STEP_BODY "(step body)"

struct line {
	struct writer held;
	uint32_t row;
	bool in_step, step_has_work;
	uint64_t step_free_from, step_end;
};

/* The caller frees it. */
static char *with_process(struct lines *lines, const char *name)
{
	if (!lines->name_process || !lines->track.pid)
		return xstrdup(name);
	return xasprintf("%s [pid %u]", name, lines->track.pid);
}

static char *line_name(struct lines *lines, uint32_t lane)
{
	const struct track *track = &lines->track;

	if (lines->name)
		return xstrdup(lines->name);
	if (track->kind == TRACK_COUNTER && !lane)
		return xstrdup(COUNTER_LINE);

	char *row = tracks_row_name(lines->timeline, track, lane);
	/* XProf leaves out a line whose name starts like this. */
	const char *guard = starts_with(row, "counters_") ? " " : "";
	char *name = track->kind == TRACK_THREAD && !lane
			     ? xasprintf("%s%s %u", guard, row, track->tid)
			     : xasprintf("%s%s", guard, row);
	char *full = with_process(lines, name);

	free(row);
	free(name);
	return full;
}

static uint64_t begin_line(struct lines *lines, uint32_t lane)
{
	struct writer *out = lines->plane->out;
	uint32_t row = lines->lanes.items[lane].row;
	uint64_t start = pb_begin_large(out, XPLANE_LINES);
	char *name = line_name(lines, lane);
	bool is_thread = lines->track.kind == TRACK_THREAD && !lane;

	pb_int(out, XLINE_ID,
	       is_thread             ? lines->track.tid
	       : lines->is_gpu_steps ? GPU_STEPS_LINE
				     : FIRST_STAND_IN_ID + row);
	pb_int(out, XLINE_DISPLAY_ID, row);
	pb_text(out, XLINE_NAME, name);
	pb_int(out, XLINE_DURATION,
	       (timeline_info(lines->timeline)->end - lines->base) * PS_PER_NS);
	free(name);
	return start;
}

static struct writer *lane_writer(struct lines *lines, uint32_t lane)
{
	if (lane)
		return &lines->lanes.items[lane].held;
	if (!lines->open_at)
		lines->open_at = begin_line(lines, 0);
	return lines->plane->out;
}

static void put_gpu_stats(struct lines *lines, struct writer *out, const struct event *event,
			  bool is_root)
{
	if (is_root || lines->is_gpu_steps)
		gpu_put_step_name(lines->gpu, out, event);
	if (lines->is_gpu_steps)
		gpu_put_group(lines->gpu, out, event);
	else
		gpu_put_stats(lines->gpu, lines->plane, out, &lines->track, event);
}

static void put_event(struct lines *lines, const struct event *event, bool is_root)
{
	struct plane *plane = lines->plane;
	struct writer *out = lane_writer(lines, event->lane);
	size_t start = pb_begin(out, XLINE_EVENTS);
	name_id op = op_name_of_span(&plane->op_names, event);

	pb_int(out, XEVENT_ID,
	       plane_event_id(plane,
			      lines->gpu ? gpu_event_type(lines->gpu, &lines->track, event)
					 : (struct event_type){ event->name, event->category }));
	pb_int(out, XEVENT_OFFSET, (event->start - lines->base) * PS_PER_NS);
	if (event->kind == EVENT_SPAN)
		pb_int(out, XEVENT_DURATION, event->duration * PS_PER_NS);
	if (event->kind == EVENT_COUNTER)
		xstat_put(out, XEVENT_STATS, STAT_VALUE,
			  &(struct arg){ .type = ARG_DOUBLE, .d = event->value });
	for (uint32_t i = 0; i < event->arg_count; i++)
		xstat_put(out, XEVENT_STATS, plane_stat_id(plane, event->args[i].key),
			  &event->args[i]);
	if (op)
		xstat_put_name(plane, out, STAT_OP, op);
	if (event->unfinished)
		xstat_put(out, XEVENT_STATS, STAT_UNFINISHED,
			  &(struct arg){ .type = ARG_BOOL, .u = 1 });
	if (is_root)
		xstat_put(out, XEVENT_STATS, STAT_IS_ROOT,
			  &(struct arg){ .type = ARG_INT, .i = 1 });
	/* XProf links a call to the work on a kept plane by the number that both came with. */
	bool is_linked = event->link && event_arg(event, lines->key_correlation);

	if (lines->gpu && !is_linked)
		put_gpu_stats(lines, out, event, is_root);
	if (event->link && !lines->is_gpu_steps && !is_linked)
		gpu_put_arrow(out, event);
	pb_end(out, start);
	if (event->lane)
		lines->held_bytes += out->used - start;
	else
		writer_end_record(out);
}

/* XProf drops a step that has no work inside, so such a step is given some. */
static void end_step(struct lines *lines, uint32_t lane)
{
	struct line *line = &lines->lanes.items[lane];

	if (line->in_step && !line->step_has_work && line->step_free_from < line->step_end) {
		struct event body = {
			.name = timeline_intern(lines->timeline, STEP_BODY),
			.category = timeline_intern(lines->timeline, CAT_EBPROF),
			.start = line->step_free_from,
			.duration = line->step_end - line->step_free_from,
			.lane = lane,
		};

		put_event(lines, &body, false);
	}
	line->in_step = false;
}

/* XProf takes some names for further step markers. */
static bool counts_as_work(const struct lines *lines, const struct event *event)
{
	const char *name = timeline_text(lines->timeline, event->name);
	bool marker = starts_with(name, "train") || starts_with(name, "test") ||
		      starts_with(name, "TraceContext");

	return event->kind == EVENT_SPAN && event->duration && (!marker || strchr(name, '/'));
}

/* Returns whether the event begins a step. An unfinished one has no step time to give. */
static bool follow_steps(struct lines *lines, const struct event *event)
{
	struct line *line = &lines->lanes.items[event->lane];

	if (line->in_step && event->start >= line->step_end)
		end_step(lines, event->lane);
	if (line->in_step) {
		line->step_has_work = line->step_has_work || counts_as_work(lines, event);
		line->step_free_from = MAX(line->step_free_from, event->start + event->duration);
		return false;
	}
	if (!event->is_step || event->unfinished)
		return false;
	line->in_step = true;
	line->step_has_work = false;
	line->step_free_from = event->start;
	line->step_end = event->start + event->duration;
	return true;
}

static void write_lanes(struct lines *lines)
{
	for (uint32_t lane = 0; lane < lines->lanes.count; lane++)
		end_step(lines, lane);
	if (lines->open_at)
		pb_end_large(lines->plane->out, lines->open_at);
	for (uint32_t lane = 1; lane < lines->lanes.count; lane++) {
		struct writer *held = &lines->lanes.items[lane].held;

		if (!held->used)
			continue;

		uint64_t start = begin_line(lines, lane);

		writer_put(lines->plane->out, held->bytes, held->used);
		pb_end_large(lines->plane->out, start);
		writer_end_record(lines->plane->out);
		writer_free(held);
	}
	lines->open_at = lines->held_bytes = 0;
}

/* XProf puts a counter's name into JSON without escaping it. */
static name_id safe_counter_name(struct lines *lines)
{
	char *row = tracks_row_name(lines->timeline, &lines->track, 0);
	const char *unit = timeline_text(lines->timeline, lines->unit);
	char *with_unit = xasprintf("%s%s%s", row, *unit ? ", " : "", unit);
	char *name = with_process(lines, with_unit);

	free(with_unit);
	for (char *at = name; *at; at++)
		if ((unsigned char)*at < ' ' || *at == '"' || *at == '\\')
			*at = '_';

	name_id id = timeline_intern(lines->timeline, name);

	free(row);
	free(name);
	return id;
}

static void begin_track(struct lines *lines)
{
	lines->base = timeline_info(lines->timeline)->start;
	if (lines->track.kind == TRACK_THREAD)
		lines->key_correlation = timeline_intern(lines->timeline, STAT_NAME_CORRELATION);
	if (lines->track.kind == TRACK_COUNTER)
		lines->counter_name = safe_counter_name(lines);
}

void lines_add(struct lines *lines, struct plane *plane, const struct event *event)
{
	struct event sample;

	if (!lines->plane)
		begin_track(lines);
	/* A line that is begun again parts a step from its spans, so wait a while for its end. */
	else if (plane != lines->plane ||
		 lines->held_bytes > (lines->lanes.items[0].in_step &&
						      event->start < lines->lanes.items[0].step_end
					      ? 4
					      : 1) *
					     HELD_LIMIT)
		write_lanes(lines);
	lines->plane = plane;
	if (event->kind == EVENT_COUNTER) {
		/* No graph can show NaN or an infinity, so those are instants on a row of their
		 * own. */
		sample = (struct event){ .kind = EVENT_COUNTER,
					 .name = lines->counter_name,
					 .start = event->start,
					 .value = event->value,
					 .lane = !isfinite(event->value) };
		event = &sample;
	}
	while (lines->lanes.count <= event->lane)
		vec_push(&lines->lanes,
			 (struct line){ .held = WRITER_IN_MEMORY, .row = ++*lines->row_count });
	put_event(lines, event, lines->track.kind == TRACK_THREAD && follow_steps(lines, event));
}

void lines_end(struct lines *lines)
{
	if (lines->plane)
		write_lanes(lines);
	vec_free(&lines->lanes);
}
