/* The keepers of waits for sockets, files and the GIL, and of the totals of those. */
#include "bpf/waits.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "bpf/block.h"
#include "bpf/python.h"
#include "rolling/keeper.h"

#define COUNTS_IN(object) ((__u64 *)&(object)), sizeof(object) / sizeof(__u64)

/* Only the first record of a call that goes on sleeping says what it waits for. */
static void retire_wait(void *self, struct past *past, const struct record_header *record,
			size_t size)
{
	if (record->kind == WAIT_WOKEN)
		past_keep(past, key_of(record, record->tid, 0), WHILE_ALIVE(record->tid), record,
			  size);
}

/* Its thread's last waking may have left the window, and the wait would seem to go on. */
static void cut_wait(void *self, struct cut *cut, const struct record_header *record, size_t size)
{
	if (record->kind != WAIT_ONGOING || record->time >= cut->start)
		cut_copy(cut, record, size);
}

/* The key's kind is 0 for any other record than a mount's or a disk's. */
static struct past_key key_of_storage(const struct record_header *record, size_t size)
{
	const struct disk_record *disk = (const void *)record;
	char name[sizeof(disk->name.text) + 1] = "";

	if (record->kind == WAIT_MOUNT && size >= offsetof(struct mount_record, facts.point.text))
		return key_of(record, ((const struct mount_record *)record)->id, 0);
	if (record->kind != BLOCK_DISK || size < sizeof(*disk))
		return (struct past_key){ 0 };
	memcpy(name, disk->name.text, sizeof(disk->name.text));
	return key_of(record, hash_of_text(name, 0), 0);
}

static void retire_io(void *self, struct past *past, const struct record_header *record,
		      size_t size)
{
	struct past_key key = key_of_storage(record, size);

	if (key.kind)
		past_keep(past, key, FOR_EVER, record, size);
	retire_wait(self, past, record, size);
}

static void cut_disk(struct cut *cut, struct past_key key, struct disk_record *record)
{
	struct disk_totals *totals = &record->totals;
	uint64_t longest = totals->max_ns;
	unsigned buckets = LATENCY_BUCKETS;

	cut_totals(cut, key, cut_polled(cut, record->header.time), COUNTS_IN(*totals));
	/* The longest request may have been earlier. */
	while (buckets && !totals->latencies[buckets - 1])
		buckets--;
	totals->max_ns =
		buckets < LATENCY_BUCKETS ? MIN(longest, latency_of_bucket(buckets)) : longest;
}

static void cut_io(void *self, struct cut *cut, const struct record_header *record, size_t size)
{
	struct past_key key = key_of_storage(record, size);

	if (key.kind == WAIT_MOUNT) {
		struct mount_record *mount = cut_copy(cut, record, size);

		cut_totals(cut, key, cut_polled(cut, record->time), COUNTS_IN(mount->facts.totals));
	} else if (key.kind == BLOCK_DISK) {
		cut_disk(cut, key, cut_copy(cut, record, size));
	} else {
		cut_wait(self, cut, record, size);
	}
}

static bool is_gil_total(const struct record_header *record, size_t size)
{
	return record->kind == PYTHON_GIL_WAITER && size >= sizeof(struct gil_waiter_record);
}

static void retire_gil(void *self, struct past *past, const struct record_header *record,
		       size_t size)
{
	if (is_gil_total(record, size))
		past_keep(past, key_of(record, record->tid, 0), WHILE_ALIVE(record->tid), record,
			  size);
}

static void cut_gil(void *self, struct cut *cut, const struct record_header *record, size_t size)
{
	struct gil_waiter_record *waiter = cut_copy(cut, record, size);

	if (!is_gil_total(record, size))
		return;

	struct gil_wait *latest = &waiter->latest;
	uint64_t end =
		MAX(latest->start, MIN(record->time, waiter->asleep ? UINT64_MAX : latest->end));
	double total = cut_total(cut, key_of(record, record->tid, waiter->first_start),
				 cut_polled(cut, record->time),
				 (double)(waiter->earlier_ns + end - latest->start));

	latest->start = cut_clamp(cut, latest->start);
	latest->end = cut_clamp(cut, end);
	waiter->earlier_ns = (uint64_t)fmax(total - (double)(latest->end - latest->start), 0);
}

const struct keeper net_waits_keeper = { retire_wait, cut_wait };
const struct keeper io_keeper = { retire_io, cut_io };
const struct keeper gil_keeper = { retire_gil, cut_gil };
