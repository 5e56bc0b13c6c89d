/*
 * The pieces that arrived of each thread's stream of batches: which to decode, since a batch may
 * come several times, and how many events fell in the gaps between them.
 */
#pragma once

#include "base/table.h"
#include "bpf/scopes.h"
#include "importers/decoder.h"

struct piece_summary {
	uint64_t sequence, events_before, base_tick, time;
	uint64_t number; /* among all the pieces of the capture */
	uint32_t events, bytes;
	uint8_t kind;
};

struct stream {
	uint32_t pid, inner_tid;
	uint32_t tid; /* 0 for a buffer that a forked child inherited from a thread it does not have
		       */
	uint64_t buffer, first_tick;
	VEC(struct piece_summary) pieces;
	/* The furthest piece that has open scopes, and their starts. */
	struct piece_summary furthest;
	VEC(uint64_t) open_ticks;
	bool ends_in_loss;  /* so those may have ended among the lost, and be counted there */
	uint64_t last_seen; /* the time up to which the stream is known */
};

struct gap {
	uint32_t pid;
	uint64_t time;
};

struct streams {
	struct table table;
	VEC(bool) chosen; /* by piece number */
	VEC(struct gap) gaps;
};

static inline const struct ebprof_open_scope *piece_open_scopes(const struct scopes_piece *piece)
{
	return (const void *)(piece->data + piece->open_offset);
}

static inline bool record_is_piece(const struct record_header *record)
{
	return record->kind >= SCOPES_PIECE && record->kind <= SCOPES_TALLY;
}

static inline bool piece_is_whole(const struct scopes_piece *piece, size_t size)
{
	if (size < sizeof(*piece))
		return false;
	size -= sizeof(*piece);
	return piece->header.kind == SCOPES_TALLY ||
	       ((uint32_t)piece->batch.fill <= size && piece->open_count <= EBPROF_OPEN_SCOPES &&
		piece->open_offset % 8 == 0 &&
		piece->open_offset + piece->open_count * sizeof(struct ebprof_open_scope) <= size);
}

void streams_init(struct streams *streams);
/* The piece must hold the open scopes that it claims to. */
void streams_survey(struct streams *streams, const struct scopes_piece *piece);
/* After the survey: chooses the pieces, and reports the losses. */
void streams_settle(struct streams *streams, struct decoding *decoding);
const struct stream *streams_find(const struct streams *streams, const struct scopes_piece *piece);
/* When the process first lost events after `time`, or UINT64_MAX. */
uint64_t streams_next_gap(const struct streams *streams, uint32_t pid, uint64_t time);
void streams_free(struct streams *streams);
