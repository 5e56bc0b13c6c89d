/* Undoes what exporters/xspace does. A line's name says which track it was. */
#include <math.h>
#include <stdio.h>

#include "base/strings.h"
#include "exporters/tracks.h"
#include "importers/own_traces.h"
#include "importers/xspace/lines.h"
#include "timeline/rows.h"
#include "timeline/vocabulary.h"

/* What the exporter adds for XProf's sake. The program's own of these names are escaped. */
static const char *const added_keys[] = { "_r", "flow", "group_id", "step_name" };
static const char *const added_to_work[] = { "kernel_details", "memcpy_details", "Memset_details",
					     STAT_NAME_CORRELATION };

bool own_is_plane(const struct xplane *plane)
{
	return plane->space->is_own && (strcmp(plane->name, HOST_PLANE_NAME) == 0 ||
					starts_with(plane->name, OWN_DEVICE_PREFIX) ||
					xplane_text(plane, STAT_NAME_ADDRESS));
}

/* Lines name their process only if there are several, and then those that do not are the host's. */
static uint32_t cut_pid(const struct xplane *plane, char *name)
{
	uint32_t pid = plane->space->has_several_processes ? HOST_PID : plane->pid;

	cut_number(name, " [pid ", "]", &pid);
	return pid;
}

static struct track device_track(struct xplane *plane, char *name, uint32_t pid)
{
	struct timeline *timeline = plane->space->timeline;
	const char *address = xplane_text(plane, STAT_NAME_ADDRESS);
	struct track track = { TRACK_DEVICE, pid };

	cut_number(name, " stream ", "", &track.stream);
	if (address)
		device_add_row(plane, address);

	bool is_numbered = cut_number(name, address ? "GPU " : "device ", "", &track.index);

	if (address && is_numbered)
		row_set(timeline, rows_put(timeline, TABLE_GPUS, address),
			FIELDS(field_uint("index", track.index)));
	/* A GPU that ran no kernel is on a custom plane, under its title. */
	track.name = timeline_intern(timeline, address ?: is_numbered ? "" : name);
	if (track.name && !address)
		row_set(timeline, rows_put(timeline, TABLE_GPUS, name),
			FIELDS(field_text("title", name)));
	return track;
}

static struct track track_of(struct xplane *plane, const struct xline *line, char *name)
{
	struct timeline *timeline = plane->space->timeline;
	struct track track = { TRACK_THREAD, cut_pid(plane, name) };
	bool is_thread = line->id < FIRST_STAND_IN_ID || line->id >= 2 * FIRST_STAND_IN_ID;
	uint32_t lane;
	bool is_lane = cut_number(name, " (lane ", ")", &lane);

	if (strcmp(plane->name, HOST_PLANE_NAME) != 0)
		return device_track(plane, name, track.pid);
	if (!is_thread && cut_number(name, " ", " state", &track.tid))
		track.kind = TRACK_THREAD_STATE;
	else if (!(is_thread || is_lane) || !cut_number(name, " ", "", &track.tid))
		return (struct track){ TRACK_ASYNC, track.pid,
				       .name = timeline_intern(timeline, name) };

	name_id title = timeline_intern(timeline, name);

	timeline_thread(timeline, track.pid, track.tid)->name = title;
	if (track.tid == track.pid)
		timeline_process(timeline, track.pid)->name = title;
	return track;
}

static bool is_text(const struct arg *arg, const char *text)
{
	return arg->type == ARG_TEXT && arg->text.length == strlen(text) &&
	       memcmp(arg->text.bytes, text, arg->text.length) == 0;
}

static bool is_among(const char *key, const char *const *keys, size_t count)
{
	while (count--)
		if (strcmp(key, keys[count]) == 0)
			return true;
	return false;
}

/* False if the stat was not an argument. */
static bool restore_arg(struct timeline *timeline, struct event *event, struct arg *arg,
			bool is_linked)
{
	const char *key = timeline_text(timeline, arg->key);

	if (strcmp(key, STAT_NAME_CATEGORY) == 0 && arg->type == ARG_TEXT) {
		event->category =
			timeline_intern_bytes(timeline, arg->text.bytes, arg->text.length);
		return false;
	}
	if (strcmp(key, KEY_UNFINISHED) == 0) {
		event->unfinished = true;
		return false;
	}
	if (is_among(key, added_keys, ARRAY_SIZE(added_keys)) ||
	    (is_linked && is_among(key, added_to_work, ARRAY_SIZE(added_to_work))))
		return false;
	if (starts_with(key, OWN_ESCAPE_PREFIX))
		arg->key = timeline_intern(timeline, key + strlen(OWN_ESCAPE_PREFIX));
	if (is_text(arg, "true") || is_text(arg, "false"))
		*arg = (struct arg){ arg->key, ARG_BOOL, .u = is_text(arg, "true") };
	return true;
}

static void restore(struct xevents *events, struct xspace *space, bool is_work)
{
	struct event *event = &events->event;
	/* Beside a GPU plane that was passed on, the calls' correlation_id is still that plane's.
	 */
	bool is_linked = is_work || space->has_own_gpus;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < event->arg_count; i++)
		if (restore_arg(space->timeline, event, &events->args[i], is_linked))
			events->args[kept++] = events->args[i];
	event->arg_count = kept;
	event->is_wait = event->kind == EVENT_SPAN && own_span_is_wait(space->timeline, event);
}

/* One that is not finite has its name for a value. */
static void add_sample(struct xplane *plane, const struct event *event)
{
	struct timeline *timeline = plane->space->timeline;
	const struct arg *value = event_arg(event, timeline_intern(timeline, KEY_VALUE));
	char *name = xstrdup(timeline_text(timeline, event->name));
	struct track track = { TRACK_COUNTER, cut_pid(plane, name) };
	struct event sample = { EVENT_COUNTER, .start = event->start, .value = NAN,
				.category = timeline_intern(timeline, CAT_COUNTERS) };

	sample.name = track.name = timeline_intern(timeline, name);
	free(name);
	if (value && value->type == ARG_DOUBLE)
		sample.value = value->d;
	else if (value && (is_text(value, "Infinity") || is_text(value, "-Infinity")))
		sample.value = value->text.bytes[0] == '-' ? -INFINITY : INFINITY;
	xspace_add(plane->space, timeline_track(timeline, track), &sample);
}

static bool add_loss(struct timeline *timeline, const struct event *event)
{
	const struct arg *source = event_arg(event, timeline_intern(timeline, KEY_SOURCE));
	uint64_t count;

	if (event->category != timeline_intern(timeline, CAT_LOSS) || !source ||
	    source->type != ARG_TEXT ||
	    !event_number(event, timeline_intern(timeline, KEY_COUNT), &count))
		return false;
	timeline_add_loss(timeline, XSPACE_SOURCE, event->start, count);
	return true;
}

void own_read_line(struct xplane *plane, const struct xline *line)
{
	struct xspace *space = plane->space;
	name_id added = timeline_intern(space->timeline, CAT_EBPROF);
	bool has_samples =
		strcmp(line->name, COUNTER_LINE) == 0 || strstr(line->name, " (not finite)");
	bool has_losses = strcmp(line->name, NAME_LOSS) == 0, has_track = false;
	struct xevents events;
	track_id track = 0;

	if (strcmp(line->name, OWN_MEMORY_LINE) == 0)
		return;
	/* Only the names that were made up for XProf's operator statistics are references. */
	plane->skips_references = true;
	for (xevents_open(&events, plane, line); xevents_next(&events);) {
		if (has_samples) {
			add_sample(plane, &events.event);
			continue;
		}
		restore(&events, space, strcmp(plane->name, HOST_PLANE_NAME) != 0);
		if (events.event.category == added ||
		    (has_losses && add_loss(space->timeline, &events.event)))
			continue;
		if (!has_track) {
			char *name = xstrdup(line->name);

			track = timeline_track(space->timeline, track_of(plane, line, name));
			has_track = true;
			free(name);
		}
		xspace_add(space, track, &events.event);
	}
}

void own_read_labels(const struct xplane *environment)
{
	struct timeline *timeline = environment->space->timeline;

	vec_for_each(stat, &environment->stats) {
		const char *key = timeline_text(timeline, stat->key);
		uint32_t pid = 0;

		if (!starts_with(key, OWN_LABEL_PREFIX) || stat->type != ARG_TEXT)
			continue;

		char *name = xstrdup(key + strlen(OWN_LABEL_PREFIX));

		cut_number(name, " (pid ", ")", &pid);
		timeline_set_label(timeline, pid, timeline_intern(timeline, name),
				   timeline_intern(timeline, stat->text.bytes));
		free(name);
	}
}

void own_read_warning(struct timeline *timeline, const char *text)
{
	char *plain = xstrdup(text), *out = plain;

	for (const char *at = text; *at; out++) {
		size_t length = starts_with(at, "&lt;") ? 4 : starts_with(at, "&amp;") ? 5 : 1;

		*out = length == 4 ? '<' : *at;
		at += length;
	}
	*out = '\0';
	if (starts_with(plain, "The capture is truncated"))
		timeline_info(timeline)->truncated = true;
	else if (!starts_with(plain, OWN_GPU_NOTE))
		timeline_warn(timeline, "%s", plain);
	if (starts_with(plain, "Source ") &&
	    (strstr(plain, " lost at least ") || strstr(plain, " may have lost ")))
		timeline_source(timeline, XSPACE_SOURCE)->lost_unknown = true;
	free(plain);
}
