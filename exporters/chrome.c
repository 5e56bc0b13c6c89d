/*
 * Chrome's JSON trace format. Viewers give a thread one stack of spans, so whatever would half
 * overlap that stack (states, higher lanes, async spans) gets a row with a stand-in thread id.
 */
#include <math.h>

#include "base/table.h"
#include "base/text.h"
#include "exporters/chrome_gpu.h"
#include "exporters/chrome_metadata.h"
#include "exporters/chrome_stacks.h"
#include "exporters/format.h"
#include "exporters/json.h"
#include "exporters/notes.h"
#include "exporters/tracks.h"
#include "timeline/gpu/links.h"
#include "timeline/vocabulary.h"

/* Text that is formatted once and then copied. */
struct fragment {
	char *text;
	size_t length;
};

struct chrome {
	struct timeline *timeline;
	struct writer *out;
	uint64_t base;
	name_id key_tid, key_unfinished, key_value, key_step_num, profiler_step;
	struct chrome_gpu_keys gpu_keys;
	VEC(struct fragment) names; /* escaped, by name_id */
	struct table used_ids;
	struct table thread_rows; /* the threads that have a row of their own, by pid and tid */
	uint32_t next_id, row_count;
	bool any_event, has_gpu_work;

	const struct track *track;
	name_id value_key;
	VEC(struct fragment) rows; /* of that track, by lane: the pid and the tid */
};

static struct fragment fragment_of(char *text)
{
	return (struct fragment){ text, strlen(text) };
}

static void escape_name(struct chrome *chrome, name_id name)
{
	const char *text = timeline_text(chrome->timeline, name);

	while (chrome->names.count <= name)
		vec_push(&chrome->names, (struct fragment){ 0 });
	chrome->names.items[name] = fragment_of(text_to_json(text, strlen(text)));
}

static inline void put_name(struct chrome *chrome, name_id name)
{
	if (name >= chrome->names.count || !chrome->names.items[name].text)
		escape_name(chrome, name);
	writer_put(chrome->out, chrome->names.items[name].text, chrome->names.items[name].length);
}

/* Tools that read PyTorch's traces look for the number in the name. */
static bool put_step_name(struct chrome *chrome, const struct event *event)
{
	uint64_t number;

	if (event->name != chrome->profiler_step ||
	    !event_number(event, chrome->key_step_num, &number))
		return false;
	writer_puts(chrome->out, "\"" NAME_PROFILER_STEP "#");
	json_uint(chrome->out, number);
	writer_puts(chrome->out, "\"");
	return true;
}

static uint32_t take_id(struct chrome *chrome, uint32_t *from)
{
	while (!*from || table_get(&chrome->used_ids, from))
		++*from;
	table_put(&chrome->used_ids, from);
	return *from;
}

static void begin_event(struct chrome *chrome)
{
	writer_end_record(chrome->out);
	if (chrome->any_event)
		writer_puts(chrome->out, ",");
	chrome->any_event = true;
	writer_puts(chrome->out, "\n{\"ph\":");
}

/* Leaves the one argument's value, and two closing braces, to the caller. */
static void begin_metadata_event(struct chrome *chrome, const char *name, uint32_t pid,
				 uint32_t tid, const char *key)
{
	struct writer *out = chrome->out;

	begin_event(chrome);
	writer_puts(out, "\"M\",\"name\":");
	json_text(out, name);
	writer_puts(out, ",\"pid\":");
	json_uint(out, pid);
	writer_puts(out, ",\"tid\":");
	json_uint(out, tid);
	writer_puts(out, ",\"args\":{");
	json_text(out, key);
	writer_puts(out, ":");
}

static void put_title(struct chrome *chrome, const char *kind, uint32_t pid, uint32_t tid,
		      const char *title)
{
	begin_metadata_event(chrome, kind, pid, tid, "name");
	json_text(chrome->out, title);
	writer_puts(chrome->out, "}}");
}

static void add_row(struct chrome *chrome)
{
	const struct track *track = chrome->track;
	uint32_t pid = track_is_host(track) ? HOST_STAND_IN_PID : track->pid;
	uint32_t lane = chrome->rows.count, tid = track->tid;

	if (track->kind == TRACK_COUNTER) {
		vec_push(&chrome->rows, fragment_of(xasprintf(",\"pid\":%u,\"tid\":%u", pid, pid)));
		return;
	}
	if (track->kind == TRACK_THREAD_STATE && !lane)
		tid = take_id(chrome, &(uint32_t){ FIRST_STAND_IN_ID + tid });
	else if (track->kind != TRACK_THREAD || lane)
		tid = take_id(chrome, &chrome->next_id);
	if (track->kind == TRACK_LOSSES) {
		char *title = notes_loss_title(chrome->timeline);

		pid = tid;
		put_title(chrome, "process_name", pid, tid, title);
		free(title);
	}

	vec_push(&chrome->rows, fragment_of(xasprintf(",\"pid\":%u,\"tid\":%u", pid, tid)));
	if (track->kind == TRACK_THREAD && !lane) {
		bool *is_named = table_put(&chrome->thread_rows, (uint32_t[]){ pid, tid });

		if (*is_named)
			return;
		*is_named = true;
	}

	char *name = tracks_row_name(chrome->timeline, track, lane);

	put_title(chrome, "thread_name", pid, tid, name);
	free(name);
	begin_metadata_event(chrome, "thread_sort_index", pid, tid, "sort_index");
	json_uint(chrome->out, ++chrome->row_count);
	writer_puts(chrome->out, "}}");
}

static void put_value(struct writer *out, const struct arg *arg)
{
	switch (arg->type) {
	case ARG_INT:
		json_int(out, arg->i);
		break;
	case ARG_UINT:
		json_uint(out, arg->u);
		break;
	case ARG_DOUBLE:
		json_double(out, arg->d);
		break;
	case ARG_BOOL:
		writer_puts(out, arg->u ? "true" : "false");
		break;
	case ARG_TEXT:
		json_bytes(out, arg->text.bytes, arg->text.length);
		break;
	}
}

static void put_args(struct chrome *chrome, const struct event *event)
{
	struct writer *out = chrome->out;
	const struct track *track = chrome->track;
	bool moved = track->tid && (track->kind != TRACK_THREAD || event->lane);
	bool add_tid = moved && !event_arg(event, chrome->key_tid);

	if (!event->arg_count && !event->unfinished && !add_tid && !track_is_gpu(track))
		return;
	writer_puts(out, ",\"args\":{");
	for (const struct arg *arg = event->args; arg != event->args + event->arg_count; arg++) {
		if (event->unfinished && arg->key == chrome->key_unfinished)
			continue;
		put_name(chrome,
			 chrome->has_gpu_work
				 ? chrome_key_beside_work(&chrome->gpu_keys, track, event, arg->key)
				 : arg->key);
		writer_puts(out, ":");
		put_value(out, arg);
		writer_puts(out, ",");
	}
	if (track_is_gpu(track))
		chrome_put_work_args(out, &chrome->gpu_keys, track, event);
	if (add_tid) {
		writer_puts(out, "\"" KEY_TID "\":");
		json_uint(out, track->tid);
		writer_puts(out, ",");
	}
	if (event->unfinished)
		writer_puts(out, "\"" KEY_UNFINISHED "\":true,");
	out->bytes[out->used - 1] = '}'; /* over the last comma */
}

static inline void put_place(struct chrome *chrome, const struct event *event)
{
	writer_put(chrome->out, chrome->rows.items[event->lane].text,
		   chrome->rows.items[event->lane].length);
	writer_puts(chrome->out, ",\"ts\":");
	json_microseconds(chrome->out, event->start - chrome->base);
}

/* One start serves all the work of a call. */
static void put_arrow(struct chrome *chrome, const struct event *event)
{
	if (!event->link->is_call && !gpu_work_has_arrow(event))
		return;
	begin_event(chrome);
	writer_puts(chrome->out, event->link->is_call ? "\"s\"" : "\"f\",\"bp\":\"e\"");
	writer_puts(chrome->out, ",\"name\":\"ac2g\",\"cat\":\"ac2g\",\"id\":");
	json_uint(chrome->out, event->link->launch);
	put_place(chrome, event);
	writer_puts(chrome->out, "}");
}

static void put_event(struct chrome *chrome, const struct event *event)
{
	struct writer *out = chrome->out;
	bool counter = event->kind == EVENT_COUNTER;

	while (chrome->rows.count <= event->lane)
		add_row(chrome);
	begin_event(chrome);
	if (event->kind == EVENT_SPAN)
		writer_puts(out, "\"X\",\"name\":");
	else if (!counter)
		writer_puts(out, "\"i\",\"s\":\"t\",\"name\":");
	else if (isfinite(event->value))
		writer_puts(out, "\"C\",\"name\":");
	else /* no graph can show it */
		writer_puts(out, "\"i\",\"s\":\"p\",\"name\":");
	if (!put_step_name(chrome, event))
		put_name(chrome, counter ? chrome->track->name : event->name);
	writer_puts(out, ",\"cat\":");
	put_name(chrome, event->category);
	put_place(chrome, event);
	if (event->kind == EVENT_SPAN) {
		writer_puts(out, ",\"dur\":");
		json_microseconds(out, event->duration);
	}
	if (counter) {
		writer_puts(out, ",\"args\":{");
		put_name(chrome, chrome->value_key);
		writer_puts(out, ":");
		json_double(out, event->value);
		writer_puts(out, "}");
	} else {
		put_args(chrome, event);
	}
	writer_puts(out, "}");
	if (event->link)
		put_arrow(chrome, event);
}

static void name_process(struct chrome *chrome, uint32_t pid)
{
	name_id name = timeline_process(chrome->timeline, pid)->name;

	if (name)
		put_title(chrome, "process_name", pid, pid, timeline_text(chrome->timeline, name));
}

static void forget_rows(struct chrome *chrome)
{
	vec_for_each(row, &chrome->rows)
		free(row->text);
	vec_free(&chrome->rows);
}

static int put_track(struct chrome *chrome, track_id id, struct error *error)
{
	const struct track *before = chrome->track,
			   *track = timeline_track_at(chrome->timeline, id);
	struct timeline_cursor *cursor = timeline_cursor_open(chrome->timeline, id);
	const struct event *event;

	if (track->pid && (!before || before->pid != track->pid))
		name_process(chrome, track->pid);
	if (track_is_host(track) && (!before || !track_is_host(before)))
		put_title(chrome, "process_name", HOST_STAND_IN_PID, HOST_STAND_IN_PID, HOST_TITLE);
	chrome->track = track;
	chrome->value_key = tracks_unit(chrome->timeline, id) ?: chrome->key_value;
	while (!chrome->out->failure && (event = timeline_cursor_next(cursor)))
		put_event(chrome, event);
	forget_rows(chrome);
	return timeline_cursor_close(cursor, error);
}

static void put_instant(void *chrome, const struct event *instant)
{
	put_event(chrome, instant);
}

/* On the thread's own row. */
static int put_stacks(struct chrome *chrome, track_id id, struct error *error)
{
	const struct track *samples = timeline_track_at(chrome->timeline, id);
	struct track row = { TRACK_THREAD, samples->pid, samples->tid };

	if (!chrome->track || chrome->track->pid != row.pid)
		name_process(chrome, row.pid);
	chrome->track = &row;

	int failure = chrome_stack_instants(chrome->timeline, id, put_instant, chrome, error);

	forget_rows(chrome);
	chrome->track = samples;
	return failure;
}

/* On a row of their own, so that steps keep their names and hold only what the program did. */
static int put_markers(struct chrome *chrome, uint32_t pid, bool with_steps, struct error *error)
{
	struct track row = { TRACK_ASYNC, pid,
			     .name = timeline_intern(chrome->timeline,
						     "for HolisticTraceAnalysis") };
	struct arg correlation;
	struct event widener = chrome_widener(chrome->timeline, &correlation);
	marker_list steps = { 0 };
	int failure = with_steps ? chrome_step_markers(chrome->timeline, pid, &steps, error) : 0;

	chrome->track = &row;
	put_event(chrome, &widener);
	vec_for_each(step, &steps)
		put_event(chrome, step);
	forget_rows(chrome);
	chrome->track = NULL;
	vec_free(&steps);
	return failure;
}

/* With `alone`, other processes and the host are left out. */
static int encode(struct timeline *timeline, const struct rank *ranks, size_t rank_count,
		  bool alone, struct writer *out, struct error *error)
{
	const struct timeline_info *info = timeline_info(timeline);
	struct chrome chrome = {
		.timeline = timeline,
		.out = out,
		.base = info->start,
		.key_tid = timeline_intern(timeline, KEY_TID),
		.key_unfinished = timeline_intern(timeline, KEY_UNFINISHED),
		.key_step_num = timeline_intern(timeline, KEY_STEP_NUM),
		.profiler_step = timeline_intern(timeline, NAME_PROFILER_STEP),
		.key_value = timeline_intern(timeline, KEY_VALUE),
		.gpu_keys = chrome_gpu_keys_of(timeline),
		.has_gpu_work = rank_count > 0,
		.used_ids = TABLE_OF(uint32_t, bool),
		.thread_rows = TABLE_OF(uint32_t[2], bool),
		.next_id = 2 * FIRST_STAND_IN_ID,
	};
	track_list tracks = tracks_with_samples(timeline);
	int failure = 0;

	vec_for_each(process, &info->processes)
		table_put(&chrome.used_ids, &process->pid);
	vec_for_each(thread, &info->threads)
		table_put(&chrome.used_ids, &thread->tid);

	writer_puts(out, "{");
	if (rank_count == 1) {
		/* HolisticTraceAnalysis looks for this as text, with the space. */
		writer_puts(out, "\"distributedInfo\":{\"rank\": ");
		json_uint(out, ranks->number);
		writer_puts(out, "},");
	}
	writer_puts(out, "\"traceEvents\":[");
	for (size_t i = 0; i < tracks.count && !failure && !out->failure; i++) {
		const struct track *track = timeline_track_at(timeline, tracks.items[i]);

		if (track->kind == TRACK_SAMPLES)
			failure = alone ? 0 : put_stacks(&chrome, tracks.items[i], error);
		else if (!alone || track->pid == ranks->pid || track->kind == TRACK_LOSSES)
			failure = put_track(&chrome, tracks.items[i], error);
	}
	if (rank_count && !failure)
		failure = put_markers(&chrome, ranks->pid, rank_count == 1, error);
	writer_puts(out, "\n],\n");
	chrome_put_metadata(timeline, out);
	writer_puts(out, "}\n");

	vec_for_each(name, &chrome.names)
		free(name->text);
	vec_free(&chrome.names);
	table_free(&chrome.used_ids);
	table_free(&chrome.thread_rows);
	vec_free(&tracks);
	return failure;
}

int chrome_encode_rank(struct timeline *timeline, const struct rank *rank, struct writer *out,
		       struct error *error)
{
	return encode(timeline, rank, 1, true, out, error);
}

int chrome_encode(struct timeline *timeline, struct writer *out, struct error *error)
{
	rank_list ranks = chrome_ranks(timeline);
	int failure = encode(timeline, ranks.items, ranks.count, false, out, error);

	vec_free(&ranks);
	return failure;
}
