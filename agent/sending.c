#include "agent/sending.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "agent/feature.h"

#define REMARK_SIZE 768

static struct agent_channel *current;
static unsigned writers;
static uint64_t clock_shift;

static struct agent_channel *enter(void)
{
	__atomic_add_fetch(&writers, 1, __ATOMIC_SEQ_CST);
	return __atomic_load_n(&current, __ATOMIC_SEQ_CST);
}

static void leave(void)
{
	__atomic_sub_fetch(&writers, 1, __ATOMIC_RELEASE);
}

void sleep_one_tick(void)
{
	nanosleep(&(struct timespec){ 0, AGENT_TICK_NS }, NULL);
}

void sending_open(struct agent_channel *channel)
{
	__atomic_store_n(&current, channel, __ATOMIC_SEQ_CST);
}

void sending_close(void)
{
	struct agent_channel *channel = __atomic_exchange_n(&current, NULL, __ATOMIC_SEQ_CST);

	for (int tick = 0; tick < AGENT_LEASE_TICKS; tick++) {
		if (!__atomic_load_n(&writers, __ATOMIC_SEQ_CST)) {
			munmap(channel, sizeof(*channel));
			return;
		}
		sleep_one_tick();
	}
	/* A writer is stuck, perhaps under a signal handler, and may yet go on. So the memory
	 * stays. */
}

void sending_abandon(void)
{
	if (current)
		munmap(current, sizeof(*current));
	current = NULL;
	writers = 0;
}

static bool append(struct agent_channel *channel, struct agent_message header, const void *data)
{
	uint64_t bytes = agent_message_bytes(header.size);
	uint64_t at = __atomic_load_n(&channel->reserved, __ATOMIC_RELAXED);

	do {
		int64_t used = (int64_t)(at - __atomic_load_n(&channel->read, __ATOMIC_ACQUIRE));
		/* Records leave room for the remark that would explain their loss. */
		int64_t room = AGENT_RING_BYTES - (header.is_remark ? 0 : AGENT_MAX_MESSAGE);

		if (used + (int64_t)bytes > room)
			return false;
	} while (!__atomic_compare_exchange_n(&channel->reserved, &at, at + bytes, true,
					      __ATOMIC_RELAXED, __ATOMIC_RELAXED));

	struct agent_message *place = (void *)&channel->ring[at % AGENT_RING_BYTES];
	uint64_t body = at + sizeof(header), first = agent_bytes_before_wrap(body, header.size);

	memcpy(&channel->ring[body % AGENT_RING_BYTES], data, first);
	memcpy(channel->ring, (const char *)data + first, header.size - first);
	*place = header;
	__atomic_store_n(&place->is_whole, 1, __ATOMIC_RELEASE);
	return true;
}

static bool send_message(struct agent_message header, const void *data)
{
	struct agent_channel *channel = enter();
	bool sent = channel && append(channel, header, data);

	leave();
	return sent;
}

bool agent_send(enum source_id source, uint8_t kind, const void *data, size_t size)
{
	return size <= AGENT_MAX_MESSAGE &&
	       send_message((struct agent_message){ size, source, kind }, data);
}

void agent_say(enum source_id source, enum agent_remark remark, const char *format, ...)
{
	char text[REMARK_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	send_message((struct agent_message){ strlen(text), source, remark, true }, text);
}

static struct agent_slot *find_slot(struct agent_channel *channel, enum source_id source)
{
	for (int i = 0; channel && i < AGENT_SLOTS; i++)
		if (channel->slots[i].source == source)
			return &channel->slots[i];
	return NULL;
}

void agent_lost(enum source_id source, uint64_t events)
{
	struct agent_slot *slot = find_slot(enter(), source);

	if (slot)
		__atomic_add_fetch(&slot->lost, events, __ATOMIC_RELAXED);
	leave();
}

void agent_set_settled(enum source_id source, bool settled)
{
	struct agent_slot *slot = find_slot(enter(), source);

	if (slot)
		__atomic_store_n(&slot->settled, settled, __ATOMIC_SEQ_CST);
	leave();
}

void agent_set_clock_shift(uint64_t shift)
{
	__atomic_store_n(&clock_shift, shift, __ATOMIC_RELAXED);
}

uint64_t agent_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000000000UL + now.tv_nsec -
	       __atomic_load_n(&clock_shift, __ATOMIC_RELAXED);
}
