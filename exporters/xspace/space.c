/*
 * A file's processes share the plane /host:CPU, the only one in which XProf looks for steps, and
 * the plane of each GPU. Other devices get custom planes, which play no part in the step time.
 */
#include "exporters/xspace/space.h"

#include <math.h>
#include <sys/param.h>

#include "base/units.h"
#include "exporters/notes.h"
#include "exporters/tracks.h"
#include "exporters/xspace/kept.h"
#include "exporters/xspace/lines.h"
#include "exporters/xspace/memory.h"
#include "timeline/boot.h"
#include "timeline/gpu/links.h"
#include "timeline/kept.h"
#include "timeline/series.h"
#include "timeline/vocabulary.h"

#define CUSTOM_PLANES 200 /* XProf's limit; further devices share the last */
#define HOST_PLANE CUSTOM_PLANES
#define A_GPU_PLANE (HOST_PLANE + 1)

struct space {
	struct timeline *timeline;
	const struct share *share;
	struct space_part *parts;
	struct plane *planes; /* the open one of each part */
	size_t count;
	track_list tracks; /* the share's */
	uint32_t row_count;
	struct memory_profile *memory;
	struct gpu_stats *gpu;

	/* The track being written. */
	struct lines lines;
	size_t part;
	bool stopped;
};

static uint32_t plane_of(const struct space *space, track_id id)
{
	const struct track *track = timeline_track_at(space->timeline, id);

	if (gpu_has_plane(space->gpu, track))
		return A_GPU_PLANE;
	return track->kind == TRACK_DEVICE ? MIN(track->index, CUSTOM_PLANES - 1) : HOST_PLANE;
}

static void begin_planes(struct space *space, uint64_t id, const char *name)
{
	for (size_t i = 0; i < space->count; i++)
		plane_begin(&space->planes[i], space->timeline, &space->parts[i].output.writer, id,
			    name, space->gpu);
}

/* They are in order of pid, and only the first ones may have none. */
static uint32_t first_process(const struct space *space)
{
	uint32_t pid = 0;

	for (size_t i = 0; i < space->tracks.count && !pid; i++)
		pid = timeline_track_at(space->timeline, space->tracks.items[i])->pid;
	return pid;
}

static void end_planes(struct space *space)
{
	for (size_t i = 0; i < space->count; i++) {
		if (space->parts[i].output.target->marks_planes)
			plane_put_stat(&space->planes[i], STAT_NAME_PID,
				       int_value(first_process(space)));
		plane_end(&space->planes[i]);
	}
}

static bool has_several_processes(const struct space *space)
{
	const track_list *tracks = &space->tracks;
	uint32_t pid = first_process(space);

	return pid &&
	       pid != timeline_track_at(space->timeline, tracks->items[tracks->count - 1])->pid;
}

static void begin_lines(struct space *space, struct track track, const char *name)
{
	space->part = 0;
	space->lines = (struct lines){ .timeline = space->timeline,
				       .track = track,
				       .name = name,
				       .name_process = has_several_processes(space),
				       .row_count = &space->row_count,
				       .gpu = space->gpu };
}

static void put_event(void *context, const struct event *event)
{
	struct space *space = context;

	while (space->part + 1 < space->count && event->start >= space->parts[space->part + 1].from)
		space->part++;
	lines_add(&space->lines, &space->planes[space->part], event);
	space->stopped |= space->parts[space->part].output.writer.failure != 0;
}

/* XProf ends a graph at its last sample, where other viewers let that stand. */
static void extend_series(struct space *space, track_id id, struct event last)
{
	const struct series *series = series_of(space->timeline, id);
	uint64_t until = series ? MIN(series->until, timeline_info(space->timeline)->end) : 0;

	if (until > last.start && isfinite(last.value) && !space->stopped) {
		last.start = until;
		put_event(space, &last);
	}
}

static int put_track(struct space *space, track_id id, struct error *error)
{
	struct timeline_cursor *cursor = timeline_cursor_open(space->timeline, id);
	name_id memory_category = timeline_intern(space->timeline, CAT_MEMORY);
	struct event last_sample = { EVENT_COUNTER, .value = NAN };
	const struct event *event;

	begin_lines(space, *timeline_track_at(space->timeline, id), NULL);
	space->lines.unit = tracks_unit(space->timeline, id);
	while (!space->stopped && (event = timeline_cursor_next(cursor))) {
		put_event(space, event);
		last_sample.start = event->start;
		last_sample.value = event->value;
		if (event->category == memory_category && event->kind == EVENT_INSTANT) {
			space->memory = space->memory ?: memory_profile_new(space->timeline);
			memory_profile_add(space->memory, space->lines.track.pid, event);
		}
	}
	extend_series(space, id, last_sample);
	lines_end(&space->lines);
	return timeline_cursor_close(cursor, error);
}

static int put_memory_profile(struct space *space, struct error *error)
{
	begin_lines(space, (struct track){ .kind = TRACK_ASYNC }, OWN_MEMORY_LINE);

	int failure = memory_profile_replay(space->memory, put_event, space, error);

	lines_end(&space->lines);
	return failure;
}

static int put_plane(struct space *space, uint32_t plane, struct error *error)
{
	char name[48];
	int failure = 0;

	snprintf(name, sizeof(name), OWN_DEVICE_PREFIX "%u", plane);
	begin_planes(space, plane, plane == HOST_PLANE ? HOST_PLANE_NAME : name);
	vec_for_each(track, &space->tracks)
		if (!failure && plane_of(space, *track) == plane)
			failure = put_track(space, *track, error);
	if (!failure && !space->stopped && plane == HOST_PLANE && space->memory)
		failure = put_memory_profile(space, error);
	end_planes(space);
	return failure;
}

/* A step that was cut off has no step time to give. */
static void put_gpu_step(void *context, const struct gpu_step *step)
{
	struct space *space = context;
	struct arg number = { timeline_intern(space->timeline, KEY_STEP_NUM), ARG_INT,
			      .i = step->number };
	struct event span = { .name = (name_id)step->name,
			      .category = timeline_intern(space->timeline, CAT_EBPROF),
			      .start = step->gpu_start,
			      .duration = step->gpu_end - step->gpu_start,
			      .args = &number,
			      .arg_count = 1,
			      .link = &(struct gpu_link){ .step = step->id } };

	if (!step->unfinished && !space->stopped && gpu_has_step(space->gpu, step->id))
		put_event(space, &span);
}

static int put_gpu_plane(struct space *space, uint32_t number, name_id gpu, struct error *error)
{
	char name[48];

	snprintf(name, sizeof(name), GPU_PLANE_PREFIX "%u", number);
	begin_planes(space, number, name);
	for (size_t i = 0; i < space->count; i++)
		gpu_put_properties(&space->planes[i], gpu);
	begin_lines(space, (struct track){ .kind = TRACK_ASYNC }, "Steps");
	space->lines.is_gpu_steps = true;

	int failure = gpu_steps_of_gpu(space->timeline, gpu, put_gpu_step, space, error);

	lines_end(&space->lines);
	vec_for_each(id, &space->tracks) {
		const struct track *track = timeline_track_at(space->timeline, *id);

		if (!failure && track_is_gpu(track) && track->name == gpu)
			failure = put_track(space, *id, error);
	}
	end_planes(space);
	return failure;
}

static struct arg uint_value(uint64_t value)
{
	return (struct arg){ .type = ARG_UINT, .u = value };
}

static void put_environment(const struct space *space, struct writer *out)
{
	struct timeline *timeline = space->timeline;
	const struct timeline_info *info = timeline_info(timeline);
	struct plane plane;

	plane_begin(&plane, timeline, out, HOST_PLANE + 1, ENVIRONMENT_PLANE_NAME, false);
	if (info->start_unix_ns) {
		plane_put_stat(&plane, STAT_NAME_START, uint_value(info->start_unix_ns));
		plane_put_stat(&plane, STAT_NAME_STOP,
			       uint_value(info->start_unix_ns + (info->end - info->start)));
	}
	if (info->start_monotonic_ns || !info->format)
		plane_put_stat(&plane, STAT_NAME_BASE, uint_value(info->start));
	if (space->share->host)
		plane_put_stat(&plane, STAT_NAME_HOST,
			       text_value(timeline_text(timeline, space->share->host)));
	if (timeline_boot_id(timeline) && space->share->host == info->host)
		plane_put_stat(&plane, STAT_NAME_BOOT, text_value(timeline_boot_id(timeline)));
	if (first_process(space) && !has_several_processes(space))
		plane_put_stat(&plane, STAT_NAME_PID, int_value(first_process(space)));
	vec_for_each(label, &space->share->labels) {
		char *key = notes_label_key(timeline, *label),
		     *name = xasprintf(OWN_LABEL_PREFIX "%s", key);

		plane_put_stat(&plane, name, text_value(timeline_text(timeline, (*label)->value)));
		free(name);
		free(key);
	}
	plane_end(&plane);
}

/* The overview page takes a warning as HTML, and would swallow the <int> of vector<int>. */
static void put_warning(struct writer *out, const char *text)
{
	size_t start = pb_begin(out, XSPACE_WARNINGS);

	for (; *text; text++) {
		if (*text == '<' || *text == '&')
			writer_puts(out, *text == '<' ? "&lt;" : "&amp;");
		else
			writer_put(out, text, 1);
	}
	pb_end(out, start);
}

static void put_warnings(const struct space *space, size_t part)
{
	const struct timeline_info *info = timeline_info(space->timeline);
	note_list notes = notes_collect(space->timeline);
	uint64_t until = part + 1 < space->count ? space->parts[part + 1].from : info->end;

	if (space->count > 1)
		vec_push(&notes,
			 xasprintf("This is part %zu of %zu, with the events that start between %s "
				   "and %s",
				   part + 1, space->count,
				   format_duration(space->parts[part].from - info->start).text,
				   format_duration(until - info->start).text));
	if (space->gpu)
		vec_push(&notes,
			 xstrdup(OWN_GPU_NOTE ", though XProf shows them as 0. It guesses "
					      "16-bit and Tensor Core use from kernels' names"));
	vec_for_each(note, &notes)
		put_warning(&space->parts[part].output.writer, *note);
	notes_free(&notes);
}

int space_encode(struct timeline *timeline, const struct share *share, struct space_part *parts,
		 size_t count, struct error *error)
{
	struct space space = { .timeline = timeline,
			       .share = share,
			       .parts = parts,
			       .planes = xcalloc(count, sizeof(struct plane)),
			       .count = count,
			       .tracks = share->tracks };
	bool used[A_GPU_PLANE + 1] = { false };
	int failure = gpu_stats_new(timeline, share, &space.gpu, error)
			      ?: put_plane(&space, HOST_PLANE, error);

	vec_for_each(track, &space.tracks)
		used[plane_of(&space, *track)] = true;
	for (uint32_t plane = 0; plane < CUSTOM_PLANES && !failure; plane++)
		if (used[plane])
			failure = put_plane(&space, plane, error);
	for (uint32_t number = 0; number < GPU_PLANES && !failure; number++)
		if (gpu_of_plane(space.gpu, number))
			failure = put_gpu_plane(&space, number, gpu_of_plane(space.gpu, number),
						error);
	failure = failure ?: kept_put_planes(timeline, share, &parts[0].output.writer, error);
	for (size_t i = 0; i < count; i++) {
		put_environment(&space, &parts[i].output.writer);
		put_warnings(&space, i);
		pb_text(&parts[i].output.writer, XSPACE_HOSTNAMES, share->name);
	}
	gpu_stats_free(space.gpu);
	memory_profile_free(space.memory);
	free(space.planes);
	return failure;
}
