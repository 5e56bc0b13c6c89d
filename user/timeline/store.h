/*
 * Holds the events of all tracks. They gather in a batch of fixed size, and each track's part of
 * a full batch is sorted and appended to the spill as a run:
 *
 *   struct run      the track's previous run, so that no index grows in memory
 *   for each event  varints: start since the last event's, extent, size; then the packed event
 */
#pragma once

#include "base/varint.h"
#include "timeline/order.h"
#include "timeline/spill.h"

#define RECORD_HEAD_SIZE (3UL * VARINT_MAX_BYTES)

struct run {
	uint64_t offset, size; /* of its events; size 0 means that there is no run */
	uint64_t first_start;
};

struct stored_track {
	uint64_t events;
	struct run last_run;
	uint32_t batched; /* how many of its events are in the batch */
	uint32_t slot;    /* where the next of them goes while the batch is split by track */
};

struct store {
	size_t batch_limit;
	VEC(struct stored_track) tracks;
	VEC(track_id) batched_tracks;
	VEC(struct sort_key) batch; /* `arrival` is an offset in `packed`, `payload` the track */
	VEC(struct sort_key) split; /* by track; `payload` is the size in `packed` */
	byte_list packed;
	struct spill spill;
};

void store_init(struct store *store, int spill_folder);
void store_add(struct store *store, track_id track, const struct event *event);
/* Anything else that is to be sorted. Of two with one key, the earlier comes first. */
void store_add_bytes(struct store *store, track_id track, uint64_t key, const byte_list *bytes);
/* Makes what has been added readable. */
void store_flush(struct store *store);
/* Turns the last batch into runs, and frees what adding needed. More may still be added. */
int store_seal(struct store *store, struct error *error);
void store_free(struct store *store);
