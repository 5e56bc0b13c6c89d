#include "timeline/store.h"

#include <string.h>
#include <sys/param.h>

#define BATCH_EVENTS (1 << 18)
/* Limits on `packed` and on the spill's tail, in bytes for each event that a batch may hold. */
#define PACKED_BYTES 16
#define TAIL_BYTES 4

void store_init(struct store *store, int spill_folder)
{
	*store = (struct store){ .batch_limit = BATCH_EVENTS };
	spill_init(&store->spill, spill_folder);
}

static void split_by_track(struct store *store)
{
	const struct sort_key *batch = store->batch.items;
	size_t count = store->batch.count;
	uint32_t slot = 0;

	vec_for_each(id, &store->batched_tracks) {
		store->tracks.items[*id].slot = slot;
		slot += store->tracks.items[*id].batched;
	}
	vec_reserve(&store->split, count);
	for (size_t i = 0; i < count; i++) {
		size_t end = i + 1 < count ? batch[i + 1].arrival : store->packed.count;
		struct stored_track *track = &store->tracks.items[batch[i].payload];
		struct sort_key *key = &store->split.items[track->slot++];

		*key = batch[i];
		key->payload = (uint32_t)(end - key->arrival);
	}
}

static void write_run(struct store *store, struct stored_track *track, const struct sort_key *keys)
{
	byte_list *tail = &store->spill.tail;
	uint64_t previous_start = keys[0].start;

	vec_reserve(tail, sizeof(struct run));
	memcpy(tail->items + tail->count, &track->last_run, sizeof(struct run));
	tail->count += sizeof(struct run);
	track->last_run = (struct run){ spill_size(&store->spill), 0, previous_start };

	for (const struct sort_key *key = keys; key < keys + track->batched; key++) {
		if (tail->count >= store->batch_limit * TAIL_BYTES)
			spill_flush(&store->spill);
		vec_reserve(tail, RECORD_HEAD_SIZE + key->payload);

		uint8_t *out = tail->items + tail->count;

		out = varint_put(out, key->start - previous_start);
		out = varint_put(out, key->extent);
		out = varint_put(out, key->payload);
		out = mempcpy(out, store->packed.items + key->arrival, key->payload);
		tail->count = out - tail->items;
		previous_start = key->start;
	}
	track->last_run.size = spill_size(&store->spill) - track->last_run.offset;
}

void store_flush(struct store *store)
{
	split_by_track(store);
	vec_for_each(id, &store->batched_tracks) {
		struct stored_track *track = &store->tracks.items[*id];
		struct sort_key *keys = store->split.items + track->slot - track->batched;

		keys_sort(keys, track->batched, store->batch.items);
		write_run(store, track, keys);
		track->events += track->batched;
		track->batched = 0;
	}
	store->batched_tracks.count = store->batch.count = store->packed.count = 0;
}

static inline void begin_record(struct store *store, track_id track, uint64_t start,
				uint64_t extent)
{
	if (!store->tracks.items[track].batched++)
		vec_push(&store->batched_tracks, track);
	vec_push(&store->batch, (struct sort_key){ .start = start,
						   .extent = extent,
						   .arrival = (uint32_t)store->packed.count,
						   .payload = track });
}

static inline void end_record(struct store *store)
{
	if (store->batch.count >= store->batch_limit ||
	    store->packed.count >= store->batch_limit * PACKED_BYTES)
		store_flush(store);
}

void store_add(struct store *store, track_id track, const struct event *event)
{
	/* Neither the end nor the extent may wrap. */
	uint64_t start = MIN(event->start, UINT64_MAX - 1);
	uint64_t duration = MIN(event->duration, UINT64_MAX - 1 - start);

	begin_record(store, track, start, event->kind == EVENT_SPAN ? duration + 1 : 0);
	event_pack(event, &store->packed);
	end_record(store);
}

void store_add_bytes(struct store *store, track_id track, uint64_t key, const byte_list *bytes)
{
	begin_record(store, track, key, 0);
	vec_reserve(&store->packed, bytes->count);
	memcpy(store->packed.items + store->packed.count, bytes->items, bytes->count);
	store->packed.count += bytes->count;
	end_record(store);
}

static void free_batch(struct store *store)
{
	vec_free(&store->batched_tracks);
	vec_free(&store->batch);
	vec_free(&store->split);
	vec_free(&store->packed);
}

int store_seal(struct store *store, struct error *error)
{
	store_flush(store);
	free_batch(store);
	return spill_check(&store->spill, error);
}

void store_free(struct store *store)
{
	free_batch(store);
	vec_free(&store->tracks);
	spill_free(&store->spill);
}
