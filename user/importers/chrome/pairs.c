/* Joins begins and ends, which come here in order of time however the file had them. */
#include <sys/param.h>

#include "base/units.h"
#include "importers/chrome/trace.h"

/* How far down a stack an end looks for its begin. */
#define REACH 64
#define MOST_OPEN_BYTES (64 * MIB)
/* What the allocator and the table take for one, beside its own bytes. */
#define OVERHEAD_BYTES 96

struct open_span {
	struct open_span *outer;
	struct trace_record record;
	uint64_t start;
	uint64_t outlived; /* when a span around it ended, or 0 */
	name_id name;
	size_t size;
	uint8_t packed[];
};

struct joining {
	struct trace *trace;
	staged_handler *handle;
	struct table stacks; /* from a row, or an async id, to its innermost open span */
	size_t open_bytes;
	byte_list scratch;
};

struct stack_key {
	uint64_t is_async, id;
};

static struct stack_key key_of(const struct trace_record *record)
{
	bool is_async = record->phase == 'b' || record->phase == 'e';

	return (struct stack_key){ is_async, is_async ? record->id : record->row };
}

static void begin(struct joining *joining, const struct trace_record *record,
		  const struct event *event)
{
	byte_list *packed = &joining->scratch;
	struct stack_key key = key_of(record);

	if (joining->open_bytes > MOST_OPEN_BYTES) {
		joining->trace->omitted[OMITTED_TOO_MANY]++;
		return;
	}
	packed->count = 0;
	event_pack(event, packed);

	struct open_span *span = xcalloc(1, sizeof(*span) + packed->count);
	struct open_span **top = table_put(&joining->stacks, &key);

	*span = (struct open_span){ *top, *record, event->start, .name = event->name,
				    .size = packed->count };
	memcpy(span->packed, packed->items, packed->count);
	*top = span;
	joining->open_bytes += sizeof(*span) + span->size + OVERHEAD_BYTES;
}

/* `end` is NULL if there was none. Frees the span. */
static void hand_on(struct joining *joining, struct open_span *span, const struct event *end)
{
	struct whole_event whole = { 0 };
	struct event *event = &whole.event;

	if (event_unpack(span->packed, span->size, &whole)) {
		event->start = span->start;
		event->duration =
			(end ? end->start : (span->outlived ?: joining->trace->last)) - span->start;
		event->unfinished = !end;
		joining->trace->never_ended += !end;
		for (uint32_t i = 0; end && i < end->arg_count; i++)
			event_set_arg(&whole, end->args[i]);
		joining->handle(joining->trace, &span->record, &whole);
	}
	joining->open_bytes -= sizeof(*span) + span->size + OVERHEAD_BYTES;
	free(span);
}

/* The innermost of those that fit best. Two processes may well use one id at the same time. */
static struct open_span **find_begin(const struct trace *trace, struct open_span **link,
				     const struct trace_record *record, name_id name)
{
	const struct trace_row *rows = trace->rows.items;
	struct open_span **best = link;
	int best_fit = 0;

	for (int depth = 0; *link && depth < REACH && best_fit < 3; depth++) {
		int fit = 2 * (!name || (*link)->name == name) +
			  (rows[(*link)->record.row].pid == rows[record->row].pid);

		if (fit > best_fit) {
			best = link;
			best_fit = fit;
		}
		link = &(*link)->outer;
	}
	return best;
}

static void end(struct joining *joining, const struct trace_record *record,
		const struct event *event)
{
	struct stack_key key = key_of(record);
	struct open_span **top = table_get(&joining->stacks, &key);

	if (!top || !*top) {
		joining->trace->omitted[OMITTED_LONE_END]++;
		return;
	}

	struct open_span **link = find_begin(joining->trace, top, record, event->name);
	struct open_span *span = *link;

	for (struct open_span *inner = *top; inner != span && !key.is_async; inner = inner->outer)
		inner->outlived = inner->outlived ?: event->start;
	*link = span->outer;
	if (!*top && key.is_async)
		table_remove(&joining->stacks, &key);
	hand_on(joining, span, event);
}

void trace_join_pairs(struct trace *trace, staged_handler *handle)
{
	struct joining joining = { trace, handle, TABLE_OF(struct stack_key, struct open_span *) };
	struct sorter_reader reader;
	struct trace_record record;
	size_t position = 0;

	sorter_open(&reader, &trace->staged, (struct queue){ STAGED_HALVES }, &record,
		    sizeof(record));
	for (; reader.valid; sorter_next(&reader))
		if (!trace_drops_stray(trace, &reader.whole.event))
			(record.phase == 'B' || record.phase == 'b' ? begin : end)(
				&joining, &record, &reader.whole.event);
	sorter_close(&reader);
	for (struct open_span **top; (top = table_next(&joining.stacks, &position, NULL));) {
		for (struct open_span *span = *top, *outer; span; span = outer) {
			outer = span->outer;
			hand_on(&joining, span, NULL);
		}
	}
	table_free(&joining.stacks);
	vec_free(&joining.scratch);
}
