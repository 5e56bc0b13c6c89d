/*
 * The clock is in the file's last plane and each plane's names follow its events, so a survey comes
 * first, and each plane is gone through several times. Only names are held in memory.
 */
#include "importers/xspace/xspace.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/strings.h"
#include "base/text.h"
#include "base/units.h"
#include "base/varint.h"
#include "importers/xspace/lines.h"
#include "timeline/boot.h"
#include "timeline/kept.h"

/* Times from September 2001 on are dates: some versions do not count from the profile's start. */
#define EARLIEST_DATE ((int64_t)1e18)
#define LATEST_DATE ((int64_t)4e18)
#define LONGEST_WINDOW ((uint64_t)1 << 60)
/* Where a timeline starts that is not on a boot's clock. */
#define NOMINAL_START NS_PER_S
#define MOST_LINES 1000000
#define MOST_WARNINGS 100
#define LENGTH_TAG(field) ((field) << 3 | 2)

/* XLA merges the others into the first before it writes a file, but older versions did not. */
static const char *const host_planes[] = { HOST_PLANE_NAME, "/host:CUPTI", "/host:ROCTRACER",
					   "/host:python-tracer", "/host:TPU-runtime" };

struct survey {
	bool has_events;
	int64_t first, last; /* in the file's nanoseconds */
	uint64_t lines;      /* and planes */
	uint64_t start_unix_ns, stop_unix_ns, base_boot_ns;
};

/* A plane's id and name come first. JSON can begin with a newline too, but has no such bytes. */
static bool claims(const uint8_t *head, size_t size)
{
	const uint8_t *at = head + 1, *end = head + size;
	uint64_t length, id;

	if (!varint_get(&at, end, &length))
		return false;
	if (head[0] == LENGTH_TAG(XSPACE_PLANES)) {
		if (at < end && *at == XPLANE_ID << 3 && !(++at && varint_get(&at, end, &id)))
			return false;
		if (at == end || *at++ != LENGTH_TAG(XPLANE_NAME) || !varint_get(&at, end, &length))
			return false;
	} else if (head[0] != LENGTH_TAG(XSPACE_ERRORS) && head[0] != LENGTH_TAG(XSPACE_WARNINGS)) {
		return false;
	}
	return length && at < end && *at >= ' ' &&
	       text_is_utf8((const char *)at, MIN(length, (size_t)(end - at)));
}

static bool is_host_plane(const struct xplane *plane)
{
	for (size_t i = 0; i < ARRAY_SIZE(host_planes); i++)
		if (starts_with(plane->name, host_planes[i]))
			return true;
	return false;
}

static bool is_date(uint64_t ns)
{
	return ns >= EARLIEST_DATE && ns <= LATEST_DATE;
}

static void survey_environment(struct survey *survey, const struct xplane *plane)
{
	struct xspace *space = plane->space;

	survey->start_unix_ns = xplane_number(plane, STAT_NAME_START);
	survey->stop_unix_ns = xplane_number(plane, STAT_NAME_STOP);
	survey->base_boot_ns = xplane_number(plane, STAT_NAME_BASE);
	space->pid = plane->pid;
	if (survey->base_boot_ns)
		timeline_set_boot_id(space->timeline, xplane_text(plane, STAT_NAME_BOOT));
	if (!space->is_own)
		return;
	timeline_info(space->timeline)->host =
		timeline_intern(space->timeline, xplane_text(plane, STAT_NAME_HOST) ?: "");
	own_read_labels(plane);
}

static void survey_plane(struct survey *survey, struct xplane *plane)
{
	struct xspace *space = plane->space;
	bool is_main = strcmp(plane->name, HOST_PLANE_NAME) == 0;
	struct xline line;

	if (is_main)
		space->pid = plane->pid;
	if (strcmp(plane->name, ENVIRONMENT_PLANE_NAME) == 0)
		survey_environment(survey, plane);
	if (xplane_text(plane, "jax_version"))
		timeline_info(space->timeline)->producer = timeline_intern(space->timeline, "JAX");
	space->has_own_gpus |= xplane_text(plane, STAT_NAME_ADDRESS) != NULL;
	/* Every plane of ebprof's defines these, which tells even a file that lacks its end. */
	space->is_own |= is_main && xplane_stat_is(plane, 1, STAT_NAME_CATEGORY) &&
			 xplane_stat_is(plane, 3, "unfinished");
	wire_for_each(field, &space->wire, &plane->field, &xplane_schema) {
		if (field.number != XPLANE_LINES)
			continue;
		if (++survey->lines > MOST_LINES)
			wire_malformed(&space->wire, field.at, "it has over a million lines");
		xline_read(&line, space, &field);
		space->has_several_processes |= strstr(line.name, " [pid ") != NULL;
		if (!line.has_events)
			continue;
		survey->first = survey->has_events ? MIN(survey->first, line.first) : line.first;
		survey->last = survey->has_events ? MAX(survey->last, line.last) : line.last;
		survey->has_events = true;
		if ((uint64_t)survey->last - (uint64_t)survey->first > LONGEST_WINDOW)
			wire_malformed(&space->wire, field.at,
				       "this line's times are decades from those of the others");
	}
}

static void survey_file(struct survey *survey, struct xspace *space)
{
	struct xplane plane;

	wire_for_each(field, &space->wire, WIRE_WHOLE_FILE, &xspace_schema) {
		if (field.number != XSPACE_PLANES)
			continue;
		if (++survey->lines > MOST_LINES)
			wire_malformed(&space->wire, field.at, "it has over a million planes");
		xplane_open(&plane, space, &field);
		survey_plane(survey, &plane);
		xplane_close(&plane);
	}
}

static void settle_window(const struct survey *survey, struct xspace *space)
{
	struct timeline_info *info = timeline_info(space->timeline);
	bool has_dates = survey->has_events && is_date(survey->first);
	bool has_start = is_date(survey->start_unix_ns);
	bool is_on_boot_clock = survey->base_boot_ns && survey->base_boot_ns < LONGEST_WINDOW;
	/* The profile's own start and stop, in the file's nanoseconds. */
	int64_t start = has_dates ? (int64_t)survey->start_unix_ns : 0, stop = start;
	int64_t first = survey->first, last = survey->last;

	if (has_start && is_date(survey->stop_unix_ns))
		stop += (int64_t)survey->stop_unix_ns - (int64_t)survey->start_unix_ns;
	if ((has_start || space->is_own) && (has_start || !has_dates) &&
	    (uint64_t)MAX(last, MAX(start, stop)) - (uint64_t)MIN(first, start) <= LONGEST_WINDOW) {
		first = MIN(first, start);
		last = MAX(last, stop);
	}
	is_on_boot_clock &= first == 0;
	info->start = is_on_boot_clock ? survey->base_boot_ns : NOMINAL_START;
	info->end = info->start + ((uint64_t)last - (uint64_t)first);
	/* The file has no CLOCK_MONOTONIC, which differs only by the time spent suspended. */
	info->start_monotonic_ns = is_on_boot_clock ? info->start : 0;
	space->zero = info->start - (uint64_t)first;
	if (has_dates || has_start) {
		info->start_unix_ns = (has_dates ? 0 : survey->start_unix_ns) + (uint64_t)first;
		info->anchor = timeline_intern(space->timeline, has_dates ? "its lines' timestamps"
									  : "its " STAT_NAME_START);
	}
	if (space->is_own)
		info->producer = timeline_intern(space->timeline, "ebprof");
}

static void keep_bytes(struct xspace *space, uint64_t at, uint64_t end)
{
	char block[32 * KIB];

	for (size_t size; (size = wire_copy(&space->wire, at, end, block, sizeof(block)));
	     at += size)
		kept_append(space->timeline, block, size);
}

static void keep_plane(struct xplane *plane)
{
	struct xspace *space = plane->space;
	bool after_line = true;
	struct xline line;

	kept_begin_plane(space->timeline, timeline_intern(space->timeline, plane->name));
	wire_for_each(field, &space->wire, &plane->field, &xplane_schema) {
		if (field.number != XPLANE_LINES) {
			if (after_line)
				kept_begin_piece(space->timeline, false, 0);
			keep_bytes(space, field.at, field.end);
		} else {
			xline_read(&line, space, &field);
			kept_begin_piece(space->timeline, true, space->zero + line.timestamp.value);
			keep_bytes(space, field.body, MAX(line.timestamp.at, field.body));
			keep_bytes(space, MAX(line.timestamp.end, field.body), field.end);
		}
		after_line = field.number == XPLANE_LINES;
	}
}

static void read_plane(struct xplane *plane, struct meanings *meanings)
{
	struct xspace *space = plane->space;
	bool is_own = own_is_plane(plane), is_host = !is_own && is_host_plane(plane);
	bool is_kept = !is_own && !is_host && !plane->field.is_cut;
	uint64_t aggregated = space->aggregated;
	struct xline line;

	xplane_read_kinds(plane, !is_host);
	wire_for_each(field, &space->wire, &plane->field, &xplane_schema) {
		if (field.number != XPLANE_LINES)
			continue;
		xline_read(&line, space, &field);
		if (is_own)
			own_read_line(plane, &line);
		else if (!is_host)
			device_read_line(plane, &line, is_kept);
		else if (strcmp(line.name, COUNTER_LINE) == 0)
			counters_read_line(plane, &line, NULL, false);
		else
			host_read_line(plane, &line, meanings);
	}
	if (space->aggregated > aggregated)
		timeline_warn(space->timeline, "some events are sums with no place in time, so %s",
			      is_kept ? "only an exported XSpace has them" : "they are left out");
	if (is_kept && space->saw_bad_text)
		timeline_warn(
			space->timeline,
			"%s has text that is not UTF-8, for which XProf refuses a whole file, "
			"so an exported XSpace lacks this plane",
			plane->name);
	else if (is_kept)
		keep_plane(plane);
}

static void read_remark(struct xspace *space, const struct wire_field *field)
{
	struct timeline *timeline = space->timeline;
	struct timeline_info *info = timeline_info(timeline);
	name_id name = xspace_text(space, field);
	const char *text = timeline_text(timeline, name);

	if (field->number == XSPACE_HOSTNAMES) {
		if (!space->is_own || strcmp(text, OWN_UNKNOWN_HOST) != 0)
			info->host = info->host ?: name;
	} else if (!name || info->warnings.count >= MOST_WARNINGS) {
		return;
	} else if (field->number == XSPACE_ERRORS) {
		timeline_warn(timeline, "its profiler reported an error: %s", text);
		timeline_source(timeline, XSPACE_SOURCE)->status = SOURCE_PARTIAL;
		timeline_source(timeline, XSPACE_SOURCE)->reason = name;
	} else if (space->is_own) {
		own_read_warning(timeline, text);
	} else {
		timeline_warn(timeline, "its profiler warned: %s", text);
	}
}

static void read_file(struct xspace *space)
{
	struct meanings *meanings = meanings_new(space->timeline);
	struct xplane plane;

	wire_for_each(field, &space->wire, WIRE_WHOLE_FILE, &xspace_schema) {
		if (field.number == XSPACE_PLANES) {
			space->saw_bad_text = false;
			xplane_open(&plane, space, &field);
			if (strcmp(plane.name, ENVIRONMENT_PLANE_NAME) != 0)
				read_plane(&plane, meanings);
			timeline_add_loss(space->timeline, XSPACE_SOURCE,
					  timeline_info(space->timeline)->end,
					  xplane_number(&plane, "dropped_traces"));
			xplane_close(&plane);
		} else if (field.number <= XSPACE_HOSTNAMES) {
			read_remark(space, &field);
		}
	}
	meanings_free(meanings);
}

static int conclude(struct xspace *space, struct error *error)
{
	struct timeline *timeline = space->timeline;
	struct timeline_info *info = timeline_info(timeline);

	if (space->wire.is_cut && !space->added)
		return error_set(error, EINVAL,
				 "'%s' is cut off at byte %" PRIu64 ", before the names of its "
				 "events, which follow them; copy it again, or profile again",
				 space->wire.name, space->wire.size);
	info->truncated |= space->wire.is_cut;
	timeline_source(timeline, XSPACE_SOURCE)->events += space->added;
	timeline_add_loss(timeline, XSPACE_SOURCE, info->end, space->nameless);
	if (space->wire.is_cut)
		timeline_warn(timeline,
			      "the file is cut off at byte %" PRIu64 "; the names of events and of "
			      "their arguments come last in a plane, so some may be missing",
			      space->wire.size);
	if (space->nameless)
		timeline_warn(timeline, "events that have no name in the file count as lost: %s",
			      format_count(space->nameless).text);
	if (space->reversed)
		timeline_warn(timeline,
			      "events that end before they start are shown as instants: %s",
			      format_count(space->reversed).text);
	return 0;
}

static int read_xspace(struct import_stream *stream, struct timeline *timeline, struct error *error)
{
	int fd = import_stream_as_file(stream, error);
	struct survey survey = { 0 };
	struct xspace space;

	if (fd < 0)
		return fd;
	xspace_init(&space, fd, import_stream_name(stream), timeline, error);
	space.pid = XSPACE_STAND_IN_ID;
	survey_file(&survey, &space);
	if (!space.wire.failure) {
		settle_window(&survey, &space);
		read_file(&space);
	}

	int failure = space.wire.failure ?: conclude(&space, error);

	xspace_free(&space);
	close(fd);
	return failure;
}

const struct importer xspace_importer = { XSPACE_SOURCE, claims, read_xspace };
