#include "remote/job_process.h"

#include "base/table.h"
#include "base/units.h"
#include "importers/import.h"

#define MOST_SPANS 65536
/* Both have the framework's own two readings of the clock, so only their conversion differs. */
#define DURATION_GRAIN 256
#define START_SLACK (50 * NS_PER_US)
#define LEAST_MATCHES 8
/* The capture lacks some, but a rank that runs in step matches far fewer by chance. */
#define LEAST_SHARE 10

struct span_key {
	name_id name; /* the capture's */
	uint32_t grains;
};

struct search {
	struct timeline *profile, *capture;
	struct table starts;  /* struct span_key to when it began, on the wall clock */
	struct table matches; /* by the capture's pid */
};

typedef void span_visitor(struct search *search, uint32_t pid, const struct event *span,
			  uint64_t unix_ns);

static void visit_spans(struct search *search, struct timeline *timeline, span_visitor *visit)
{
	const struct timeline_info *info = timeline_info(timeline);

	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);

		if (track->kind != TRACK_THREAD)
			continue;

		struct timeline_cursor *cursor = timeline_cursor_open_flat(timeline, id);

		for (const struct event *event; (event = timeline_cursor_next(cursor));)
			if (event->kind == EVENT_SPAN)
				visit(search, track->pid, event,
				      event->start - info->start + info->start_unix_ns);
		timeline_cursor_close(cursor, &(struct error){ 0 });
	}
}

static void remember(struct search *search, uint32_t pid, const struct event *span,
		     uint64_t unix_ns)
{
	const struct timeline_info *window = timeline_info(search->capture);

	if (search->starts.count == MOST_SPANS ||
	    unix_ns - window->start_unix_ns > window->end - window->start)
		return;

	struct span_key key = { timeline_intern(search->capture,
						timeline_text(search->profile, span->name)),
				(uint32_t)(span->duration / DURATION_GRAIN) };

	*(uint64_t *)table_put(&search->starts, &key) = unix_ns;
}

static void match(struct search *search, uint32_t pid, const struct event *span, uint64_t unix_ns)
{
	struct span_key key = { span->name, (uint32_t)(span->duration / DURATION_GRAIN) };
	const uint64_t *start = table_get(&search->starts, &key);

	if (start && unix_ns - *start + START_SLACK <= 2 * START_SLACK)
		++*(uint64_t *)table_put(&search->matches, &pid);
}

uint32_t job_process_find(const char *profile_path, const char *capture_path)
{
	struct search search = { .starts = TABLE_OF(struct span_key, uint64_t),
				 .matches = TABLE_OF(uint32_t, uint64_t) };
	struct import_options options = { 0 };
	uint32_t found = 0, pid;
	struct error error;
	size_t position = 0;

	if (import_path(profile_path, &options, &search.profile, &error) != 0)
		return 0;
	if (import_path(capture_path, &options, &search.capture, &error) == 0) {
		visit_spans(&search, search.profile, remember);
		visit_spans(&search, search.capture, match);
		timeline_free(search.capture);
	}

	uint64_t most = LEAST_MATCHES - 1 + search.starts.count / LEAST_SHARE;

	for (const uint64_t *count; (count = table_next(&search.matches, &position, &pid));) {
		if (*count > most) {
			most = *count;
			found = pid;
		}
	}
	timeline_free(search.profile);
	table_free(&search.starts);
	table_free(&search.matches);
	return found;
}
