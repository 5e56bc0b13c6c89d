/*
 * They come from the heap, as everyone's do: CUPTI hands a buffer to whoever registered last, who
 * may free it. No call to CUPTI is made under the lock, because CUPTI calls us under its own.
 */
#include "agent/cupti/buffers.h"

#include <pthread.h>
#include <stdlib.h>

#include "agent/cupti/calls.h"
#include "agent/cupti/records.h"
#include "agent/cupti/sharing.h"
#include "agent/sending.h"

#define BUFFER_BYTES (1UL << 20)
/* One record that never ends keeps its buffer, and each thread may have its own. */
#define FORCE_AT_COUNT 48
#define REFUSE_AT_COUNT 64
/* An older one can crash when it is refused a buffer. */
#define FIRST_VERSION_TO_REFUSE 1209
#define DRAIN_TICKS 30
#define RETURN_TICKS 20

struct loan {
	uint8_t *buffer;
	struct loan *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct loan *loans;
static _Atomic int lent; /* and not yet read to the end */
static _Atomic bool forcing;

static uint8_t *lend(void)
{
	if (lent >= REFUSE_AT_COUNT && cupti.library->version >= FIRST_VERSION_TO_REFUSE)
		return NULL;

	struct loan *loan = malloc(sizeof(*loan));
	uint8_t *buffer = loan ? calloc(1, BUFFER_BYTES) : NULL;

	if (!buffer) {
		free(loan);
		return NULL;
	}
	pthread_mutex_lock(&lock);
	*loan = (struct loan){ buffer, loans };
	loans = loan;
	lent++;
	pthread_mutex_unlock(&lock);
	return buffer;
}

static bool end_loan(const uint8_t *buffer)
{
	struct loan **link = &loans, *loan;

	pthread_mutex_lock(&lock);
	while (*link && (*link)->buffer != buffer)
		link = &(*link)->next;
	loan = *link;
	if (loan)
		*link = loan->next;
	pthread_mutex_unlock(&lock);

	bool found = loan;

	free(loan);
	return found;
}

void buffers_on_request(uint8_t **buffer, size_t *size, size_t *records)
{
	if (sharing_pass_on_request(buffer, size, records))
		return;
	*buffer = cupti.forked ? calloc(1, BUFFER_BYTES) : lend();
	*size = *buffer ? BUFFER_BYTES : 0;
	*records = 0;
}

void buffers_on_completion(void *context, uint32_t stream, uint8_t *buffer, size_t size,
			   size_t used)
{
	if (cupti.forked || !buffer)
		return;
	if (!end_loan(buffer)) {
		sharing_pass_on_buffer(context, stream, buffer, size, used);
		return;
	}
	if (used)
		records_send(buffer, used, forcing);
	free(buffer);
	lent--;
}

static void count_dropped(void)
{
	size_t dropped = 0;

	if (cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS && dropped)
		agent_lost(SOURCE_ID_CUPTI, dropped);
}

/* A flush can deadlock in a CUPTI that has yet to see any work. */
static void flush(uint32_t flags)
{
	if (lent || calls_started_work())
		cupti.cuptiActivityFlushAll(flags);
}

static void force(void)
{
	forcing = true;
	flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	forcing = false;
}

void buffers_flush(void)
{
	flush(0);
	if (lent >= FORCE_AT_COUNT)
		force();
	count_dropped();
}

bool buffers_drain(void)
{
	flush(0);
	for (int tick = 0; lent && tick < DRAIN_TICKS; tick++) {
		sleep_one_tick();
		flush(0);
	}
	force();
	/* CUPTI's own thread may be delivering one, and a launch under way may have taken one. */
	for (int tick = 0; lent && tick < RETURN_TICKS; tick++) {
		sleep_one_tick();
		force();
	}
	count_dropped();
	return !lent;
}

void buffers_abandon(void)
{
	/* Or the other's records would go on filling a buffer that it does not know. */
	if (lent)
		force();
	pthread_mutex_lock(&lock);
	for (struct loan *next; loans; loans = next, lent--) {
		next = loans->next;
		free(loans);
	}
	pthread_mutex_unlock(&lock);
}
