#include "importers/cuts.h"

#include <sys/param.h>

#include "agent/spans/records.h"
#include "capture/cuts.h"
#include "capture/fields.h"
#include "timeline/rows.h"
#include "timeline/vocabulary.h"

#define KEY_EARLIER_NS "earlier_ns"
#define MOST_EARLIER (1 << 18)
/* One record of each has a whole span. For the others there is RECORD_EARLIER_SPAN. */
#define WHOLE_SOURCES                                                                        \
	(1ULL << SOURCE_ID_FUNCS | 1ULL << SOURCE_ID_SCOPE_CALLS | 1ULL << SOURCE_ID_NVTX |  \
	 1ULL << SOURCE_ID_TRACEME | 1ULL << SOURCE_ID_ONNXRUNTIME | 1ULL << SOURCE_ID_MPI | \
	 1ULL << SOURCE_ID_PLUGINS | 1ULL << SOURCE_ID_CUDA | 1ULL << SOURCE_ID_HIP |        \
	 1ULL << SOURCE_ID_NCCL)

struct earlier_event {
	track_id track;
	uint64_t began;
	struct event event;
	struct arg args[];
};

static bool keep(struct decoding *decoding, track_id track, const struct event *event)
{
	struct capture_import *import = decoding->import;
	struct timeline *timeline = import->timeline;
	uint64_t start = import->info->start, before = start - event->start;
	uint32_t count = MIN(event->arg_count, EVENT_MAX_ARGS - 2);

	if (event->kind != EVENT_SPAN || event->duration <= before ||
	    import->earlier.count >= MOST_EARLIER)
		return false;

	/* Sources notice a thread's death at different moments, which would upset the nesting. */
	const struct track *where = timeline_track_at(timeline, track);
	uint64_t last = where->kind == TRACK_THREAD
				? decoding_thread_exit(decoding, where->tid, start)
				: import->info->end;
	struct earlier_event *kept = xcalloc(1, sizeof(*kept) + (count + 2) * sizeof(struct arg));

	*kept = (struct earlier_event){ track, event->start, *event };
	for (uint32_t i = 0; i < count; i++) {
		struct arg *arg = memcpy(&kept->args[i], &event->args[i], sizeof(*arg));

		if (arg->type != ARG_TEXT)
			continue;
		arg->text.bytes =
			timeline_text(timeline, timeline_intern_bytes(timeline, arg->text.bytes,
								      arg->text.length));
		arg->text.length = strlen(arg->text.bytes);
	}
	kept->args[count++] =
		(struct arg){ timeline_intern(timeline, KEY_BEGAN_EARLIER), ARG_BOOL, .u = 1 };
	kept->args[count++] =
		(struct arg){ timeline_intern(timeline, KEY_EARLIER_NS), ARG_UINT, .u = before };
	kept->event.args = kept->args;
	kept->event.arg_count = count;
	kept->event.start = start;
	kept->event.duration = MIN(event->duration - before, MAX(last, start) - start);
	/* What is left of it must not pass for a short one. */
	kept->event.unfinished = true;
	vec_push(&import->earlier, kept);
	decoding->events++;
	return true;
}

bool cuts_take_earlier(struct decoding *decoding, track_id track, const struct event *event)
{
	struct capture_import *import = decoding->import;

	return import->keeps_earlier &&
	       (import->is_in_earlier_span ||
		WHOLE_SOURCES >> (decoding - import->decodings) & 1) &&
	       keep(decoding, track, event);
}

bool decoding_is_given_earlier(struct decoding *decoding)
{
	return decoding->import->keeps_earlier;
}

static uint64_t time_of(struct decoding *decoding, uint64_t stamp)
{
	return stamp & TICK_IS_TIME ? stamp - TICK_IS_TIME
				    : decoding_time_of_ticks(decoding, stamp);
}

static void add_span(struct capture_import *import, const struct earlier_span_record *record,
		     const field_list *fields)
{
	struct decoding *decoding = &import->decodings[record->source % SOURCE_ID_LIMIT];
	struct timeline *timeline = import->timeline;
	uint32_t pid = record->pid, tid = record->header.tid;
	uint64_t start = time_of(decoding, record->start);
	uint64_t end = record->end        ? time_of(decoding, record->end)
		       : record->is_async ? decoding_process_end(decoding, pid, start)
					  : decoding_thread_end(decoding, tid, start);
	struct track track = record->is_async ? (struct track){ TRACK_ASYNC, pid }
					      : (struct track){ TRACK_THREAD, pid, tid };

	/* If it began in the window after all, its own records have it. */
	if (start >= import->info->start || end <= import->info->start || fields->count < 2 ||
	    fields->items[0].type != FIELD_TEXT || fields->items[1].type != FIELD_TEXT)
		return;
	import->is_in_earlier_span = true;
	decoding_add_with(decoding, timeline_track(timeline, track),
			  &(struct event){ EVENT_SPAN, true,
					   timeline_intern(timeline, fields->items[1].text),
					   timeline_intern(timeline, fields->items[0].text), start,
					   end - start },
			  (struct fields){ fields->items + 2, fields->count - 2 });
	import->is_in_earlier_span = false;
}

static void add_cause(struct capture_import *import, uint64_t time, const field_list *fields)
{
	struct timeline *timeline = import->timeline;
	struct row *row = rows_put(timeline, TABLE_FLIGHT, "");
	struct track track = { TRACK_ASYNC, HOST_PID,
			       .name = timeline_intern(timeline, "flight recorder") };

	row_set(timeline, row, (struct fields){ fields->items, fields->count });

	char *name = xasprintf("saved: %s", row_text(row, "reason") ?: "");
	struct event mark = { EVENT_INSTANT, .name = timeline_intern(timeline, name),
			      .category = timeline_intern(timeline, TABLE_FLIGHT),
			      .start = MIN(MAX(time, import->info->start), import->info->end) };

	decoding_add_with(&import->decodings[SOURCE_ID_RECORDER], timeline_track(timeline, track),
			  &mark, FIELDS(field_text("description", row_text(row, "description"))));
	free(name);
}

void cuts_decode(struct capture_import *import, const struct record_header *record, size_t size)
{
	size_t fixed =
		record->kind == RECORD_SAVED ? sizeof(*record) : sizeof(struct earlier_span_record);
	field_list fields = { 0 };

	if (size >= fixed && fields_unpack((const char *)record + fixed, size - fixed, &fields)) {
		if (record->kind == RECORD_SAVED)
			add_cause(import, record->time, &fields);
		else
			add_span(import, (const void *)record, &fields);
	}
	vec_free(&fields);
}

static int latest_first(const void *a, const void *b)
{
	return COMPARE((*(struct earlier_event *const *)b)->began,
		       (*(struct earlier_event *const *)a)->began);
}

/* Cut to the window they may be equal, and then the one that is added later is the outer. */
void cuts_finish(struct capture_import *import)
{
	vec_sort(&import->earlier, latest_first);
	vec_for_each(kept, &import->earlier) {
		timeline_add(import->timeline, (*kept)->track, &(*kept)->event);
		free(*kept);
	}
	vec_free(&import->earlier);
}
