/* Puts events on tracks by the rules of the format itself. */
#include <sys/param.h>

#include "importers/chrome/trace.h"
#include "timeline/rows.h"
#include "timeline/vocabulary.h"

/* Far above Linux's ids and the exporters' stand-ins, and within every format's range. */
#define FIRST_MADE_UP_ID 0x40000000U

uint32_t trace_id(struct trace *trace, uint64_t id)
{
	/* To the timeline, 0 is the host, or no thread. */
	if (id && id < ID_IS_TEXT)
		return (uint32_t)id;
	if (!trace->next_id) {
		trace->next_id = FIRST_MADE_UP_ID;
		vec_for_each(row, &trace->rows) {
			table_put(&trace->ids, &row->pid);
			table_put(&trace->ids, &row->tid);
		}
	}

	uint32_t *made_up = table_put(&trace->ids, &id);

	while (!*made_up) {
		uint64_t candidate = trace->next_id++;

		*made_up = table_get(&trace->ids, &candidate) ? 0 : (uint32_t)candidate;
	}
	return *made_up;
}

static name_id name_or_id(name_id name, uint64_t id)
{
	return name ?: id >= ID_IS_TEXT ? (name_id)id : 0;
}

static name_id process_name(const struct trace *trace, uint64_t pid)
{
	const name_id *name = table_get(&trace->process_names, &pid);

	return name_or_id(name ? *name : 0, pid);
}

uint32_t trace_process(struct trace *trace, uint64_t pid)
{
	uint32_t number = trace_id(trace, pid);

	timeline_process(trace->timeline, number)->name = process_name(trace, pid);
	return number;
}

const char *trace_process_name(struct trace *trace, uint64_t pid)
{
	return timeline_text(trace->timeline, process_name(trace, pid));
}

const char *trace_row_name(struct trace *trace, const struct trace_row *row)
{
	return timeline_text(trace->timeline, name_or_id(row->name, row->tid));
}

const struct trace_row *trace_row_with(struct trace *trace, const char *const categories[])
{
	uint32_t first = UINT32_MAX;

	for (; *categories; categories++) {
		name_id category = timeline_intern(trace->timeline, *categories);
		const uint32_t *place = table_get(&trace->first_rows, &category);

		first = place ? MIN(first, *place) : first;
	}
	return first == UINT32_MAX ? NULL : &trace->rows.items[first - 1];
}

static void add_to(struct trace *trace, track_id track, const struct event *event)
{
	timeline_add(trace->timeline, track, event);
	trace->added++;
}

void trace_add(struct trace *trace, struct track track, const struct event *event)
{
	add_to(trace, timeline_track(trace->timeline, track), event);
}

void trace_add_async(struct trace *trace, uint32_t pid, const char *title,
		     const struct event *event)
{
	trace_add(
		trace,
		(struct track){ TRACK_ASYNC, pid, .name = timeline_intern(trace->timeline, title) },
		event);
}

void trace_add_gpu_work(struct trace *trace, struct track track, const char *gpu,
			const struct event *event)
{
	track.kind = TRACK_DEVICE;
	track.name = timeline_intern(trace->timeline, gpu);
	rows_put(trace->timeline, TABLE_GPUS, gpu);
	trace_add(trace, track, event);
}

static track_id thread_of(struct trace *trace, struct trace_row *row)
{
	if (!row->thread) {
		struct track track = { TRACK_THREAD, trace_process(trace, row->pid),
				       trace_id(trace, row->tid) };

		row->thread = timeline_track(trace->timeline, track) + 1;
		timeline_thread(trace->timeline, track.pid, track.tid)->name =
			name_or_id(row->name, row->tid);
	}
	return row->thread - 1;
}

/* The event's name, with the series' own where it says more. */
static name_id counter_name(struct trace *trace, const struct trace_event *event, name_id key)
{
	struct timeline *timeline = trace->timeline;
	name_id name = event->whole->event.name, id = event->counter_id;

	if (key == trace->key_value || key == name)
		key = 0;
	if (!id && (!key || !name))
		return name ?: key;

	char *text = xasprintf("%s%s%s%s%s%s", timeline_text(timeline, name), id ? "[" : "",
			       timeline_text(timeline, id), id ? "]" : "", key ? " " : "",
			       timeline_text(timeline, key));

	name = timeline_intern(timeline, text);
	free(text);
	return name;
}

static void add_samples(struct trace *trace, struct trace_event *event)
{
	const struct event *all = &event->whole->event;
	struct track track = { TRACK_COUNTER, trace_process(trace, event->row->pid) };

	trace_unquote_numbers(event->whole);
	trace->omitted[OMITTED_NO_VALUE] += !all->arg_count;
	for (const struct arg *arg = all->args; arg < all->args + all->arg_count; arg++) {
		struct event sample = { EVENT_COUNTER, .category = all->category,
					.start = all->start };

		if (!trace_arg_as_double(arg, &sample.value)) {
			trace->omitted[OMITTED_NO_VALUE]++;
		} else if (timeline_track_count(trace->timeline) >= 2 * MOST_ROWS) {
			trace->omitted[OMITTED_TOO_MANY]++;
		} else {
			sample.name = track.name = counter_name(trace, event, arg->key);
			trace_add(trace, track, &sample);
		}
	}
}

void trace_add_plainly(struct trace *trace, struct trace_event *event)
{
	const struct event *plain = &event->whole->event;

	if (event->phase == 'X' || event->phase == 'i')
		add_to(trace, thread_of(trace, event->row), plain);
	else if (event->phase == 'C')
		add_samples(trace, event);
	else if (event->phase == 'g')
		trace_add_async(trace, HOST_PID, "instants", plain);
	else
		trace_add_async(trace, trace_process(trace, event->row->pid),
				event->phase == 'p' ? "instants" : "", plain);
}

void trace_set_anchor(struct trace *trace, uint64_t unix_ns, const char *words, uint64_t error_ns)
{
	struct timeline_info *info = timeline_info(trace->timeline);
	int64_t start;

	if (__builtin_add_overflow(unix_ns, (int64_t)trace->first - TIME_LIMIT, &start) ||
	    start <= 0)
		return;
	info->start_unix_ns = start;
	info->anchor = timeline_intern(trace->timeline, words);
	info->anchor_error_ns = error_ns;
}
