/*
 * Most spans begin and end in one piece. The marks that are left over are kept until all pieces
 * have been seen, since those come in any order and some may be missing.
 */
#include "importers/spans/decoder.h"

#include <sys/param.h>

#include "base/table.h"
#include "capture/fields.h"
#include "importers/cuts.h"
#include "importers/spans/marks.h"
#include "timeline/vocabulary.h"

/* A name, a stream, or with the number 0 the recording itself. */
struct id {
	uint64_t recording;
	uint32_t pid, number;
};

struct definition {
	name_id category, name;
	char *bytes;
	field_list args; /* point into `bytes` */
};

struct piece_seen {
	uint64_t sequence, last_tick;
	uint64_t gap; /* the last tick before the next loss, from this piece on */
};

struct stream {
	VEC(struct piece_seen) pieces;
	bool settled;
};

struct leftover {
	struct mark mark; /* it owns its arguments */
	struct id stream;
	uint32_t tid;
	uint64_t gap;
};

/* Cut to the window they may be equal, and then the order of adding says which is the outer. */
struct earlier_span {
	uint64_t tick;
	struct track track;
	struct event span;
	struct id name;
};

struct span_decoding {
	struct decoding *decoding;
	struct timeline *timeline;
	struct table definitions, streams, stops;
	VEC(struct leftover) leftovers;
	mark_list marks, open;
	field_list args;
	bool keeps_earlier;
	VEC(struct earlier_span) earlier;
};

static void *create(struct decoding *decoding)
{
	struct span_decoding *self = xcalloc(1, sizeof(*self));

	*self = (struct span_decoding){ decoding, decoding_timeline(decoding),
					TABLE_OF(struct id, struct definition),
					TABLE_OF(struct id, struct stream),
					TABLE_OF(struct id, uint64_t) };
	return self;
}

static void *create_with_earlier(struct decoding *decoding)
{
	struct span_decoding *self = create(decoding);

	self->keeps_earlier = true;
	return self;
}

static char *copy_of(const char *bytes, size_t size)
{
	return size ? memcpy(xcalloc(1, size), bytes, size) : NULL;
}

static bool define(struct span_decoding *self, uint32_t pid, const struct spans_definition *head,
		   size_t size)
{
	if (size < sizeof(*head))
		return false;

	const char *category = (const char *)(head + 1), *end = (const char *)head + size;
	const char *name = memchr(category, '\0', end - category);
	struct id id = { head->recording, pid, head->number };

	if (!name || head->name_length > end - ++name)
		return false;
	if (table_get(&self->definitions, &id))
		return true;

	struct definition *definition = table_put(&self->definitions, &id);
	size_t args_size = end - name - head->name_length;

	definition->category = timeline_intern(self->timeline, category);
	definition->name = timeline_intern_bytes(self->timeline, name, head->name_length);
	definition->bytes = copy_of(end - args_size, args_size);
	return !args_size || fields_unpack(definition->bytes, args_size, &definition->args);
}

static void survey(void *context, const struct record_header *record, size_t size)
{
	struct span_decoding *self = context;
	const struct spans_piece *piece = spans_piece_in(record, size);
	const struct spans_stopped *stopped = (const void *)(record + 1);
	size_t body = size - sizeof(*record);

	if (piece) {
		struct stream *stream =
			table_put(&self->streams,
				  &(struct id){ piece->recording, record->tid, piece->stream });

		vec_push(&stream->pieces, (struct piece_seen){ piece->sequence, piece->last_tick });
	} else if (record->kind == SPANS_STOPPED && body >= sizeof(*stopped)) {
		*(uint64_t *)table_put(&self->stops, &(struct id){ stopped->recording,
								   record->tid }) = stopped->tick;
	} else if (record->kind == SPANS_NAME) {
		if (!define(self, record->tid, (const void *)(record + 1), body))
			decoding_malformed(self->decoding);
	} else if (record->kind == SPANS_PIECE || record->kind == SPANS_STOPPED) {
		decoding_malformed(self->decoding);
	}
}

static int compare_pieces(const void *a, const void *b)
{
	return COMPARE(((const struct piece_seen *)a)->sequence,
		       ((const struct piece_seen *)b)->sequence);
}

/* The last tick that is known of the thread before a piece is missing, or UINT64_MAX. */
static uint64_t gap_after(struct stream *stream, uint32_t sequence)
{
	struct piece_seen *pieces = stream->pieces.items, wanted = { sequence };
	size_t count = stream->pieces.count;

	if (!stream->settled) {
		stream->settled = true;
		vec_sort(&stream->pieces, compare_pieces);
		pieces[count - 1].gap = UINT64_MAX;
		for (size_t i = count - 1; i--;)
			pieces[i].gap = pieces[i + 1].sequence > pieces[i].sequence + 1
						? pieces[i].last_tick
						: pieces[i + 1].gap;
	}

	const struct piece_seen *piece =
		bsearch(&wanted, pieces, count, sizeof(wanted), compare_pieces);

	return piece ? piece->gap : UINT64_MAX;
}

static uint64_t time_of(struct span_decoding *self, uint64_t tick)
{
	return tick & TICK_IS_TIME ? tick - TICK_IS_TIME
				   : decoding_time_of_ticks(self->decoding, tick);
}

static uint32_t thread_of(struct span_decoding *self, const struct leftover *begin)
{
	uint64_t inner_tid;

	if (!mark_was_found_open(&begin->mark, &inner_tid))
		return begin->tid;
	return decoding_find_thread(self->decoding, begin->stream.pid, inner_tid);
}

static void add_span(struct span_decoding *self, const struct leftover *begin, uint64_t end,
		     bool unfinished)
{
	const struct timeline_info *info = timeline_info(self->timeline);
	const struct mark *mark = &begin->mark;
	struct id name = { begin->stream.recording, begin->stream.pid, mark->name };
	const struct definition *definition = table_get(&self->definitions, &name);
	uint64_t start = time_of(self, mark->tick);
	bool earlier = start < info->start || mark_was_found_open(mark, &(uint64_t){ 0 });
	struct track track = { TRACK_THREAD, name.pid, thread_of(self, begin) };

	if (start > info->end || (earlier && (!self->keeps_earlier || end <= info->start)) ||
	    (start < info->start && decoding_is_given_earlier(self->decoding)))
		return;
	start = MAX(start, info->start);
	if (!definition || !track.tid) {
		decoding_lost(self->decoding, start, 1);
		return;
	}

	struct event span = { EVENT_SPAN,           unfinished, definition->name,
			      definition->category, start,      MAX(end, start) - start };

	if (earlier) {
		vec_push(&self->earlier, (struct earlier_span){ mark->tick, track, span, name });
		return;
	}
	self->args.count = 0;
	vec_for_each(arg, &definition->args)
		vec_push(&self->args, *arg);
	if (mark->args_size && !fields_unpack(mark->args, mark->args_size, &self->args))
		decoding_malformed(self->decoding);
	decoding_add_with(self->decoding, timeline_track(self->timeline, track), &span,
			  (struct fields){ self->args.items, self->args.count });
}

static void keep(struct span_decoding *self, struct leftover place, struct mark mark)
{
	place.mark = mark;
	place.mark.args = copy_of(mark.args, mark.args_size);
	vec_push(&self->leftovers, place);
}

static void decode(void *context, const struct record_header *record, size_t size)
{
	struct span_decoding *self = context;
	const struct spans_piece *piece = spans_piece_in(record, size);

	if (!piece)
		return;

	struct leftover place = {
		.stream = { piece->recording, record->tid, piece->stream },
		.tid = decoding_find_thread(self->decoding, record->tid, piece->inner_tid),
	};
	struct stream *stream = table_get(&self->streams, &place.stream);

	if (!stream || marks_parse(piece, &self->marks)) {
		decoding_malformed(self->decoding);
		return;
	}
	place.gap = gap_after(stream, piece->sequence);
	self->open.count = 0;
	vec_for_each(mark, &self->marks) {
		if (mark->is_whole) {
			place.mark = *mark;
			add_span(self, &place, time_of(self, mark->tick + mark->length), false);
		} else if (mark->name) {
			vec_push(&self->open, *mark);
		} else if (marks_take_open(&self->open, mark->key, &place.mark)) {
			add_span(self, &place, time_of(self, mark->tick), false);
		} else {
			keep(self, place, *mark);
		}
	}
	vec_for_each(mark, &self->open)
		keep(self, place, *mark);
}

/* 0 if one may be the other's end. */
static int compare_keys(const struct leftover *a, const struct leftover *b)
{
	return COMPARE(a->stream.pid, b->stream.pid)
		       ?: COMPARE(a->stream.recording, b->stream.recording)
		       ?: COMPARE(a->mark.key, b->mark.key)
		       ?: (a->mark.key ? 0 : COMPARE(a->stream.number, b->stream.number));
}

static int compare_leftovers(const void *left, const void *right)
{
	const struct leftover *a = left, *b = right;

	return compare_keys(a, b) ?: COMPARE(a->mark.tick, b->mark.tick);
}

static void add_unfinished(struct span_decoding *self, const struct leftover *begin)
{
	struct id recording = { begin->stream.recording, begin->stream.pid };
	const uint64_t *stop = table_get(&self->stops, &recording);
	uint64_t last = MIN(begin->gap, stop ? *stop : UINT64_MAX);
	uint64_t end = decoding_thread_end(self->decoding, thread_of(self, begin),
					   time_of(self, begin->mark.tick));

	add_span(self, begin, last == UINT64_MAX ? end : MIN(end, time_of(self, last)), true);
}

static void pair_leftovers(struct span_decoding *self)
{
	VEC(const struct leftover *) open = { 0 };

	vec_sort(&self->leftovers, compare_leftovers);
	vec_for_each(next, &self->leftovers) {
		/* After a gap, an end may be that of a span whose beginning was lost. */
		while (open.count && (compare_keys(open.items[open.count - 1], next) ||
				      open.items[open.count - 1]->gap < next->mark.tick))
			add_unfinished(self, open.items[--open.count]);
		if (next->mark.name)
			vec_push(&open, next);
		else if (open.count)
			add_span(self, open.items[--open.count], time_of(self, next->mark.tick),
				 false);
	}
	while (open.count)
		add_unfinished(self, open.items[--open.count]);
	vec_free(&open);
}

static int compare_latest_first(const void *a, const void *b)
{
	return COMPARE(((const struct earlier_span *)b)->tick,
		       ((const struct earlier_span *)a)->tick);
}

static void add_earlier_spans(struct span_decoding *self)
{
	vec_sort(&self->earlier, compare_latest_first);
	vec_for_each(earlier, &self->earlier) {
		const struct definition *definition = table_get(&self->definitions, &earlier->name);

		self->args.count = 0;
		vec_for_each(arg, &definition->args)
			vec_push(&self->args, *arg);
		vec_push(&self->args, field_bool(KEY_BEGAN_EARLIER, true));
		decoding_add_with(self->decoding, timeline_track(self->timeline, earlier->track),
				  &earlier->span,
				  (struct fields){ self->args.items, self->args.count });
	}
	vec_free(&self->earlier);
}

static void finish(void *context)
{
	struct span_decoding *self = context;
	struct definition *definition;
	struct stream *stream;

	pair_leftovers(self);
	add_earlier_spans(self);
	vec_for_each(leftover, &self->leftovers)
		free((void *)leftover->mark.args);
	for (size_t at = 0; (definition = table_next(&self->definitions, &at, NULL));) {
		free(definition->bytes);
		vec_free(&definition->args);
	}
	for (size_t at = 0; (stream = table_next(&self->streams, &at, NULL));)
		vec_free(&stream->pieces);
	table_free(&self->definitions);
	table_free(&self->streams);
	table_free(&self->stops);
	vec_free(&self->leftovers);
	vec_free(&self->marks);
	vec_free(&self->open);
	vec_free(&self->args);
	free(self);
}

const struct decoder spans_decoder = { create, survey, decode, finish };
const struct decoder spans_decoder_with_earlier = { create_with_earlier, survey, decode, finish };
