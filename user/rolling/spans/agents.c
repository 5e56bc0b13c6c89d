/* Reads what agent/spans/ sends for the follower: PyTorch's operators, USD's scopes, Python calls.
 */
#include "importers/spans/marks.h"
#include "rolling/spans/state.h"
#include "timeline/vocabulary.h"

#define MOST_NAMES 65536
#define OPTIMIZER_PREFIX "Optimizer.step#"
/* In the `place` of a key, beside a stream's number. */
#define PLACE_IN_STACK (1ULL << 32)
#define PLACE_OF_CYCLE (2ULL << 32)

/* A name or a stream. */
struct agent_id {
	uint64_t recording;
	uint32_t source, pid;
	uint64_t number;
};

struct definition {
	char *bytes;
	struct span_title title;
	struct span_text args;
	bool is_optimizer;
};

struct agent_stream {
	uint32_t inner_tid, next_sequence;
	bool has_stopped;
	uint64_t depth; /* of the spans without a key that earlier pieces left open */
};

struct agent_reader {
	struct table definitions, streams;
	bool has_optimizers;
	mark_list marks, open;
	byte_list args;
};

/* One piece, as it is read. */
struct reading {
	struct follower *follower;
	struct agent_id stream_id;
	struct agent_stream *stream;
};

struct agent_reader *agent_reader_new(void)
{
	struct agent_reader *reader = xcalloc(1, sizeof(*reader));

	reader->definitions = TABLE_OF(struct agent_id, struct definition);
	reader->streams = TABLE_OF(struct agent_id, struct agent_stream);
	return reader;
}

void agent_reader_free(struct agent_reader *reader)
{
	struct definition *definition;

	for (size_t at = 0; (definition = table_next(&reader->definitions, &at, NULL));)
		free(definition->bytes);
	table_free(&reader->definitions);
	table_free(&reader->streams);
	vec_free(&reader->marks);
	vec_free(&reader->open);
	vec_free(&reader->args);
	free(reader);
}

static struct span_title inferred_step(void)
{
	return (struct span_title){ text_of(CAT_STEP), text_of(CAT_STEP), true };
}

static void define(struct follower *follower, const struct record_header *record, size_t size)
{
	struct agent_reader *reader = follower->agents;
	const struct spans_definition *head = (const void *)(record + 1);
	size_t length = size - sizeof(*record) - sizeof(*head);
	size_t category = strnlen((const char *)(head + 1), length);
	struct agent_id id = { head->recording, record->source, record->tid, head->number };

	if (category == length || head->name_length > length - category - 1 ||
	    head->number > MOST_NAMES || table_get(&reader->definitions, &id))
		return;

	char *bytes = memcpy(xcalloc(1, length + 1), head + 1, length);
	const char *name = bytes + category + 1, *args = name + head->name_length;
	struct definition *definition = table_put(&reader->definitions, &id);
	struct span_title step = inferred_step();

	*definition = (struct definition){
		bytes,
		{ { bytes, category }, { name, head->name_length } },
		{ args, bytes + length - args },
		strncmp(name, OPTIMIZER_PREFIX, strlen(OPTIMIZER_PREFIX)) == 0,
	};
	reader->has_optimizers |= definition->is_optimizer;
	follower->has_marked_steps |= strcmp(bytes, CAT_STEP) == 0;
	follower_name(follower, &definition->title);
	if (definition->is_optimizer)
		follower_name(follower, &step);
}

static const struct definition *definition_of(const struct reading *reading, uint32_t number)
{
	struct agent_id id = reading->stream_id;

	id.number = number;
	return table_get(&reading->follower->agents->definitions, &id);
}

static struct span_key key_in(const struct reading *reading, uint64_t place, uint64_t id)
{
	const struct agent_id *stream = &reading->stream_id;

	return (struct span_key){ stream->source, stream->pid, place ? place | stream->number : 0,
				  id };
}

static bool describe(const struct reading *reading, const struct mark *mark,
		     struct span_start *start)
{
	const struct definition *definition = definition_of(reading, mark->name);
	byte_list *args = &reading->follower->agents->args;
	uint64_t inner_tid = reading->stream->inner_tid;
	size_t own = mark_was_found_open(mark, &inner_tid) ? 0 : mark->args_size;

	if (!definition)
		return false;
	args->count = 0;
	vec_reserve(args, definition->args.length + own + 1);
	memcpy(args->items, definition->args.bytes, definition->args.length);
	if (own)
		memcpy(args->items + definition->args.length, mark->args, own);
	*start = (struct span_start){
		definition->title,
		mark->tick,
		.inner_tid = (uint32_t)inner_tid,
		.carry = CARRY_FIELDS,
		.extra = { (const char *)args->items, definition->args.length + own },
		.tag = mark->name,
	};
	return true;
}

/* As timeline/repetition.c has it, a step goes from the end of one optimizer's span to the next. */
static void note_end(const struct reading *reading, uint32_t name, uint64_t tick)
{
	struct follower *follower = reading->follower;
	const struct definition *definition =
		follower->agents->has_optimizers ? definition_of(reading, name) : NULL;
	struct span_key key = key_in(reading, PLACE_OF_CYCLE, name);

	if (!definition || !definition->is_optimizer)
		return;
	follower_end(follower, key, tick);
	follower_begin(follower, key,
		       &(struct span_start){ inferred_step(), tick + 1,
					     .inner_tid = reading->stream->inner_tid });
}

static void read_whole(const struct reading *reading, const struct mark *begin, uint64_t end)
{
	struct follower *follower = reading->follower;
	struct span_start start;

	if (end - begin->tick >=
		    (end & TICK_IS_TIME ? follower->shortest : follower->shortest_ticks) &&
	    describe(reading, begin, &start))
		follower_whole(follower, key_in(reading, PLACE_IN_STACK, begin->tick), &start, end);
	note_end(reading, begin->name, end);
}

static void read_lone_end(const struct reading *reading, const struct mark *end)
{
	uint64_t *depth = &reading->stream->depth;

	if (!end->key && !*depth)
		return;

	struct span_key key =
		end->key ? key_in(reading, 0, end->key) : key_in(reading, PLACE_IN_STACK, --*depth);

	note_end(reading, follower_end(reading->follower, key, end->tick), end->tick);
}

static void read_marks(const struct reading *reading)
{
	struct agent_reader *reader = reading->follower->agents;
	struct span_start start;
	struct mark begin;

	reader->open.count = 0;
	vec_for_each(mark, &reader->marks) {
		if (mark->is_whole)
			read_whole(reading, mark, mark->tick + mark->length);
		else if (mark->name)
			vec_push(&reader->open, *mark);
		else if (marks_take_open(&reader->open, mark->key, &begin))
			read_whole(reading, &begin, mark->tick);
		else
			read_lone_end(reading, mark);
	}
	vec_for_each(mark, &reader->open) {
		struct span_key key =
			mark->key ? key_in(reading, 0, mark->key)
				  : key_in(reading, PLACE_IN_STACK, reading->stream->depth++);

		if (describe(reading, mark, &start))
			follower_begin(reading->follower, key, &start);
	}
}

static void read_piece(struct follower *follower, const struct record_header *record,
		       const struct spans_piece *piece)
{
	struct agent_id id = { piece->recording, record->source, record->tid, piece->stream };
	struct reading reading = { follower, id, table_put(&follower->agents->streams, &id) };
	struct agent_stream *stream = reading.stream;

	/* One that was overtaken has been taken for lost. */
	if ((int32_t)(piece->sequence - stream->next_sequence) < 0 && stream->inner_tid)
		return;
	if (piece->sequence != stream->next_sequence && stream->inner_tid) {
		follower_doubt(follower, key_in(&reading, 0, 0), stream->inner_tid, UINT64_MAX);
		stream->depth = 0;
	}
	stream->inner_tid = piece->inner_tid;
	stream->next_sequence = piece->sequence + 1;
	if (marks_parse(piece, &follower->agents->marks) == 0)
		read_marks(&reading);
}

/* The agent has let go of that process, and will say no more. */
static void read_stop(struct follower *follower, const struct record_header *record)
{
	const struct spans_stopped *stopped = (const void *)(record + 1);
	struct agent_stream *stream;
	struct agent_id id;

	for (size_t at = 0; (stream = table_next(&follower->agents->streams, &at, &id));)
		stream->has_stopped |= id.source == record->source && id.pid == record->tid &&
				       id.recording == stopped->recording;
}

void agent_reader_take(struct follower *follower, const struct record_header *record, size_t size)
{
	const struct spans_piece *piece = spans_piece_in(record, size);

	if (piece)
		read_piece(follower, record, piece);
	else if (record->kind == SPANS_NAME &&
		 size > sizeof(*record) + sizeof(struct spans_definition))
		define(follower, record, size);
	else if (record->kind == SPANS_STOPPED &&
		 size >= sizeof(*record) + sizeof(struct spans_stopped))
		read_stop(follower, record);
}

void agent_reader_checkpoint(struct follower *follower)
{
	struct agent_reader *reader = follower->agents;
	VEC(struct agent_id) gone = { 0 };
	const struct agent_stream *stream;
	struct definition *definition;
	struct agent_id id;

	for (size_t at = 0; (stream = table_next(&reader->streams, &at, &id));) {
		bool is_mute = stream->has_stopped && !follower->is_ending;

		if (is_mute)
			follower_doubt(follower, (struct span_key){ id.source, id.pid },
				       stream->inner_tid, UINT64_MAX);
		if (is_mute || !lives_find(&follower->lives, id.pid, stream->inner_tid))
			vec_push(&gone, id);
	}
	vec_for_each(each, &gone)
		table_remove(&reader->streams, each);
	gone.count = 0;
	for (size_t at = 0; (definition = table_next(&reader->definitions, &at, &id));) {
		if (lives_end(&follower->lives, id.pid, 0, 0))
			continue;
		free(definition->bytes);
		vec_push(&gone, id);
	}
	vec_for_each(each, &gone)
		table_remove(&reader->definitions, each);
	vec_free(&gone);
}
