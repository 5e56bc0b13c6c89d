#include "importers/decoding.h"

#include <string.h>
#include <sys/param.h>

#include "importers/cuts.h"

#define MAX_REASONS_LENGTH 4096

struct timeline *decoding_timeline(struct decoding *decoding)
{
	return decoding->import->timeline;
}

static const char *source_name(struct decoding *decoding)
{
	return timeline_text(decoding->import->timeline, decoding->name);
}

uint64_t decoding_time_of_ticks(struct decoding *decoding, uint64_t ticks)
{
	return clock_map_time(&decoding->import->clocks, ticks);
}

bool decoding_add(struct decoding *decoding, track_id track, const struct event *event)
{
	const struct timeline_info *info = decoding->import->info;

	if (event->start < info->start)
		return cuts_take_earlier(decoding, track, event);
	if (event->start > info->end)
		return false;
	decoding->events++;
	if (event->duration <= info->end - event->start) {
		timeline_add(decoding->import->timeline, track, event);
		return true;
	}

	struct event cut = *event;

	cut.duration = info->end - event->start;
	cut.unfinished = true;
	timeline_add(decoding->import->timeline, track, &cut);
	return true;
}

static struct arg arg_of(struct timeline *timeline, const struct field *field)
{
	static const enum arg_type types[] = { [FIELD_INT] = ARG_INT,
					       [FIELD_UINT] = ARG_UINT,
					       [FIELD_DOUBLE] = ARG_DOUBLE,
					       [FIELD_BOOL] = ARG_BOOL,
					       [FIELD_TEXT] = ARG_TEXT };
	struct arg arg = { timeline_intern(timeline, field->key), types[field->type],
			   .u = field->u };

	if (field->type == FIELD_TEXT) {
		arg.text.bytes = field->text;
		arg.text.length = strlen(field->text);
	}
	return arg;
}

bool decoding_add_with(struct decoding *decoding, track_id track, const struct event *event,
		       struct fields args)
{
	struct arg known[EVENT_MAX_ARGS];
	struct event whole = *event;

	whole.args = known;
	whole.arg_count = 0;
	for (size_t i = 0; i < args.count && whole.arg_count < EVENT_MAX_ARGS; i++)
		if (args.items[i].type != FIELD_UNKNOWN)
			known[whole.arg_count++] =
				arg_of(decoding->import->timeline, &args.items[i]);
	return decoding_add(decoding, track, &whole);
}

void decoding_add_host_event(struct decoding *decoding, const char *track, const char *name,
			     uint64_t time, struct fields args)
{
	struct timeline *timeline = decoding->import->timeline;
	struct track where = { TRACK_ASYNC, HOST_PID, .name = timeline_intern(timeline, track) };
	/* The last reading comes just after the window. */
	struct event event = { EVENT_INSTANT, .name = timeline_intern(timeline, name),
			       .category = decoding->name,
			       .start = MIN(time, decoding->import->info->end) };

	decoding_add_with(decoding, timeline_track(timeline, where), &event, args);
}

void decoding_lost(struct decoding *decoding, uint64_t time, uint64_t count)
{
	timeline_add_loss(decoding->import->timeline, source_name(decoding), time, count);
}

void decoding_set_status(struct decoding *decoding, enum source_status status, const char *reason)
{
	struct timeline *timeline = decoding->import->timeline;
	struct timeline_source *source = timeline_source(timeline, source_name(decoding));
	const char *old = timeline_text(timeline, source->reason);

	source->status = MAX(source->status, status);
	if (strstr(old, reason) || strlen(old) > MAX_REASONS_LENGTH)
		return;

	char *both = xasprintf("%s%s%s", old, *old ? "; " : "", reason);

	source->reason = timeline_intern(timeline, both);
	free(both);
}

struct decoding *decoding_open_row(struct decoding *decoding, const char *name)
{
	struct decoding *row = xcalloc(1, sizeof(*row));

	*row = (struct decoding){ decoding->import, decoding->source,
				  .name = timeline_intern(decoding->import->timeline, name) };
	decoding->has_own_rows = true;
	return row;
}

void decoding_close_row(struct decoding *row)
{
	if (row)
		timeline_source(row->import->timeline, source_name(row))->events += row->events;
	free(row);
}

void decoding_note(struct decoding *decoding, const char *remark)
{
	decoding_set_status(decoding, SOURCE_OK, remark);
}

void decoding_partial(struct decoding *decoding, const char *reason)
{
	decoding_set_status(decoding, SOURCE_PARTIAL, reason);
	timeline_source(decoding->import->timeline, source_name(decoding))->lost_unknown = true;
}

void decoding_malformed(struct decoding *decoding)
{
	decoding_partial(decoding, "some of its records are malformed, and were skipped");
}

static uint64_t next_or_end(struct decoding *decoding, uint32_t tid, uint64_t time, unsigned kinds)
{
	uint64_t next = thread_history_next(&decoding->import->threads, tid, time, kinds);

	return MIN(next, decoding->import->info->end);
}

uint64_t decoding_thread_end(struct decoding *decoding, uint32_t tid, uint64_t time)
{
	return next_or_end(decoding, tid, time,
			   THREAD_KIND(RECORD_THREAD_EXIT) | THREAD_KIND(RECORD_THREAD_EXEC));
}

uint64_t decoding_thread_exit(struct decoding *decoding, uint32_t tid, uint64_t time)
{
	return next_or_end(decoding, tid, time, THREAD_KIND(RECORD_THREAD_EXIT));
}

uint64_t decoding_process_end(struct decoding *decoding, uint32_t pid, uint64_t time)
{
	return next_or_end(decoding, pid, time,
			   THREAD_KIND(PROCESS_EXIT) | THREAD_KIND(RECORD_THREAD_EXEC));
}

uint64_t decoding_thread_start(struct decoding *decoding, uint32_t tid, uint64_t time)
{
	const struct thread_history *threads = &decoding->import->threads;
	unsigned births = THREAD_KIND(RECORD_THREAD_FOUND) | THREAD_KIND(RECORD_THREAD_FORK);
	uint64_t start = thread_history_previous(threads, tid, time, births);
	uint64_t exit =
		thread_history_previous(threads, tid, time, THREAD_KIND(RECORD_THREAD_EXIT));
	uint64_t exec =
		thread_history_previous(threads, tid, time, THREAD_KIND(RECORD_THREAD_EXEC));

	/* An exec that follows the main thread's exit is another thread taking over its id. */
	if (exit > start && exec > exit)
		start = exec;
	return MAX(start, decoding->import->info->start);
}

uint32_t decoding_find_thread(struct decoding *decoding, uint32_t pid, uint32_t inner_tid)
{
	return thread_history_find(&decoding->import->threads, pid, inner_tid);
}
