#include "sources/scopes/decoder.h"

#include <string.h>
#include <sys/param.h>

#include "sources/scopes/batch.h"
#include "sources/scopes/pairs.h"
#include "sources/scopes/roots.h"
#include "timeline/vocabulary.h"

#define FILTER_BITS 65536

/* A scope that was open in its stream's furthest piece. Another piece may show that it ended. */
struct open_scope {
	bool described, ended;
	track_id track;
	struct event event;
};

struct scope_decoder {
	struct decoding *decoding;
	struct timeline *timeline;
	struct batch_parser parser;
	struct streams streams;
	struct pairs pairs;
	struct roots roots;
	bool settled;
	uint64_t pieces_seen;
	struct table open;               /* a struct pair_key to a struct open_scope */
	uint8_t filter[FILTER_BITS / 8]; /* of their ticks, to spare most scopes the look-up */
};

static void *create(struct decoding *decoding)
{
	struct scope_decoder *decoder = xcalloc(1, sizeof(*decoder));

	decoder->decoding = decoding;
	decoder->timeline = decoder->parser.timeline = decoding_timeline(decoding);
	decoder->open = TABLE_OF(struct pair_key, struct open_scope);
	streams_init(&decoder->streams);
	pairs_init(&decoder->pairs, decoding);
	roots_init(&decoder->roots, decoding);
	return decoder;
}

static void survey(void *self, const struct record_header *record, size_t size)
{
	struct scope_decoder *decoder = self;

	if (record_is_piece(record) && piece_is_whole((const void *)record, size))
		streams_survey(&decoder->streams, (const void *)record);
}

static uint32_t filter_bit(uint64_t tick)
{
	return (uint32_t)(tick * 0x9e3779b97f4a7c15ULL >> 32) % FILTER_BITS;
}

static void settle(struct scope_decoder *decoder)
{
	const struct stream *stream;

	decoder->settled = true;
	streams_settle(&decoder->streams, decoder->decoding);
	for (size_t at = 0; (stream = table_next(&decoder->streams.table, &at, NULL));) {
		vec_for_each(tick, &stream->open_ticks) {
			table_put(&decoder->open,
				  &(struct pair_key){ stream->pid, stream->buffer, *tick });
			decoder->filter[filter_bit(*tick) / 8] |= 1 << filter_bit(*tick) % 8;
		}
	}
}

static uint64_t time_of(struct scope_decoder *decoder, uint64_t tick)
{
	return decoding_time_of_ticks(decoder->decoding, tick);
}

static void add_scope(struct scope_decoder *decoder, const struct stream *stream, track_id track,
		      const struct batch_record *record)
{
	uint64_t tick = record->tick - MIN(record->duration, record->tick);
	struct event event = { EVENT_SPAN, .name = record->name.name,
			       .category = record->name.category, .start = time_of(decoder, tick) };

	event.duration = MAX(time_of(decoder, record->tick), event.start) - event.start;
	decoding_add(decoder->decoding, track, &event);
	if (!(decoder->filter[filter_bit(tick) / 8] >> filter_bit(tick) % 8 & 1))
		return;

	uint64_t buffer = record->tag == EBPROF_TAG_SCOPE ? stream->buffer : record->origin;
	struct open_scope *open =
		table_get(&decoder->open, &(struct pair_key){ stream->pid, buffer, tick });

	if (open)
		open->ended = true;
}

static bool has_args(const struct event *event, uint32_t count, enum arg_type type)
{
	for (uint32_t i = 0; i < event->arg_count; i++)
		if (event->args[i].type != type)
			return false;
	return event->arg_count == count;
}

static void add_kernel(struct scope_decoder *decoder, uint32_t pid, struct event event)
{
	struct track track = { TRACK_DEVICE, pid, .index = (uint32_t)event.args[0].u,
			       .stream = (uint32_t)event.args[1].u };

	event.duration = MIN(event.args[2].u, event.start);
	event.start -= event.duration;
	event.category = timeline_intern(decoder->timeline, CAT_KERNEL);
	event.arg_count = 0;
	decoding_add(decoder->decoding, timeline_track(decoder->timeline, track), &event);
}

static void add_counter(struct scope_decoder *decoder, uint32_t pid, struct event event)
{
	struct track track = { TRACK_COUNTER, pid, .name = event.name };

	event.kind = EVENT_COUNTER;
	event.category = timeline_intern(decoder->timeline, CAT_SCOPE);
	event.value = event.args[0].d;
	event.arg_count = 0;
	decoding_add(decoder->decoding, timeline_track(decoder->timeline, track), &event);
}

/* A dead thread's buffer is still swept, but nothing in it is open any more. */
static uint64_t open_until(struct scope_decoder *decoder, const struct stream *stream, uint32_t tid,
			   uint64_t start)
{
	uint64_t end = decoding_thread_end(decoder->decoding, tid, start);

	return MAX(start, MIN(end, stream->last_seen));
}

static void add_event(struct scope_decoder *decoder, const struct stream *stream, track_id track,
		      const struct batch_record *record)
{
	struct pair_key key = { stream->pid, stream->buffer, record->tick };
	const struct arg *args = decoder->parser.args;
	struct event event = { EVENT_SPAN,
			       .name = record->name.name,
			       .category = record->name.category,
			       .start = time_of(decoder, record->tick),
			       .args = args,
			       .arg_count = record->arg_count };

	if (record->tag == EBPROF_TAG_BEGIN) {
		pairs_begin(&decoder->pairs, key, track, &event,
			    open_until(decoder, stream, stream->tid, event.start));
	} else if (record->tag == EBPROF_TAG_BEGIN_ASYNC) {
		track = timeline_track(decoder->timeline,
				       (struct track){ TRACK_ASYNC, stream->pid });
		pairs_begin(&decoder->pairs, key, track, &event,
			    timeline_info(decoder->timeline)->truncated
				    ? stream->last_seen
				    : decoding_process_end(decoder->decoding, stream->pid,
							   event.start));
	} else if (record->tag == EBPROF_TAG_INSTANT) {
		event.kind = EVENT_INSTANT;
		decoding_add(decoder->decoding, track, &event);
	} else if (record->tag == EBPROF_TAG_KERNEL && has_args(&event, 3, ARG_UINT)) {
		add_kernel(decoder, stream->pid, event);
	} else if (record->tag == EBPROF_TAG_COUNTER && has_args(&event, 1, ARG_DOUBLE)) {
		add_counter(decoder, stream->pid, event);
	} else if (record->tag == EBPROF_TAG_METADATA && has_args(&event, 1, ARG_TEXT)) {
		roots_set_metadata(&decoder->roots, stream->pid, event.start, args->key,
				   timeline_intern_bytes(decoder->timeline, args->text.bytes,
							 args->text.length));
	} else {
		decoding_malformed(decoder->decoding);
	}
}

static void describe_open_scopes(struct scope_decoder *decoder, const struct stream *stream,
				 track_id track, const struct scopes_piece *piece)
{
	const struct batch_name unnamed = { timeline_intern(decoder->timeline, CAT_SCOPE),
					    timeline_intern(decoder->timeline, "(unnamed scope)") };

	if (stream->open_ticks.count == EBPROF_OPEN_SCOPES)
		decoding_partial(decoder->decoding, "a thread ended with 64 or more scopes open, "
						    "and any beyond those are not counted");
	for (uint32_t i = 0; i < piece->open_count; i++) {
		const struct ebprof_open_scope *entry = &piece_open_scopes(piece)[i];

		if (!entry->start_tick)
			continue;

		const struct batch_name *name =
			batch_name(&decoder->parser, entry->name) ?: &unnamed;
		struct open_scope *open =
			table_put(&decoder->open, &(struct pair_key){ stream->pid, stream->buffer,
								      entry->start_tick });
		uint64_t start = time_of(decoder, entry->start_tick);

		open->described = true;
		open->track = track;
		open->event = (struct event){
			EVENT_SPAN, true,
			name->name, name->category,
			start,      open_until(decoder, stream, stream->tid, start) - start
		};
	}
}

static void decode_piece(struct scope_decoder *decoder, const struct scopes_piece *piece)
{
	const struct stream *stream = streams_find(&decoder->streams, piece);
	uint64_t number = decoder->pieces_seen++;
	struct batch_record record;

	if (!stream || number >= decoder->streams.chosen.count ||
	    !decoder->streams.chosen.items[number] || piece->header.kind == SCOPES_TALLY)
		return;

	track_id track = timeline_track(decoder->timeline,
					(struct track){ TRACK_THREAD, stream->pid, stream->tid });

	batch_start(&decoder->parser, piece->data, (uint32_t)piece->batch.fill,
		    piece->batch.base_tick);
	while (batch_next(&decoder->parser, &record)) {
		if (record.tag == EBPROF_TAG_SCOPE || record.tag == EBPROF_TAG_MOVED_SCOPE)
			add_scope(decoder, stream, track, &record);
		else if (record.tag == EBPROF_TAG_END)
			pairs_end(
				&decoder->pairs,
				(struct pair_key){ stream->pid, record.origin, record.origin_tick },
				time_of(decoder, record.tick));
		else
			add_event(decoder, stream, track, &record);
	}
	if (decoder->parser.malformed)
		decoding_malformed(decoder->decoding);
	else if (number == stream->furthest.number && !stream->ends_in_loss)
		describe_open_scopes(decoder, stream, track, piece);
}

static void decode_metadata(struct scope_decoder *decoder,
			    const struct scopes_metadata_record *record)
{
	name_id key = timeline_intern_bytes(decoder->timeline, record->key,
					    strnlen(record->key, sizeof(record->key)));
	name_id value = timeline_intern_bytes(decoder->timeline, record->value,
					      strnlen(record->value, sizeof(record->value)));

	roots_set_metadata(&decoder->roots, record->pid, record->header.time, key, value);
}

static void decode(void *self, const struct record_header *record, size_t size)
{
	struct scope_decoder *decoder = self;
	bool about_root = record->kind >= SCOPES_ROOT_LOADED && record->kind <= SCOPES_DROPPED;

	if (!decoder->settled)
		settle(decoder);
	if (record_is_piece(record) && piece_is_whole((const void *)record, size))
		decode_piece(decoder, (const void *)record);
	else if (about_root && size >= sizeof(struct scopes_root_record))
		roots_decode(&decoder->roots, (const void *)record);
	else if (record->kind == SCOPES_METADATA && size >= sizeof(struct scopes_metadata_record))
		decode_metadata(decoder, (const void *)record);
	else if (record->kind <= SCOPES_METADATA)
		decoding_malformed(decoder->decoding);
}

static void finish(void *self)
{
	struct scope_decoder *decoder = self;
	const struct open_scope *open;

	for (size_t at = 0; (open = table_next(&decoder->open, &at, NULL));)
		if (open->described && !open->ended)
			decoding_add(decoder->decoding, open->track, &open->event);
	pairs_finish(&decoder->pairs, &decoder->streams);
	roots_finish(&decoder->roots);
	table_free(&decoder->open);
	streams_free(&decoder->streams);
	batch_free(&decoder->parser);
	free(decoder);
}

const struct decoder scopes_decoder = { create, survey, decode, finish };
