#include "timeline/sorter.h"

#include <errno.h>

#include "timeline/internal.h"

void sorter_init(struct sorter *sorter, const struct timeline *timeline)
{
	*sorter = (struct sorter){ .queues = TABLE_OF(struct queue, track_id) };
	store_init(&sorter->store, timeline->store.spill.folder);
}

void sorter_free(struct sorter *sorter)
{
	store_free(&sorter->store);
	table_free(&sorter->queues);
	vec_free(&sorter->scratch);
}

int sorter_check(struct sorter *sorter, struct error *error)
{
	return store_seal(&sorter->store, error) ?: merge_report(sorter->failure, error);
}

static void put_numbers(byte_list *out, const uint64_t *numbers, size_t count)
{
	vec_reserve(out, count * VARINT_MAX_BYTES);
	for (size_t i = 0; i < count; i++)
		out->count = varint_put(out->items + out->count, numbers[i]) - out->items;
}

void sorter_put(struct sorter *sorter, struct queue queue, uint64_t key, const void *record,
		size_t size, const struct event *event)
{
	track_id *place = table_put(&sorter->queues, &queue);

	if (!*place) {
		vec_push(&sorter->store.tracks, (struct stored_track){ 0 });
		*place = (track_id)sorter->store.tracks.count;
	}
	sorter->scratch.count = 0;
	put_numbers(&sorter->scratch, record, size / sizeof(uint64_t));
	if (event) {
		put_numbers(&sorter->scratch, (uint64_t[]){ event->start, event->duration }, 2);
		event_pack(event, &sorter->scratch);
	}
	store_add_bytes(&sorter->store, *place - 1, key, &sorter->scratch);
}

bool sorter_has(const struct sorter *sorter, struct queue queue)
{
	return table_get(&sorter->queues, &queue);
}

void sorter_open(struct sorter_reader *reader, struct sorter *sorter, struct queue queue,
		 void *record, size_t size)
{
	const track_id *place = table_get(&sorter->queues, &queue);

	*reader = (struct sorter_reader){ .sorter = sorter, .record = record, .size = size };
	if (!place)
		return;
	if (sorter->store.tracks.items[*place - 1].batched)
		store_flush(&sorter->store);
	merge_open(&reader->merge, &sorter->store, *place - 1);
	sorter_next(reader);
}

static bool unpack(struct sorter_reader *reader, const uint8_t *at, const uint8_t *end)
{
	struct event *event = &reader->whole.event;
	uint64_t *numbers = reader->record;

	for (size_t i = 0; i < reader->size / sizeof(uint64_t); i++)
		if (!varint_get(&at, end, &numbers[i]))
			return false;
	return at == end ||
	       (varint_get(&at, end, &event->start) && varint_get(&at, end, &event->duration) &&
		event_unpack(at, end - at, &reader->whole));
}

void sorter_next(struct sorter_reader *reader)
{
	const struct run_reader *next = merge_next_bytes(&reader->merge);

	if (next && !unpack(reader, next->at, next->at + next->key.payload))
		reader->merge.failure = -EIO;
	reader->valid = next && !reader->merge.failure;
	reader->key = next ? next->key.start : 0;
}

void sorter_close(struct sorter_reader *reader)
{
	reader->sorter->failure = reader->sorter->failure ?: reader->merge.failure;
	merge_free(&reader->merge);
}
