/* Parses a trace, finds its dialect, replays it into the timeline, and says what was left out. */
#include "importers/chrome/chrome.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/units.h"
#include "importers/chrome/feed.h"
#include "importers/chrome/trace.h"
#include "timeline/vocabulary.h"

#define FORMAT "chrome"
/* Where a trace starts on the timeline. Its own times may be negative. */
#define ORIGIN NS_PER_S
/* Our metadata comes last, so a trace.json that was cut off is known by its layout. */
#define OUR_BEGINNING "\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":"
#define OUR_BEGINNING_WITHIN 128

enum weight {
	IS_LOSS,    /* totals are too low */
	IS_WARNING, /* they may be */
	IS_NOTE,
};

static const struct {
	enum weight weight;
	const char *noun, *rest;
} omissions[OMISSIONS] = {
	[OMITTED_NO_EVENT] = { IS_LOSS, "item", " with no \"ph\"" },
	[OMITTED_NO_TIME] = { IS_LOSS, "event",
			      " whose \"ts\" is missing, or is no time in microseconds" },
	[OMITTED_STRAY] = { IS_LOSS, "event", " whose \"ts\" is on another clock than the rest" },
	[OMITTED_NO_DURATION] = { IS_LOSS, "X event",
				  " whose \"dur\" is missing, negative or out of range" },
	[OMITTED_NO_VALUE] = { IS_LOSS, "counter sample", " with no number" },
	[OMITTED_TOO_MANY] = { IS_LOSS, "event",
			       " beyond the limits on threads, counters and open spans" },
	[OMITTED_LONE_END] = { IS_WARNING, "end", " with no begin" },
	[OMITTED_FLOW] = { IS_NOTE, "flow event", "" },
	[OMITTED_PHASE] = { IS_WARNING, "event", " of a kind that ebprof does not read" },
	[OMITTED_STACK] = { IS_NOTE, "stack", "" },
	[OMITTED_ARGS] = { IS_NOTE, "argument", " after an event's 32nd" },
	[OMITTED_TEXT] = { IS_NOTE, "tail", " of text beyond 1 MiB" },
};

static bool is_usd(struct trace *trace)
{
	return trace->has_usd_key;
}

static bool add_usd(struct trace *trace, struct trace_event *event)
{
	if (trace_is(trace, event->whole->event.category, "Default"))
		event->whole->event.category = trace->default_category;
	return false;
}

static const struct dialect *find_dialect(struct trace *trace)
{
	static const struct dialect usd = { "USD", is_usd, .add = add_usd }, plain = { "" };
	/* Ours has PyTorch's categories too. */
	static const struct dialect *const dialects[] = { &ebprof_dialect,      &usd,
							  &kit_dialect,         &pytorch_dialect,
							  &onnxruntime_dialect, &xla_dialect };

	for (size_t i = 0; i < ARRAY_SIZE(dialects); i++)
		if (dialects[i]->recognizes(trace))
			return dialects[i];
	return &plain;
}

static void replay(struct trace *trace, const struct trace_record *record,
		   struct whole_event *whole)
{
	struct event *plain = &whole->event;
	struct trace_event event = { (char)(record->phase == 'B' ? 'X' : record->phase),
				     &trace->rows.items[record->row], (name_id)record->id, whole };

	plain->kind = event.phase == 'X' || event.phase == 'b' ? EVENT_SPAN : EVENT_INSTANT;
	plain->start = plain->start - trace->first + timeline_info(trace->timeline)->start;
	plain->category = plain->category ?: trace->default_category;
	for (struct arg *arg = whole->args; arg < whole->args + plain->arg_count; arg++)
		if (arg->key == trace->key_step_num && arg->type == ARG_UINT && arg->i >= 0)
			arg->type = ARG_INT;
	if (!trace->dialect->add || !trace->dialect->add(trace, &event))
		trace_add_plainly(trace, &event);
}

static void replay_queue(struct trace *trace, enum trace_queue queue)
{
	struct sorter_reader reader;
	struct trace_record record;

	sorter_open(&reader, &trace->staged, (struct queue){ queue }, &record, sizeof(record));
	for (; reader.valid; sorter_next(&reader))
		if (!trace_drops_stray(trace, &reader.whole.event))
			replay(trace, &record, &reader.whole);
	sorter_close(&reader);
}

static void settle_window(struct trace *trace)
{
	struct timeline_info *info = timeline_info(trace->timeline);
	uint64_t base;

	info->start = ORIGIN;
	info->end = ORIGIN + (trace->last - trace->first);
	info->host =
		timeline_intern(trace->timeline, header_text(trace->headers[HEADER_HOST], NULL));
	if (trace->has_dates)
		trace_set_anchor(trace, 0, "its times, which count from 1970", 0);
	else if (header_number(trace->headers[HEADER_BASE_TIME], NULL, &base) && base)
		trace_set_anchor(trace, base, "its baseTimeNanoseconds", 0);
}

struct phrase {
	char text[128];
};

static struct phrase omission_phrase(const struct trace *trace, enum trace_omission omission)
{
	uint64_t count = trace->omitted[omission];
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%s %s%s%s", format_count(count).text,
		 omissions[omission].noun, count == 1 ? "" : "s", omissions[omission].rest);
	return phrase;
}

static void add_note(struct timeline *timeline, name_id *notes, const char *before,
		     const char *note)
{
	char *text = xasprintf("%s%s%s%s", timeline_text(timeline, *notes), *notes ? "; " : "",
			       before, note);

	*notes = timeline_intern(timeline, text);
	free(text);
}

static void account(struct trace *trace)
{
	struct timeline *timeline = trace->timeline;
	name_id notes = 0;
	uint64_t lost = 0;

	for (enum trace_omission omission = 0; omission < OMISSIONS; omission++) {
		struct phrase phrase = omission_phrase(trace, omission);

		if (!trace->omitted[omission])
			continue;
		if (omissions[omission].weight == IS_NOTE)
			add_note(timeline, &notes, "left out ", phrase.text);
		else
			timeline_warn(timeline, "skipped %s", phrase.text);
		lost += omissions[omission].weight == IS_LOSS ? trace->omitted[omission] : 0;
	}
	if (trace->never_ended)
		timeline_warn(timeline, "found no end for %s of the spans; those are unfinished",
			      format_count(trace->never_ended).text);
	if (trace->is_unterminated)
		add_note(timeline, &notes, "",
			 "its array is not closed, so there may have been more");
	if (trace->has_own_sources && !notes && !lost)
		return;

	struct timeline_source *source = timeline_source(timeline, FORMAT);

	source->events += trace->has_own_sources ? 0 : trace->added;
	source->lost += MIN(lost, UINT64_MAX - source->lost);
	source->reason = notes ?: source->reason;
	if (lost)
		source->status = SOURCE_PARTIAL;
}

static int refuse_empty(const struct trace *trace, struct error *error)
{
	if (timeline_info(trace->timeline)->truncated)
		return error_set(error, EINVAL,
				 "'%s' is cut off at byte %" PRIu64
				 ", before its first whole event; "
				 "copy it again, or let its writer finish",
				 trace->name, trace->size);
	if (!trace->has_event_list)
		return error_set(
			error, EINVAL,
			"'%s' is JSON, but not a trace: it has no \"traceEvents\" array; give "
			"a profiler's Chrome trace, or a capture",
			trace->name);
	for (enum trace_omission omission = 0; omission < OMISSIONS; omission++)
		if (trace->omitted[omission])
			return error_set(
				error, EINVAL,
				"'%s' is JSON, but not a trace that ebprof can use: it has "
				"%s, and no event to keep; give a profiler's Chrome trace",
				trace->name, omission_phrase(trace, omission).text);
	return error_set(error, EINVAL,
			 "'%s' is a trace with no events; profile again while the program works",
			 trace->name);
}

static int fill_timeline(struct trace *trace, struct error *error)
{
	const struct dialect *dialect = trace->dialect = find_dialect(trace);
	struct timeline_info *info = timeline_info(trace->timeline);

	/* An idle program's recording is empty, and still says something. */
	if (!trace->staged_count && (dialect != &ebprof_dialect || info->truncated))
		return refuse_empty(trace, error);
	info->producer = timeline_intern(trace->timeline, dialect->producer);
	settle_window(trace);
	trace->dialect_state = dialect->begin ? dialect->begin(trace) : NULL;
	replay_queue(trace, STAGED_TWINS);
	replay_queue(trace, STAGED_IN_ORDER);
	trace_join_pairs(trace, replay);
	if (dialect->finish)
		dialect->finish(trace);
	free(trace->dialect_state);
	account(trace);
	return sorter_check(&trace->staged, error);
}

static int read_chrome(struct import_stream *stream, struct timeline *timeline, struct error *error)
{
	const uint8_t *head;
	size_t size = import_stream_peek(stream, OUR_BEGINNING_WITHIN, &head);
	struct trace trace = {
		timeline,
		import_stream_name(stream),
		.default_category = timeline_intern(timeline, CAT_SCOPE),
		.key_value = timeline_intern(timeline, "value"),
		.key_step_num = timeline_intern(timeline, KEY_STEP_NUM),
		.row_places = TABLE_OF(uint64_t[2], uint32_t),
		.first_rows = TABLE_OF(name_id, uint32_t),
		.process_names = TABLE_OF(uint64_t, name_id),
		.begins_like_ours = memmem(head, MIN(size, OUR_BEGINNING_WITHIN), OUR_BEGINNING,
					   strlen(OUR_BEGINNING)),
		.ids = TABLE_OF(uint64_t, uint32_t),
	};

	sorter_init(&trace.staged, timeline);

	int failure = trace_parse(&trace, stream, error) ?: sorter_check(&trace.staged, error);

	trace.size = import_stream_offset(stream);
	trace_choose_era(&trace);
	if (timeline_info(timeline)->truncated)
		timeline_warn(timeline, "the JSON breaks off at byte %" PRIu64, trace.size);
	failure = failure ?: fill_timeline(&trace, error);
	sorter_free(&trace.staged);
	vec_free(&trace.rows);
	table_free(&trace.row_places);
	table_free(&trace.first_rows);
	table_free(&trace.process_names);
	table_free(&trace.ids);
	for (size_t i = 0; i < HEADERS; i++)
		yajl_tree_free(trace.headers[i]);
	return failure;
}

const struct importer chrome_importer = { FORMAT, feed_looks_like_json, read_chrome };
