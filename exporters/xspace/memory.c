#include "exporters/xspace/memory.h"

#include <sys/param.h>

#include "base/table.h"
#include "exporters/xspace/plane.h"
#include "timeline/vocabulary.h"

enum {
	ALLOCATOR,
	IN_USE,
	PEAK,
	REQUESTED,
	SIZE,
	ADDRESS,
	STAT_COUNT
};

static const char *const stat_names[STAT_COUNT] = {
	[ALLOCATOR] = "allocator_name",  [IN_USE] = "bytes_allocated", [PEAK] = "peak_bytes_in_use",
	[REQUESTED] = "requested_bytes", [SIZE] = "allocation_bytes",  [ADDRESS] = "addr",
};

/* What is sorted. It travels as the arguments of an instant, in this order. */
enum {
	FIELD_IS_FREE,
	FIELD_PID,
	FIELD_ALLOCATOR,
	FIELD_ADDRESS,
	FIELD_BYTES,
	FIELD_COUNT
};

struct block {
	uint32_t pid;
	name_id allocator;
	uint64_t address; /* 0 in the key of an allocator's totals */
};

struct totals {
	uint64_t in_use, peak;
	name_id title;
};

struct memory_profile {
	struct timeline *timeline;
	struct timeline *sorter; /* a timeline sorts in bounded memory */
	track_id track;
	name_id fields[FIELD_COUNT], stats[STAT_COUNT];
	name_id alloc, free, key_bytes, key_address, key_allocator, allocation, deallocation;
	struct table totals, live;
};

struct memory_profile *memory_profile_new(struct timeline *timeline)
{
	struct memory_profile *profile = xcalloc(1, sizeof(*profile));

	*profile = (struct memory_profile){
		.timeline = timeline,
		.sorter = timeline_new(-1),
		.alloc = timeline_intern(timeline, NAME_ALLOC),
		.free = timeline_intern(timeline, NAME_FREE),
		.key_bytes = timeline_intern(timeline, KEY_BYTES),
		.key_address = timeline_intern(timeline, KEY_ADDRESS),
		.key_allocator = timeline_intern(timeline, KEY_ALLOCATOR),
		.allocation = timeline_intern(timeline, "MemoryAllocation"),
		.deallocation = timeline_intern(timeline, "MemoryDeallocation"),
		.totals = TABLE_OF(struct block, struct totals),
		.live = TABLE_OF(struct block, uint64_t),
	};
	profile->track =
		timeline_track(profile->sorter, (struct track){ .kind = TRACK_ASYNC, .pid = 1 });
	timeline_info(profile->sorter)->start = timeline_info(timeline)->start;
	timeline_info(profile->sorter)->end = timeline_info(timeline)->end;
	for (int i = 0; i < FIELD_COUNT; i++)
		profile->fields[i] = timeline_intern(profile->sorter, stat_names[i]);
	for (int i = 0; i < STAT_COUNT; i++)
		profile->stats[i] = timeline_intern(timeline, stat_names[i]);
	return profile;
}

void memory_profile_free(struct memory_profile *profile)
{
	if (!profile)
		return;
	timeline_free(profile->sorter);
	table_free(&profile->totals);
	table_free(&profile->live);
	free(profile);
}

static uint64_t number_arg(const struct event *event, name_id key)
{
	uint64_t number = 0;

	event_number(event, key, &number);
	return number;
}

void memory_profile_add(struct memory_profile *profile, uint32_t pid, const struct event *event)
{
	if (event->name != profile->alloc && event->name != profile->free)
		return;

	const struct arg *allocator = event_arg(event, profile->key_allocator);
	uint64_t values[FIELD_COUNT] = {
		[FIELD_IS_FREE] = event->name == profile->free,
		[FIELD_PID] = pid,
		[FIELD_ADDRESS] = number_arg(event, profile->key_address),
		[FIELD_BYTES] = number_arg(event, profile->key_bytes),
	};
	struct arg args[FIELD_COUNT];

	if (allocator && allocator->type == ARG_TEXT)
		values[FIELD_ALLOCATOR] = timeline_intern_bytes(
			profile->timeline, allocator->text.bytes, allocator->text.length);
	for (int i = 0; i < FIELD_COUNT; i++)
		args[i] =
			(struct arg){ .key = profile->fields[i], .type = ARG_UINT, .u = values[i] };
	timeline_add(profile->sorter, profile->track,
		     &(struct event){ .kind = EVENT_INSTANT,
				      .start = event->start,
				      .args = args,
				      .arg_count = FIELD_COUNT });
}

static struct totals *totals_of(struct memory_profile *profile, struct block block)
{
	block.address = 0;

	struct totals *totals = table_put(&profile->totals, &block);

	if (!totals->title) {
		const char *name = block.allocator
					   ? timeline_text(profile->timeline, block.allocator)
					   : "memory";
		char *title = xasprintf("%s (pid %u)", name, block.pid);

		totals->title = timeline_intern(profile->timeline, title);
		free(title);
	}
	return totals;
}

/* False for the free of a block from before the capture, which the totals never held. */
static bool follow_block(struct memory_profile *profile, const struct block *block, bool is_free,
			 uint64_t *bytes)
{
	if (!block->address)
		return true;
	if (!is_free) {
		*(uint64_t *)table_put(&profile->live, block) = *bytes;
		return true;
	}

	const uint64_t *size = table_get(&profile->live, block);

	if (!size)
		return false;
	*bytes = *size;
	table_remove(&profile->live, block);
	return true;
}

static void replay_one(struct memory_profile *profile, const struct event *sorted,
		       memory_event_handler *handle, void *context)
{
	uint64_t values[FIELD_COUNT];

	for (int i = 0; i < FIELD_COUNT; i++)
		values[i] = number_arg(sorted, profile->fields[i]);

	struct block block = { values[FIELD_PID], values[FIELD_ALLOCATOR], values[FIELD_ADDRESS] };
	bool is_free = values[FIELD_IS_FREE];
	uint64_t bytes = values[FIELD_BYTES];

	if (!follow_block(profile, &block, is_free, &bytes))
		return;

	struct totals *totals = totals_of(profile, block);

	totals->in_use =
		is_free ? totals->in_use - MIN(bytes, totals->in_use) : totals->in_use + bytes;
	totals->peak = MAX(totals->peak, totals->in_use);

	struct arg args[STAT_COUNT] = {
		[ALLOCATOR] = text_value(timeline_text(profile->timeline, totals->title)),
		[IN_USE] = int_value(totals->in_use),
		[PEAK] = int_value(totals->peak),
		[REQUESTED] = int_value(bytes),
		[SIZE] = int_value(bytes),
		[ADDRESS] = int_value(block.address),
	};

	for (int i = 0; i < STAT_COUNT; i++)
		args[i].key = profile->stats[i];
	handle(context,
	       &(struct event){ .kind = EVENT_INSTANT,
				.name = is_free ? profile->deallocation : profile->allocation,
				.start = sorted->start,
				.args = args,
				.arg_count = STAT_COUNT });
}

int memory_profile_replay(struct memory_profile *profile, memory_event_handler *handle,
			  void *context, struct error *error)
{
	int failure = timeline_seal(profile->sorter, error);

	if (failure)
		return failure;

	struct timeline_cursor *cursor = timeline_cursor_open(profile->sorter, profile->track);

	for (const struct event *event; (event = timeline_cursor_next(cursor));)
		replay_one(profile, event, handle, context);
	return timeline_cursor_close(cursor, error);
}
