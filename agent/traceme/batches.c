#include "agent/traceme/batches.h"

#include <string.h>
#include <time.h>

#include "agent/feature.h"

#define CLOCK_TRIES 3
#define NAME_SLOT_BITS 8

static struct {
	struct traceme_batch batch;
	uint8_t entries[AGENT_MAX_MESSAGE - sizeof(struct traceme_batch)];
} message;

static size_t used, event_count;
/* Where the message has names. A loop repeats a few, and may run a million times a second. */
static uint16_t names[1 << NAME_SLOT_BITS];

int64_t batches_wall_offset(void)
{
	static int64_t known;
	uint64_t tightest = UINT64_MAX;
	int64_t measured = 0;

	for (int i = 0; i < CLOCK_TRIES; i++) {
		struct timespec wall;
		uint64_t before = agent_now();

		clock_gettime(CLOCK_REALTIME, &wall);

		uint64_t width = agent_now() - before;

		if (width < tightest) {
			tightest = width;
			measured = wall.tv_sec * 1000000000L + wall.tv_nsec -
				   (int64_t)(before + width / 2);
		}
	}
	return known = traceme_steady_offset(known, measured);
}

void batches_begin(const struct traceme_batch *batch)
{
	message.batch = *batch;
	used = event_count = 0;
}

static uint16_t *slot_of(const char *name, size_t length)
{
	uint64_t hash = length, word;

	for (size_t at = 0; at + sizeof(word) <= length; at += sizeof(word)) {
		memcpy(&word, name + at, sizeof(word));
		hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	}
	return &names[hash >> (64 - NAME_SLOT_BITS)];
}

void batches_add(const struct traceme_event *event)
{
	const char *name = (const char *)event->name.bytes;
	bool is_cut = event->name.length > TRACEME_MAX_NAME;
	struct traceme_entry entry = { event->start, event->end,
				       is_cut ? TRACEME_MAX_NAME : event->name.length, is_cut };
	uint16_t *earlier = slot_of(name, entry.length);

	if (traceme_entry_bytes(&entry) > sizeof(message.entries) - used)
		batches_send();

	uint8_t *place = message.entries + used;

	/* A slot from an older message does no harm, since the bytes are compared. */
	if (*earlier + entry.length <= used &&
	    memcmp(message.entries + *earlier, name, entry.length) == 0)
		entry.name_back = used - *earlier;
	if (!entry.name_back) {
		memset(place + traceme_entry_bytes(&entry) - 8, 0, 8);
		memcpy(place + sizeof(entry), name, entry.length);
		*earlier = used + sizeof(entry);
	}
	memcpy(place, &entry, sizeof(entry));
	used += traceme_entry_bytes(&entry);
	event_count++;
}

void batches_send(void)
{
	if (used &&
	    !agent_send(SOURCE_ID_TRACEME, TRACEME_DRAINED, &message, sizeof(message.batch) + used))
		agent_lost(SOURCE_ID_TRACEME, event_count);
	used = event_count = 0;
}
