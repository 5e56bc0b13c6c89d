/*
 * A run is opened only when time reaches it. Runs mostly follow one another, so few are open at
 * once, and the cost of an event does not grow with the length of the track.
 */
#include "timeline/merge.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/units.h"

/* Shared by the open runs, and small because a reader may open a cursor for every CPU. */
#define READ_SIZE (32 * KIB)
#define SMALLEST_READ (2 * KIB)

static int latest_first(const void *a, const void *b)
{
	const struct waiting_run *left = a, *right = b;

	return COMPARE(right->run.first_start, left->run.first_start);
}

void merge_open(struct merge *merge, const struct store *store, track_id track)
{
	struct run run = store->tracks.items[track].last_run;

	*merge = (struct merge){ .spill = &store->spill };
	for (uint32_t arrival = UINT32_MAX; run.size && !merge->failure; arrival--) {
		vec_push(&merge->waiting, (struct waiting_run){ run, arrival });
		merge->failure =
			spill_read(merge->spill, &run, sizeof(run), run.offset - sizeof(run));
	}
	vec_sort(&merge->waiting, latest_first);
}

/* Reads on until the buffer has `needed` bytes, or all that is left of the run. */
static void refill(struct merge *merge, struct run_reader *reader, size_t needed)
{
	size_t kept = reader->end - reader->at;
	size_t share = MAX(READ_SIZE / merge->heap.count, SMALLEST_READ);
	size_t size = MIN(MAX(share, needed) - kept, reader->unread);

	if (kept)
		memmove(reader->buffer, reader->at, kept);
	if (reader->capacity != kept + size) {
		reader->capacity = kept + size;
		reader->buffer = xreallocarray(reader->buffer, reader->capacity, 1);
	}

	int failure = spill_read(merge->spill, reader->buffer + kept, size, reader->offset);

	merge->failure = merge->failure ?: failure;
	reader->at = reader->buffer;
	reader->end = reader->buffer + (failure ? 0 : kept + size);
	reader->offset += size;
	reader->unread -= size;
}

static inline bool has_bytes(struct merge *merge, struct run_reader *reader, size_t needed)
{
	if ((size_t)(reader->end - reader->at) < needed && reader->unread)
		refill(merge, reader, needed);
	return (size_t)(reader->end - reader->at) >= needed;
}

/* False at the end of the run. */
static bool read_record(struct merge *merge, struct run_reader *reader)
{
	uint64_t gap, extent, size;

	if (!has_bytes(merge, reader, RECORD_HEAD_SIZE) && reader->at == reader->end)
		return false;

	const uint8_t *at = reader->at;
	bool whole = varint_get(&at, reader->end, &gap) && varint_get(&at, reader->end, &extent) &&
		     varint_get(&at, reader->end, &size);

	reader->at = at;
	if (!whole || !has_bytes(merge, reader, size)) {
		merge->failure = merge->failure ?: -EIO;
		return false;
	}
	reader->key.start += gap;
	reader->key.extent = extent;
	reader->key.payload = (uint32_t)size;
	return true;
}

static void swap_readers(struct run_reader *a, struct run_reader *b)
{
	struct run_reader kept = *a;

	*a = *b;
	*b = kept;
}

static void open_next_run(struct merge *merge)
{
	struct waiting_run next = merge->waiting.items[--merge->waiting.count];
	size_t at = merge->heap.count;

	vec_push(&merge->heap, (struct run_reader){ .key.start = next.run.first_start,
						    .key.arrival = next.arrival,
						    .offset = next.run.offset,
						    .unread = next.run.size });

	struct run_reader *heap = merge->heap.items;

	read_record(merge, &heap[at]);
	for (; at && key_precedes(&heap[at].key, &heap[(at - 1) / 2].key); at = (at - 1) / 2)
		swap_readers(&heap[at], &heap[(at - 1) / 2]);
}

static void drop_first_event(struct merge *merge)
{
	struct run_reader *heap = merge->heap.items;

	heap[0].at += heap[0].key.payload;
	if (!read_record(merge, &heap[0])) {
		free(heap[0].buffer);
		heap[0] = heap[--merge->heap.count];
	}
	for (size_t at = 0, child; (child = 2 * at + 1) < merge->heap.count; at = child) {
		if (child + 1 < merge->heap.count &&
		    key_precedes(&heap[child + 1].key, &heap[child].key))
			child++;
		if (!key_precedes(&heap[child].key, &heap[at].key))
			break;
		swap_readers(&heap[at], &heap[child]);
	}
}

static bool next_run_is_due(const struct merge *merge)
{
	if (!merge->waiting.count || merge->failure)
		return false;
	return !merge->heap.count ||
	       merge->waiting.items[merge->waiting.count - 1].run.first_start <=
		       merge->heap.items[0].key.start;
}

const struct run_reader *merge_next_bytes(struct merge *merge)
{
	if (merge->heap.count && !merge->failure)
		drop_first_event(merge);
	while (next_run_is_due(merge))
		open_next_run(merge);
	return merge->heap.count && !merge->failure ? &merge->heap.items[0] : NULL;
}

__attribute__((flatten)) bool merge_next(struct merge *merge, struct whole_event *whole)
{
	const struct run_reader *first = merge_next_bytes(merge);

	if (!first)
		return false;
	whole->event.start = first->key.start;
	whole->event.duration = first->key.extent ? first->key.extent - 1 : 0;
	if (!event_unpack(first->at, first->key.payload, whole))
		merge->failure = -EIO;
	return !merge->failure;
}

void merge_free(struct merge *merge)
{
	vec_for_each(reader, &merge->heap)
		free(reader->buffer);
	vec_free(&merge->heap);
	vec_free(&merge->waiting);
}

int merge_report(int failure, struct error *error)
{
	if (failure)
		error_set(error, failure,
			  "cannot read the sorted events back from a temporary file: %s; check "
			  "the disk, then try again",
			  strerror(-failure));
	return failure;
}
