#include "gpu/calls/allocations.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/table.h"
#include "gpu/calls/abi.h"
#include "timeline/series.h"
#include "timeline/vocabulary.h"

struct entry {
	uint32_t pid, tid;
	uint64_t time, address, handle, bytes;
	enum effect effect;
	enum memory_kind memory;
};

struct block_key {
	uint64_t is_handle, value;
};

struct block {
	uint64_t bytes, references;
	enum memory_kind memory;
};

struct mapped_range {
	uint64_t address, handle;
};

/* Of one process, while it runs one program. */
struct account {
	uint32_t pid;
	uint64_t end;
	struct table blocks; /* struct block_key: struct block */
	VEC(struct mapped_range) ranges;
	struct {
		bool used;
		track_id track;
		uint64_t bytes;
	} live[MEMORY_KINDS];
};

struct allocations {
	struct decoding *decoding;
	struct timeline *timeline;
	const char *source;
	VEC(struct entry) entries;
	struct account account;
};

static const char *const memory_names[MEMORY_KINDS] = {
	[MEMORY_DEVICE] = "device", [MEMORY_PINNED] = "pinned", [MEMORY_MANAGED] = "managed"
};

struct allocations *allocations_new(struct decoding *decoding)
{
	struct allocations *allocations = xcalloc(1, sizeof(*allocations));

	allocations->decoding = decoding;
	allocations->timeline = decoding_timeline(decoding);
	allocations->account.blocks = TABLE_OF(struct block_key, struct block);
	return allocations;
}

void allocations_add(struct allocations *allocations, struct values values)
{
	const struct call *call = values.call;
	const struct gpu_call *record = values.record;
	const struct timeline_info *info = timeline_info(allocations->timeline);
	struct entry entry = { record->pid, record->header.tid, record->header.time,
			       .effect = call->effect, .memory = call->memory };
	uint64_t location;

	if (call->effect < EFFECT_ALLOCATE || call->effect > EFFECT_UNMAP ||
	    !values_succeeded(values))
		return;
	/* Another thread may get the same address before a free has returned. */
	if (call->effect != EFFECT_FREE && call->effect != EFFECT_RELEASE &&
	    call->effect != EFFECT_UNMAP)
		entry.time += record->duration;
	if (values_get(values, call->at.location, &location) &&
	    location != CU_MEM_LOCATION_TYPE_DEVICE)
		entry.memory = MEMORY_PINNED;
	values_get(values, call->at.address, &entry.address);
	values_get(values, call->at.handle, &entry.handle);
	if ((call->at.size && !values_bytes(values, &entry.bytes)) ||
	    (!entry.address && !entry.handle) || entry.time < info->start || entry.time > info->end)
		return;
	allocations->source = call->api == API_HIP ? "hip" : "cuda";
	vec_push(&allocations->entries, entry);
}

static void open_track(struct allocations *allocations, enum memory_kind memory, uint64_t time)
{
	struct account *account = &allocations->account;
	char name[64];

	snprintf(name, sizeof(name), "%s %s memory allocated since the start", allocations->source,
		 memory_names[memory]);

	track_id track = series_track(allocations->timeline,
				      &(struct series_spec){ SERIES_LEVEL, account->pid, name,
							     allocations->source, "bytes" });

	account->live[memory].used = true;
	account->live[memory].track = track;
	series_add_level(allocations->timeline, track,
			 MAX(series_of(allocations->timeline, track)->until,
			     decoding_thread_start(allocations->decoding, account->pid, time)),
			 0);
}

static void show(struct allocations *allocations, const struct entry *entry, struct block_key key,
		 const struct block *block, bool is_free)
{
	typeof(allocations->account.live[0]) *live = &allocations->account.live[block->memory];
	struct timeline *timeline = allocations->timeline;
	struct event instant = {
		EVENT_INSTANT, .name = timeline_intern(timeline, is_free ? NAME_FREE : NAME_ALLOC),
		.category = timeline_intern(timeline, CAT_MEMORY), .start = entry->time
	};
	char allocator[32];

	if (!live->used)
		open_track(allocations, block->memory, entry->time);
	live->bytes += is_free ? -block->bytes : block->bytes;
	series_add_level(timeline, live->track, entry->time, (double)live->bytes);
	snprintf(allocator, sizeof(allocator), "%s %s", allocations->source,
		 memory_names[block->memory]);
	/* Not through decoding_add: it restates a call, which was counted. */
	struct arg args[] = {
		{ timeline_intern(timeline, KEY_BYTES), ARG_UINT, .u = block->bytes },
		{ timeline_intern(timeline, KEY_ADDRESS), ARG_UINT, .u = key.value },
		{ timeline_intern(timeline, KEY_ALLOCATOR), ARG_TEXT,
		  .text = { allocator, strlen(allocator) } },
	};

	instant.args = args;
	instant.arg_count = ARRAY_SIZE(args);
	timeline_add(
		timeline,
		timeline_track(timeline, (struct track){ TRACK_THREAD, entry->pid, entry->tid }),
		&instant);
}

static void release(struct allocations *allocations, const struct entry *entry,
		    struct block_key key)
{
	struct block *block = table_get(&allocations->account.blocks, &key);

	if (!block || --block->references)
		return;
	show(allocations, entry, key, block, true);
	table_remove(&allocations->account.blocks, &key);
}

static void allocate(struct allocations *allocations, const struct entry *entry,
		     struct block_key key)
{
	struct block *block = table_put(&allocations->account.blocks, &key);

	/* Its free was lost, or was made by a call that is not traced. */
	if (block->references)
		show(allocations, entry, key, block, true);
	*block = (struct block){ entry->bytes, 1, entry->memory };
	show(allocations, entry, key, block, false);
}

static bool retain(struct allocations *allocations, struct block_key key)
{
	struct block *block = table_get(&allocations->account.blocks, &key);

	if (block)
		block->references++;
	return block;
}

static void unmap(struct allocations *allocations, const struct entry *entry)
{
	struct account *account = &allocations->account;

	for (size_t i = account->ranges.count; i--;) {
		struct mapped_range range = account->ranges.items[i];

		if (range.address - entry->address >= entry->bytes)
			continue;
		account->ranges.items[i] = account->ranges.items[--account->ranges.count];
		release(allocations, entry, (struct block_key){ true, range.handle });
	}
}

static void replay(struct allocations *allocations, const struct entry *entry)
{
	struct block_key key = { entry->handle != 0, entry->handle ?: entry->address };

	switch (entry->effect) {
	case EFFECT_ALLOCATE:
	case EFFECT_CREATE:
		allocate(allocations, entry, key);
		break;
	case EFFECT_RETAIN:
		retain(allocations, key);
		break;
	case EFFECT_MAP:
		if (retain(allocations, key))
			vec_push(&allocations->account.ranges,
				 (struct mapped_range){ entry->address, entry->handle });
		break;
	case EFFECT_UNMAP:
		unmap(allocations, entry);
		break;
	default:
		release(allocations, entry, key);
	}
}

static void close_account(struct allocations *allocations)
{
	struct account *account = &allocations->account;

	for (int memory = 0; memory < MEMORY_KINDS; memory++)
		if (account->live[memory].used)
			series_end(allocations->timeline, account->live[memory].track,
				   account->end);
	table_free(&account->blocks);
	vec_free(&account->ranges);
	*account = (struct account){ .blocks = account->blocks };
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->time, b->time);
}

void allocations_finish(struct allocations *allocations)
{
	struct account *account = &allocations->account;

	vec_sort(&allocations->entries, compare_entries);
	if (allocations->entries.count)
		decoding_note(allocations->decoding,
			      "memory that was allocated before the recording is not counted");
	vec_for_each(entry, &allocations->entries) {
		if (entry->pid != account->pid || entry->time > account->end) {
			close_account(allocations);
			account->pid = entry->pid;
			account->end = decoding_process_end(allocations->decoding, entry->pid,
							    entry->time);
		}
		replay(allocations, entry);
	}
	close_account(allocations);
	vec_free(&allocations->entries);
	free(allocations);
}
