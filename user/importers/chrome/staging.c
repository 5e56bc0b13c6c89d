/* Sets each parsed event aside, or notes why it is left out. */
#include <sys/param.h>
#include <xxhash.h>

#include "importers/chrome/trace.h"

/* NULL if there are too many. */
static struct trace_row *row_of(struct trace *trace, const struct parsed_event *parsed)
{
	uint64_t key[] = { parsed->pid, parsed->tid };
	uint32_t *place = table_get(&trace->row_places, key);

	if (!place && trace->rows.count == MOST_ROWS) {
		trace->omitted[OMITTED_TOO_MANY]++;
		return NULL;
	}
	if (!place) {
		vec_push(&trace->rows, (struct trace_row){ parsed->pid, parsed->tid });
		place = table_put(&trace->row_places, key);
		*place = (uint32_t)trace->rows.count;
	}
	return &trace->rows.items[*place - 1];
}

/* The other kinds only tell a viewer how to order and colour its rows. */
static void read_metadata(struct trace *trace, const struct parsed_event *parsed)
{
	struct timeline *timeline = trace->timeline;
	const struct arg *arg = event_arg(&parsed->event, timeline_intern(timeline, "name"));
	struct trace_row *row = arg && arg->type == ARG_TEXT ? row_of(trace, parsed) : NULL;

	if (!row)
		return;

	name_id name = timeline_intern_bytes(timeline, arg->text.bytes, arg->text.length);

	if (trace_is(trace, parsed->event.name, "thread_name"))
		row->name = name;
	else if (trace_is(trace, parsed->event.name, "process_name"))
		*(name_id *)table_put(&trace->process_names, &parsed->pid) = name;
}

/* One of those in struct trace_record, or 0. */
static char plain_phase(const struct parsed_event *parsed)
{
	switch (parsed->phase) {
	case 'X':
	case 'B':
	case 'E':
	case 'C':
	case 'b':
	case 'e':
	case 'n':
		return parsed->phase;
	case 'S':
		return 'b';
	case 'F':
		return 'e';
	case 'T':
	case 'p':
		return 'n';
	case 'i':
	case 'I':
	case 'R':
		return (char)(parsed->scope == 'p' || parsed->scope == 'g' ? parsed->scope : 'i');
	default:
		return 0;
	}
}

/* OMISSIONS if there is no reason to leave it out. */
static enum trace_omission find_fault(struct trace *trace, const struct parsed_event *parsed)
{
	if (!parsed->phase)
		return OMITTED_NO_EVENT;
	if (parsed->phase == 's' || parsed->phase == 't' || parsed->phase == 'f')
		return OMITTED_FLOW;
	if (!plain_phase(parsed))
		return OMITTED_PHASE;
	if (!parsed->has_time)
		return OMITTED_NO_TIME;
	if (parsed->phase == 'X' && (!parsed->has_duration || parsed->duration < 0 ||
				     parsed->time + parsed->duration >= TIME_LIMIT))
		return OMITTED_NO_DURATION;
	return OMISSIONS;
}

/*
 * Of two equal spans the timeline takes the later for the outer. That suits writers that put a span
 * when it ends. For the others, the inner one has to be replayed first.
 */
static bool is_inner_twin(struct trace_row *row, const struct event *span)
{
	uint64_t end = span->start + span->duration;
	bool is_twin = span->duration && span->start == row->last_start && end == row->last_end;

	row->is_in_end_order |= span->start < row->last_start && end >= row->last_end;
	row->last_start = span->start;
	row->last_end = end;
	return is_twin && !row->is_in_end_order;
}

void trace_stage(struct trace *trace, struct parsed_event *parsed)
{
	struct event *event = &parsed->event;

	if (parsed->phase == 'M') {
		read_metadata(trace, parsed);
		return;
	}

	enum trace_omission fault = find_fault(trace, parsed);

	/* The arrows from GPU calls are made anew, from the correlations. */
	if (fault == OMITTED_FLOW && (trace_is(trace, event->category, "ac2g") ||
				      trace_is(trace, event->category, "async_gpu")))
		return;
	if (fault != OMISSIONS) {
		trace->omitted[fault]++;
		return;
	}

	struct trace_row *row = row_of(trace, parsed);

	if (!row)
		return;

	char phase = plain_phase(parsed);
	struct trace_record record = { phase, row - trace->rows.items };
	struct queue queue = { STAGED_IN_ORDER };
	uint64_t key = 0;

	event->start = parsed->time + TIME_LIMIT;
	event->duration = phase == 'X' ? parsed->duration : 0;
	if ((phase == 'X' || phase == 'B') && event->category != row->category) {
		uint32_t *first = table_put(&trace->first_rows, &event->category);

		*first = *first ?: (uint32_t)record.row + 1;
		row->category = event->category;
	}
	if (phase == 'C')
		record.id = timeline_intern_bytes(trace->timeline, parsed->id, parsed->id_length);
	if (phase == 'b' || phase == 'e')
		record.id = XXH3_64bits_withSeed(parsed->id, parsed->id_length, event->category);
	if (strchr("BEbe", phase)) {
		queue.kind = STAGED_HALVES;
		key = event->start;
	} else if (phase == 'X' && is_inner_twin(row, event)) {
		queue.kind = STAGED_TWINS;
		key = INT64_MAX - trace->staged_count;
	}

	struct era *era = &trace->eras[event->start >= FIRST_DATE];

	era->first = era->count++ ? MIN(era->first, event->start) : event->start;
	era->last = MAX(era->last, event->start + event->duration);
	trace->staged_count++;
	sorter_put(&trace->staged, queue, key, &record, sizeof(record), event);
}

void trace_choose_era(struct trace *trace)
{
	trace->has_dates = trace->eras[true].count > trace->eras[false].count;

	const struct era *era = &trace->eras[trace->has_dates];

	trace->first = era->count ? era->first : TIME_LIMIT;
	trace->last = MAX(era->last, trace->first);
}

bool trace_drops_stray(struct trace *trace, const struct event *event)
{
	bool is_stray = (event->start >= FIRST_DATE) != trace->has_dates;

	trace->omitted[OMITTED_STRAY] += is_stray;
	return is_stray;
}
