/* A recording's life, and the way out for its pieces. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "agent/sending.h"
#include "agent/spans/state.h"
#include "base/ticks_x86_64.h"

/* Longer than ebprof looks for a safe point in the child. */
#define HOLDING_NS 6000000000UL
#define PATIENCE_TICKS 50

static struct spans *all_spans[SOURCE_ID_LIMIT];

bool spans_are_on(const struct spans *spans)
{
	return LOAD(spans->state) != SPANS_OFF;
}

static bool is_overdue(const struct backlog *backlog)
{
	uint64_t deadline = LOAD(backlog->deadline);

	return deadline && agent_now() > deadline;
}

static bool hold(struct spans *spans, const void *piece, size_t size)
{
	struct backlog *backlog = &spans->backlog;
	uint64_t words = 1 + howmany(size, 8);
	uint64_t at = __atomic_fetch_add(&backlog->used, words, __ATOMIC_RELAXED);
	enum spans_state holding = SPANS_HOLDING;

	if (!LOAD(backlog->deadline))
		STORE(backlog->deadline, agent_now() + HOLDING_NS);
	if (is_overdue(backlog))
		__atomic_compare_exchange_n(&spans->state, &holding, SPANS_OFF, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	if (at + words >= ARRAY_SIZE(backlog->words))
		return false;
	memcpy(&backlog->words[at + 1], piece, size);
	STORE(backlog->words[at], size);
	return true;
}

static bool send_backlog(struct spans *spans)
{
	struct backlog *backlog = &spans->backlog;
	uint64_t lost = __atomic_exchange_n(&backlog->lost, 0, __ATOMIC_RELAXED), size;

	if (lost)
		agent_lost(spans->source, lost);
	for (; (size = LOAD(backlog->words[backlog->sent])); backlog->sent += 1 + howmany(size, 8))
		if (!agent_send(spans->source, SPANS_PIECE, &backlog->words[backlog->sent + 1],
				size))
			return false;
	return true;
}

static void empty_backlog(struct backlog *backlog)
{
	memset(backlog->words, 0, MIN(backlog->used * 8, sizeof(backlog->words)));
	backlog->used = backlog->sent = backlog->lost = 0;
}

bool spans_deliver(struct spans *spans, const void *piece, size_t size)
{
	if (LOAD(spans->state) == SPANS_HOLDING)
		return hold(spans, piece, size);
	return agent_send(spans->source, SPANS_PIECE, piece, size);
}

void spans_lose(struct spans *spans, uint64_t count)
{
	if (LOAD(spans->state) == SPANS_HOLDING)
		__atomic_add_fetch(&spans->backlog.lost, count, __ATOMIC_RELAXED);
	else
		agent_lost(spans->source, count);
}

/* Most of it is never touched. */
static struct spans *create(enum source_id source)
{
	struct spans *spans = mmap(NULL, sizeof(*spans), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int failure = spans == MAP_FAILED
			      ? errno
			      : pthread_key_create(&spans->batch_key, batch_on_thread_exit);

	if (!failure) {
		spans->source = source;
		return spans;
	}
	if (spans != MAP_FAILED)
		munmap(spans, sizeof(*spans));
	agent_say(source, AGENT_FAILED,
		  "it has no memory or thread-specific key to spare; check its limits");
	return NULL;
}

static bool take_over_from_parent(struct spans *spans)
{
	enum spans_state holding = SPANS_HOLDING;

	return !is_overdue(&spans->backlog) &&
	       __atomic_compare_exchange_n(&spans->state, &holding, SPANS_ON, false,
					   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

struct spans *spans_start(enum source_id source)
{
	struct spans *spans = all_spans[source] = all_spans[source] ?: create(source);

	if (!spans || take_over_from_parent(spans))
		return spans;
	__atomic_store_n(&spans->state, SPANS_OFF, __ATOMIC_SEQ_CST);
	for (int tick = 0; !names_reset(&spans->names); tick++) {
		if (tick == PATIENCE_TICKS) {
			agent_say(source, AGENT_FAILED,
				  "a thread is still busy with an earlier recording; try again");
			return NULL;
		}
		sleep_one_tick();
	}
	empty_backlog(&spans->backlog);
	spans->recording = ticks_now();
	STORE(spans->life, spans->life + 1);
	STORE(spans->epoch, spans->epoch + (1 << NAME_NUMBER_BITS) ?: 1 << NAME_NUMBER_BITS);
	STORE(spans->state, SPANS_ON);
	return spans;
}

void spans_set_clock(struct spans *spans, uint64_t (*clock)(void))
{
	spans->clock = clock;
}

/* Names go first, so that a capture that is cut off has those of its spans. */
static bool send_everything(struct spans *spans)
{
	return names_send_the_rest(spans) && send_backlog(spans) && batches_sweep(spans);
}

void spans_tick(struct spans *spans)
{
	bool stirred = __atomic_exchange_n(&spans->stirred, false, __ATOMIC_SEQ_CST);

	if (!send_everything(spans) || stirred)
		return;
	agent_set_settled(spans->source, true);
	if (__atomic_load_n(&spans->stirred, __ATOMIC_SEQ_CST))
		agent_set_settled(spans->source, false);
}

void spans_flush(struct spans *spans)
{
	struct spans_stopped stopped = { spans->recording, spans_now(spans) };

	STORE(spans->state, SPANS_OFF);
	if (LOAD(spans->names.full))
		agent_say(spans->source, AGENT_LIMITED,
			  "it has too many different names, so the later ones are not told apart");
	for (int tick = 0; tick < PATIENCE_TICKS; tick++, sleep_one_tick())
		if (send_everything(spans) &&
		    agent_send(spans->source, SPANS_STOPPED, &stopped, sizeof(stopped)))
			return;
	agent_say(spans->source, AGENT_PARTIAL, "its last spans could not be sent");
}

void spans_forked(struct spans *spans, bool follow)
{
	if (!spans)
		return;
	/* A child's child gets no more time than is left. */
	if (spans->state == SPANS_ON)
		spans->backlog.deadline = 0;
	spans->state = follow && spans->state != SPANS_OFF ? SPANS_HOLDING : SPANS_OFF;
	spans->life++;
	spans->names.writers = 0;
	spans->names.some_unsent = true;
	empty_backlog(&spans->backlog);
	batches_forked(spans);
}
