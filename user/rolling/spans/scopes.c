/* Reads the batches of <ebprof/trace.h> for the follower. A batch may come many times. */
#include <sys/param.h>

#include "rolling/spans/state.h"
#include "sources/scopes/batch.h"
#include "sources/scopes/streams.h"
#include "timeline/vocabulary.h"

/* An END is looked for among this many of its batch's open BEGINs. */
#define NEAREST 64

struct stream_id {
	uint64_t pid, buffer, first_tick;
};

struct batch_id {
	struct stream_id stream;
	uint64_t sequence;
};

struct batch_progress {
	uint32_t bytes, events;
	uint64_t checkpoints; /* when it was last heard of */
};

struct stream_progress {
	uint32_t inner_tid;
	uint64_t checkpoints;
	/* By the batches' own counts. What lies between, and was not read, was lost. */
	uint64_t first_event, last_event, accounted;
	uint64_t sequence, base_tick; /* of the furthest batch */
	VEC(uint64_t) open_ticks;
};

struct waiting_begin {
	uint64_t tick;
	const uint8_t *record;
};

struct scope_reader {
	struct table streams, batches;
	struct batch_parser parser, second;
	VEC(struct waiting_begin) begins;
	byte_list args;
};

struct scope_reader *scope_reader_new(void)
{
	struct scope_reader *reader = xcalloc(1, sizeof(*reader));

	reader->streams = TABLE_OF(struct stream_id, struct stream_progress);
	reader->batches = TABLE_OF(struct batch_id, struct batch_progress);
	return reader;
}

void scope_reader_free(struct scope_reader *reader)
{
	struct stream_progress *stream;

	for (size_t at = 0; (stream = table_next(&reader->streams, &at, NULL));)
		vec_free(&stream->open_ticks);
	table_free(&reader->streams);
	table_free(&reader->batches);
	batch_free(&reader->parser);
	batch_free(&reader->second);
	vec_free(&reader->begins);
	vec_free(&reader->args);
	free(reader);
}

static struct span_text text_at(const struct batch_parser *parser, name_id place)
{
	struct span_text text;

	text.bytes = batch_text(parser, place, &text.length);
	return text;
}

static struct span_title title_of(const struct batch_parser *parser, struct batch_name name)
{
	return (struct span_title){ text_at(parser, name.category), text_at(parser, name.name) };
}

static struct span_key key_at(const struct scopes_piece *piece, uint64_t buffer, uint64_t tick)
{
	return (struct span_key){ SOURCE_ID_SCOPES, piece->pid, buffer, tick };
}

static struct span_start start_of(const struct scopes_piece *piece, struct span_title title,
				  uint64_t tick)
{
	return (struct span_start){ title, tick, .inner_tid = piece->inner_tid,
				    .carry = CARRY_FIELDS };
}

static void pack_arg(byte_list *packed, const struct batch_parser *parser, const struct arg *arg)
{
	static const enum field_type types[] = { [ARG_INT] = FIELD_INT,
						 [ARG_UINT] = FIELD_UINT,
						 [ARG_DOUBLE] = FIELD_DOUBLE,
						 [ARG_BOOL] = FIELD_BOOL };
	struct span_text name = text_at(parser, arg->key);
	char *key = xstrndup(name.bytes, name.length);
	char *text = arg->type == ARG_TEXT ? xstrndup(arg->text.bytes, arg->text.length) : NULL;

	fields_pack(packed, FIELDS(text ? field_text(key, text)
					: (struct field){ key, types[arg->type], .u = arg->u }));
	free(text);
	free(key);
}

/* Few get this far, so their arguments are parsed again. */
static void pass_on_begin(struct follower *follower, const struct scopes_piece *piece,
			  struct waiting_begin begin)
{
	struct scope_reader *reader = follower->scopes;
	struct batch_parser *parser = &reader->second;
	struct batch_record record;

	batch_start(parser, piece->data, (uint32_t)piece->batch.fill, 0);
	parser->at = begin.record;
	if (!batch_next(parser, &record))
		return;

	struct span_start start = start_of(piece, title_of(parser, record.name), begin.tick);

	reader->args.count = 0;
	for (uint32_t i = 0; i < record.arg_count; i++)
		pack_arg(&reader->args, parser, &parser->args[i]);
	start.extra = (struct span_text){ (const char *)reader->args.items, reader->args.count };
	start.is_async = record.tag == EBPROF_TAG_BEGIN_ASYNC;
	follower->has_marked_steps |=
		start.title.category.length == strlen(CAT_STEP) &&
		memcmp(start.title.category.bytes, CAT_STEP, strlen(CAT_STEP)) == 0;
	follower_begin(follower, key_at(piece, piece->buffer, begin.tick), &start);
}

static void read_end(struct follower *follower, const struct scopes_piece *piece,
		     const struct batch_record *record)
{
	__auto_type begins = &follower->scopes->begins;
	size_t nearest = record->origin == piece->buffer ? MIN(begins->count, NEAREST) : 0;

	for (size_t i = begins->count; i-- > begins->count - nearest;) {
		struct waiting_begin begin = begins->items[i];

		if (begin.tick != record->origin_tick)
			continue;
		begins->items[i] = begins->items[--begins->count];
		if (record->tick - begin.tick < follower->shortest_ticks)
			return;
		pass_on_begin(follower, piece, begin);
		break;
	}
	follower_end(follower, key_at(piece, record->origin, record->origin_tick), record->tick);
}

static void read_scope(struct follower *follower, const struct scopes_piece *piece,
		       const struct batch_record *record)
{
	uint64_t tick = record->tick - MIN(record->duration, record->tick);
	uint64_t buffer = record->tag == EBPROF_TAG_SCOPE ? piece->buffer : record->origin;
	struct span_start start =
		start_of(piece, title_of(&follower->scopes->parser, record->name), tick);

	follower_whole(follower, key_at(piece, buffer, tick), &start, record->tick);
}

static void tell_name(struct follower *follower, struct batch_name name)
{
	struct span_title title = title_of(&follower->scopes->parser, name);

	follower_name(follower, &title);
}

/* The first `done` bytes are read only for their names. */
static void read_batch(struct follower *follower, const struct scopes_piece *piece, size_t done)
{
	struct scope_reader *reader = follower->scopes;
	struct batch_parser *parser = &reader->parser;
	struct batch_record record;

	batch_start(parser, piece->data, (uint32_t)piece->batch.fill, piece->batch.base_tick);
	for (const uint8_t *at = parser->at; batch_next(parser, &record); at = parser->at) {
		if (parser->at <= piece->data + done)
			continue;
		if (record.tag == EBPROF_TAG_SCOPE || record.tag == EBPROF_TAG_MOVED_SCOPE) {
			if (record.duration >= follower->shortest_ticks)
				read_scope(follower, piece, &record);
		} else if (record.tag == EBPROF_TAG_BEGIN || record.tag == EBPROF_TAG_BEGIN_ASYNC) {
			vec_push(&reader->begins, (struct waiting_begin){ record.tick, at });
			if (follower_wants_names(follower))
				tell_name(follower, record.name);
		} else if (record.tag == EBPROF_TAG_END) {
			read_end(follower, piece, &record);
		}
	}
	vec_for_each(begin, &reader->begins)
		pass_on_begin(follower, piece, *begin);
	reader->begins.count = 0;
	for (size_t i = 0; i < parser->names.count && follower_wants_names(follower); i++)
		tell_name(follower, parser->names.items[i]);
}

static void read_open_scopes(struct follower *follower, struct stream_progress *stream,
			     const struct scopes_piece *piece)
{
	const struct batch_parser *parser = &follower->scopes->parser;
	const struct span_title unnamed = { text_of(CAT_SCOPE), text_of("(unnamed scope)") };

	stream->open_ticks.count = 0;
	for (uint32_t i = 0; i < piece->open_count; i++) {
		const struct ebprof_open_scope *open = &piece_open_scopes(piece)[i];
		const struct batch_name *name = batch_name(parser, open->name);
		struct span_start start =
			start_of(piece, name ? title_of(parser, *name) : unnamed, open->start_tick);

		if (!open->start_tick)
			continue;
		vec_push(&stream->open_ticks, open->start_tick);
		follower_sight(follower, key_at(piece, piece->buffer, open->start_tick), &start,
			       piece->header.time);
	}
}

static struct stream_progress *advance(struct follower *follower, struct stream_id id,
				       const struct scopes_piece *piece)
{
	const struct ebprof_batch_header *batch = &piece->batch;
	struct stream_progress *stream = table_put(&follower->scopes->streams, &id);

	if (!stream->checkpoints || batch->events_before < stream->first_event)
		stream->first_event = batch->events_before;
	stream->last_event = MAX(stream->last_event, batch->events_before + (batch->fill >> 32));
	stream->sequence = MAX(stream->sequence, batch->sequence);
	stream->base_tick = MAX(stream->base_tick, batch->base_tick);
	stream->inner_tid = piece->inner_tid;
	stream->checkpoints = follower->checkpoints + 1;
	return stream;
}

void scope_reader_take(struct follower *follower, const struct record_header *record, size_t size)
{
	const struct scopes_piece *piece = (const void *)record;

	if (!record_is_piece(record) || !piece_is_whole(piece, size))
		return;

	struct batch_id id = { { piece->pid, piece->buffer, piece->batch.stream },
			       piece->batch.sequence };
	struct stream_progress *stream = advance(follower, id.stream, piece);
	bool is_swept = !record->tid;

	if (record->kind == SCOPES_TALLY) {
		for (size_t i = 0; is_swept && i < stream->open_ticks.count; i++)
			follower_sight(follower,
				       key_at(piece, piece->buffer, stream->open_ticks.items[i]),
				       NULL, record->time);
		return;
	}

	struct batch_progress *batch = table_put(&follower->scopes->batches, &id);
	uint32_t events = MAX(batch->events, piece->batch.fill >> 32);

	read_batch(follower, piece, batch->bytes);
	stream->accounted += events - batch->events;
	*batch = (struct batch_progress){ MAX(batch->bytes, (uint32_t)piece->batch.fill), events,
					  follower->checkpoints };
	if (is_swept && record->kind == SCOPES_PIECE)
		read_open_scopes(follower, stream, piece);
}

void scope_reader_checkpoint(struct follower *follower)
{
	struct scope_reader *reader = follower->scopes;
	VEC(struct batch_id) stale = { 0 };
	struct stream_progress *stream;
	const struct batch_progress *batch;
	struct batch_id id = { 0 };

	for (size_t at = 0; (stream = table_next(&reader->streams, &at, &id.stream));) {
		uint64_t events = stream->last_event - stream->first_event;

		if (events > stream->accounted)
			follower_doubt(
				follower, (struct span_key){ SOURCE_ID_SCOPES, id.stream.pid },
				stream->inner_tid, follower_time(follower, stream->base_tick));
		stream->accounted = MAX(stream->accounted, events);
		if (stream->checkpoints + LINGER < follower->checkpoints) {
			vec_free(&stream->open_ticks);
			vec_push(&stale, id);
		}
	}
	vec_for_each(each, &stale)
		table_remove(&reader->streams, &each->stream);
	stale.count = 0;
	for (size_t at = 0; (batch = table_next(&reader->batches, &at, &id));) {
		stream = table_get(&reader->streams, &id.stream);
		if (!stream || (id.sequence < stream->sequence &&
				batch->checkpoints + 1 < follower->checkpoints))
			vec_push(&stale, id);
	}
	vec_for_each(each, &stale)
		table_remove(&reader->batches, each);
	vec_free(&stale);
}
