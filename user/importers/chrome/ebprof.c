/* Our own trace.json: undoes what exporters/chrome.c did for the viewers' sake. */
#include <math.h>
#include <sys/param.h>

#include "base/units.h"
#include "exporters/tracks.h"
#include "importers/chrome/trace.h"
#include "importers/own_traces.h"
#include "timeline/internal.h"
#include "timeline/rows.h"
#include "timeline/series.h"
#include "timeline/vocabulary.h"

/* The ids that the exporter hands out, in turn, to rows that are no thread's own. */
#define FIRST_ROW_ID (2ULL * FIRST_STAND_IN_ID)
#define LAST_ROW_ID (FIRST_ROW_ID + 2ULL * MOST_ROWS)

struct sample {
	uint64_t time;
	double value;
};

struct own {
	struct table rates; /* from a track to its latest sample */
	/* By row: where its events were. It is all 0 for a thread's own row. */
	struct {
		struct track track;
		bool is_known;
	} rows[];
};

static bool recognizes(struct trace *trace)
{
	return strcmp(header_text(trace->headers[HEADER_METADATA], "producer"), "ebprof") == 0 ||
	       (trace->begins_like_ours && timeline_info(trace->timeline)->truncated);
}

static name_id name_in(struct trace *trace, yajl_val object, const char *key)
{
	return timeline_intern(trace->timeline, header_text(object, key));
}

static void *begin(struct trace *trace)
{
	struct own *self = xcalloc(1, sizeof(*self) + trace->rows.count * sizeof(self->rows[0]));
	struct timeline_info *info = timeline_info(trace->timeline);
	yajl_val metadata = trace->headers[HEADER_METADATA];
	uint64_t number, duration;

	self->rates = TABLE_OF(track_id, struct sample);
	info->host = name_in(trace, metadata, "host");
	info->kernel_release = name_in(trace, metadata, "kernel");
	info->truncated |= YAJL_IS_TRUE(header_member(metadata, "truncated"));
	if (trace->first < TIME_LIMIT || !header_number(metadata, "duration_ns", &duration))
		return self;
	/* The recording began at 0, and not with its first event. */
	trace->first = TIME_LIMIT;
	if (header_number(metadata, "base_boot_ns", &number) && number && number < TIME_LIMIT) {
		info->start = number;
		header_number(metadata, "base_monotonic_ns", &info->start_monotonic_ns);
	}
	info->end = info->start + MAX(MIN(duration, TIME_LIMIT), trace->last - trace->first);
	if (header_number(metadata, "base_unix_ns", &number))
		trace_set_anchor(trace, number, "its baseTimeNanoseconds", 0);
	return self;
}

static uint32_t process_of(struct trace *trace, const struct trace_row *row)
{
	return row->pid == HOST_STAND_IN_PID ? HOST_PID : trace_process(trace, row->pid);
}

/* The reverse of gpu_title. */
static name_id gpu_by_title(struct timeline *timeline, const char *title)
{
	if (strncmp(title, "GPU ", 4) == 0)
		return timeline_intern(timeline, title + 4);
	row_set(timeline, rows_put(timeline, TABLE_GPUS, title),
		FIELDS(field_text("title", title)));
	return timeline_intern(timeline, title);
}

/* The reverse of tracks_row_name. The row's first event settles what its title leaves open. */
static struct track track_by_title(struct trace *trace, const struct trace_row *row, char *title,
				   struct whole_event *first)
{
	struct timeline *timeline = trace->timeline;
	uint32_t tid, lane, stream, index = 0;
	bool is_lane = cut_number(title, " (lane ", ")", &lane);
	bool is_stand_in = row->tid >= FIRST_ROW_ID && row->tid < LAST_ROW_ID;
	bool is_state = row->tid >= FIRST_STAND_IN_ID &&
			trace_is(trace, first->event.category, CAT_SCHED) &&
			cut_number(title, " ", " state", &tid);

	if (!is_state && !is_stand_in)
		return (struct track){ 0 };
	if (row->pid == row->tid && trace_is(trace, first->event.category, CAT_LOSS))
		return (struct track){ TRACK_LOSSES };

	uint32_t pid = process_of(trace, row);

	if (pid && (is_state || (is_lane && trace_arg(trace, first, KEY_TID) &&
				 cut_number(title, " ", "", &tid)))) {
		if (strcmp(title, "thread") != 0)
			timeline_thread(timeline, pid, tid)->name =
				timeline_intern(timeline, title);
		return (struct track){ is_state ? TRACK_THREAD_STATE : TRACK_THREAD, pid, tid };
	}
	if (strncmp(title, "device ", 7) == 0 && cut_number(title, " stream ", "", &stream)) {
		cut_number(title, "device ", "", &index);
		return (struct track){ TRACK_DEVICE, pid, .index = index, .stream = stream };
	}
	if (trace_arg(trace, first, "device") && trace_arg(trace, first, "stream") &&
	    cut_number(title, " stream ", "", &stream))
		return (struct track){ TRACK_DEVICE, pid, .stream = stream,
				       .name = gpu_by_title(timeline, title) };
	return (struct track){ TRACK_ASYNC, pid,
			       .name = strcmp(title, "async spans") != 0
					       ? timeline_intern(timeline, title)
					       : 0 };
}

static struct track track_of(struct trace *trace, const struct trace_event *event)
{
	struct own *self = trace->dialect_state;
	__auto_type known = &self->rows[event->row - trace->rows.items];

	if (!known->is_known) {
		char *title = xstrdup(trace_row_name(trace, event->row));

		known->track = track_by_title(trace, event->row, title, event->whole);
		known->is_known = true;
		free(title);
	}
	return known->track;
}

/* A rate stands until the next sample, which gives back its amount. */
static void add_rate(struct trace *trace, track_id track, struct sample next)
{
	struct sample *last = table_put(&((struct own *)trace->dialect_state)->rates, &track);

	if (last->time && next.time > last->time)
		series_add_amount(trace->timeline, track, last->time, next.time,
				  last->value * (double)(next.time - last->time) / NS_PER_S);
	*last = next;
}

/* The file does not say until when it was measured. */
static void add_level(struct timeline *timeline, track_id track, struct sample next)
{
	series_add_level(timeline, track, next.time, next.value);
	series_end(timeline, track, timeline_info(timeline)->end);
}

/* What ebprof measured has its unit for a key. */
static void add_sample(struct trace *trace, struct trace_event *event, double value)
{
	struct timeline *timeline = trace->timeline;
	struct event *sample = &event->whole->event;
	uint32_t pid = process_of(trace, event->row);

	if (sample->args->key == trace->key_value) {
		trace_add(trace, (struct track){ TRACK_COUNTER, pid, .name = sample->name },
			  &(struct event){ EVENT_COUNTER, false, sample->name, sample->category,
					   sample->start, .value = value });
		return;
	}

	char *unit = xstrdup(timeline_text(timeline, sample->args->key));
	char *scaled = strstr(unit, " (scaled)"), *per_second = strstr(unit, "/s");

	*(per_second ?: scaled ?: strchr(unit, '\0')) = '\0';

	track_id track = series_track(
		timeline, &(struct series_spec){ per_second ? SERIES_RATE : SERIES_LEVEL, pid,
						 timeline_text(timeline, sample->name),
						 timeline_text(timeline, sample->category), unit });

	if (scaled)
		series_mark_scaled(timeline, track);
	if (series_of(timeline, track)->kind == SERIES_RATE)
		add_rate(trace, track, (struct sample){ sample->start, value });
	else
		add_level(timeline, track, (struct sample){ sample->start, value });
	free(unit);
}

static void restore_span(struct trace *trace, struct whole_event *whole)
{
	const struct arg *unfinished = trace_arg(trace, whole, KEY_UNFINISHED);

	if (unfinished && unfinished->type == ARG_BOOL && unfinished->u) {
		whole->event.unfinished = true;
		trace_drop_arg(trace, whole, KEY_UNFINISHED);
	}
	whole->event.is_wait = own_span_is_wait(trace->timeline, &whole->event);
	trace_split_step_name(trace, whole);
	/* Steps that were inferred will be again. This one was the framework's word. */
	if (trace_is(trace, whole->event.name, "model_run") &&
	    event_arg(&whole->event, trace->key_step_num))
		timeline_suggest_step(trace->timeline, "model_run");
}

static void add_work(struct trace *trace, struct track track, struct whole_event *whole)
{
	uint64_t device = 0;

	trace_take_number(trace, whole, "device", &device);
	trace_drop_arg(trace, whole, "stream");
	trace_drop_arg(trace, whole, "registers per thread");
	trace_drop_arg(trace, whole, "memory bandwidth (GB/s)");
	if (trace_arg(trace, whole, KEY_STATIC_SHARED))
		trace_drop_arg(trace, whole, "shared memory");
	track.index = (uint16_t)device;
	trace_add_gpu_work(trace, track, timeline_text(trace->timeline, track.name), &whole->event);
}

static bool add(struct trace *trace, struct trace_event *event)
{
	struct whole_event *whole = event->whole;
	name_id category = whole->event.category;
	double value;

	/* A value that no graph can show was written as an instant of the process. */
	if (event->phase == 'C' || event->phase == 'p') {
		if (whole->event.arg_count != 1 || !trace_arg_as_double(whole->args, &value) ||
		    timeline_track_count(trace->timeline) >= 2 * MOST_ROWS)
			return false;
		add_sample(trace, event, value);
		return true;
	}
	if (trace_is(trace, category, CAT_EBPROF))
		return true;
	if (event->phase == 'i' && trace_is(trace, category, CAT_SAMPLE) &&
	    trace_arg(trace, whole, KEY_STACK)) {
		trace->omitted[OMITTED_STACK]++;
		return true;
	}

	struct track track = track_of(trace, event);

	if (event->phase == 'X')
		restore_span(trace, whole);
	if (track.kind == TRACK_THREAD && !track.pid)
		return false;
	if (track.kind == TRACK_THREAD_STATE || track.kind == TRACK_THREAD)
		trace_drop_arg(trace, whole, KEY_TID);
	if (event->phase != 'X' && (track.kind == TRACK_THREAD_STATE || track_is_gpu(&track)))
		return false;
	if (track_is_gpu(&track))
		add_work(trace, track, whole);
	else
		trace_add(trace, track, &whole->event);
	return true;
}

static void read_source(struct trace *trace, yajl_val listed)
{
	struct timeline_source *source =
		timeline_source(trace->timeline, header_text(listed, "name"));
	const char *status = header_text(listed, "status");

	source->status = strcmp(status, "ok") == 0        ? SOURCE_OK
			 : strcmp(status, "partial") == 0 ? SOURCE_PARTIAL
							  : SOURCE_UNAVAILABLE;
	source->reason = name_in(trace, listed, "reason");
	source->lost_unknown = YAJL_IS_FALSE(header_member(listed, "lost_is_exact"));
	header_number(listed, "events", &source->events);
	header_number(listed, "lost", &source->lost);
	trace->has_own_sources = true;
}

static void finish(struct trace *trace)
{
	struct own *self = trace->dialect_state;
	struct timeline *timeline = trace->timeline;
	yajl_val metadata = trace->headers[HEADER_METADATA], item;
	size_t position = 0;
	track_id track;

	/* A last 0 only brought the graph down. */
	for (struct sample *last; (last = table_next(&self->rates, &position, &track));) {
		uint64_t end = timeline_info(timeline)->end;

		if (last->value != 0 || !series_of(timeline, track)->until) {
			/* It was read after the end, so for how long it stood is not known. */
			if (last->time == end)
				series_add_unplaced(timeline, track, NAN);
			add_rate(trace, track, (struct sample){ MAX(end, last->time + 1) });
		}
		series_end(timeline, track, series_of(timeline, track)->until);
	}
	table_free(&self->rates);
	/* That counts events for their sources, whose true counts then replace those. */
	series_store_all(timeline);
	for (size_t i = 0; (item = header_item(header_member(metadata, "sources"), i)); i++)
		read_source(trace, item);
	for (size_t i = 0; (item = header_item(header_member(metadata, "labels"), i)); i++) {
		uint64_t pid = HOST_PID;

		header_number(item, "pid", &pid);
		timeline_set_label(timeline, (uint32_t)pid, name_in(trace, item, "key"),
				   name_in(trace, item, "value"));
	}
	for (size_t i = 0; (item = header_item(header_member(metadata, "warnings"), i)); i++)
		timeline_warn(timeline, "%s", header_text(item, NULL));
}

const struct dialect ebprof_dialect = { "ebprof", recognizes, begin, add, finish };
