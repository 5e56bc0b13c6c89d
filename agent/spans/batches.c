/*
 * Each thread appends marks to its own batch, and sends it when it is full. The agent's thread
 * sends what has come meanwhile. Whichever of the two moves `claim` past some marks is to send
 * them.
 */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/spans/state.h"
#include "base/varint.h"

#define BATCH_BYTES 24000
#define LONGEST_MARK (3 * VARINT_MAX_BYTES + 2 + SPAN_MAX_ARG_BYTES)
#define SWEEP_TRIES 16

union claim {
	struct {
		uint32_t sequence; /* of the next piece */
		uint16_t bytes, begins;
	};
	uint64_t whole;
};

struct progress {
	struct spans_piece piece; /* `size` counts from the start of the batch */
	uint32_t life, begins;
};

struct batch {
	struct batch *next;
	struct spans *spans;
	bool taken;
	bool hides_a_gap; /* a piece was lost, and no later one has shown that */
	uint32_t changes; /* odd while its thread writes */
	struct progress progress;
	union claim claim;
	uint8_t bytes[sizeof(struct spans_piece) + BATCH_BYTES]; /* room for a header, then marks */
};

static uint8_t *marks_of(struct batch *batch)
{
	return batch->bytes + sizeof(struct spans_piece);
}

/* `message` has the marks after room for a header. */
static bool send_piece(struct batch *batch, struct progress progress, union claim from,
		       uint8_t *message)
{
	progress.piece.sequence = from.sequence;
	progress.piece.size -= from.bytes;
	memcpy(message, &progress.piece, sizeof(progress.piece));
	STORE(batch->hides_a_gap, false);
	if (spans_deliver(batch->spans, message, sizeof(progress.piece) + progress.piece.size))
		return true;
	spans_lose(batch->spans, progress.begins - from.begins);
	STORE(batch->hides_a_gap, true);
	return false;
}

/* Returns how far the agent's thread had got. */
static union claim start_over(struct batch *batch)
{
	union claim from = { .whole = LOAD(batch->claim.whole) };

	while (!__atomic_compare_exchange_n(&batch->claim.whole, &from.whole,
					    (union claim){ { from.sequence + 1 } }.whole, true,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		;
	batch->progress.piece.size = batch->progress.begins = 0;
	return from;
}

static __attribute__((noinline)) void send_own(struct batch *batch)
{
	struct progress progress = batch->progress;
	union claim from = start_over(batch);

	send_piece(batch, progress, from, batch->bytes + from.bytes);
}

static void begin_change(struct batch *batch)
{
	__atomic_store_n(&batch->changes, batch->changes + 1, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

static void end_change(struct batch *batch)
{
	STORE(batch->changes, batch->changes + 1);
}

static struct batch *take_batch(struct spans *spans)
{
	struct batch *batch = LOAD(spans->batches);

	for (; batch; batch = batch->next)
		if (!LOAD(batch->taken) &&
		    !__atomic_exchange_n(&batch->taken, true, __ATOMIC_ACQUIRE))
			return batch;
	batch = mmap(NULL, sizeof(*batch), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (batch == MAP_FAILED)
		return NULL;
	batch->spans = spans;
	batch->taken = true;
	while (!__atomic_compare_exchange_n(&spans->batches, &batch->next, batch, true,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		;
	return batch;
}

/* For a thread's first mark of a recording. */
static __attribute__((noinline)) struct batch *join(struct spans *spans, struct batch *batch)
{
	int saved = errno;

	if (!batch && (batch = take_batch(spans)) && pthread_setspecific(spans->batch_key, batch)) {
		STORE(batch->taken, false);
		batch = NULL;
	}
	if (batch) {
		begin_change(batch);
		start_over(batch);
		batch->hides_a_gap = false;
		batch->progress.life = LOAD(spans->life);
		batch->progress.piece =
			(struct spans_piece){ spans->recording, spans_now(spans),
					      .stream = __atomic_add_fetch(&spans->streams, 1,
									   __ATOMIC_RELAXED),
					      .inner_tid = (uint32_t)syscall(SYS_gettid) };
		end_change(batch);
	}
	errno = saved;
	return batch;
}

/* NULL without memory, or in a signal handler that has interrupted a mark. */
static inline struct batch *own_batch(struct spans *spans)
{
	struct batch *batch = pthread_getspecific(spans->batch_key);

	if (batch && batch->changes % 2)
		return NULL;
	return batch && batch->progress.life == LOAD(spans->life) ? batch : join(spans, batch);
}

/* A thread's ticks always rise, so they give the order of its marks. */
static inline uint8_t *open_mark(struct batch *batch, unsigned flags, uint64_t key)
{
	struct spans_piece *piece = &batch->progress.piece;
	uint64_t delta = MAX((int64_t)(spans_now(batch->spans) - piece->last_tick), 1);
	uint8_t *out = marks_of(batch) + piece->size;

	begin_change(batch);
	piece->last_tick += delta;
	out = varint_put(out, delta << MARK_FLAG_BITS | flags | (key ? MARK_KEYED : 0));
	if (key) {
		out = varint_put(out, zigzag_encode((int64_t)(key - piece->last_key)));
		piece->last_key = key;
	}
	return out;
}

static inline void close_mark(struct batch *batch, const uint8_t *end)
{
	batch->progress.piece.size = end - marks_of(batch);
	if (batch->progress.piece.size > BATCH_BYTES - LONGEST_MARK)
		send_own(batch);
	end_change(batch);
	if (!LOAD(batch->spans->stirred)) {
		__atomic_store_n(&batch->spans->stirred, true, __ATOMIC_SEQ_CST);
		agent_set_settled(batch->spans->source, false);
	}
}

/* NULL if a span of this name is not to be recorded, or cannot be. */
static inline struct batch *batch_for(struct spans *spans, span_name name)
{
	if (LOAD(spans->state) == SPANS_OFF)
		return NULL;

	struct batch *batch = own_batch(spans);

	if ((name ^ LOAD(spans->epoch)) >> NAME_NUMBER_BITS)
		return NULL;
	if (!batch)
		spans_lose(spans, 1);
	return batch;
}

void spans_add(struct spans *spans, span_name name, uint64_t start, uint64_t end)
{
	struct batch *batch = batch_for(spans, name);

	if (!batch)
		return;

	uint8_t *out = varint_put(open_mark(batch, MARK_WHOLE, 0), name % (1 << NAME_NUMBER_BITS));

	out = varint_put(out, batch->progress.piece.last_tick - start);
	batch->progress.begins++;
	close_mark(batch, varint_put(out, end - start));
}

void spans_begin(struct spans *spans, span_name name, uint64_t key, struct fields args)
{
	struct batch *batch = batch_for(spans, name);

	if (!batch)
		return;

	uint8_t *out = open_mark(batch, MARK_BEGIN | (args.count ? MARK_ARGS : 0), key);

	out = varint_put(out, name % (1 << NAME_NUMBER_BITS));
	if (args.count) {
		char *packed = (char *)out + sizeof(uint16_t);
		uint16_t size = args_pack(packed, args) - packed;

		out = (uint8_t *)mempcpy(out, &size, sizeof(size)) + size;
	}
	batch->progress.begins++;
	close_mark(batch, out);
}

void spans_begin_earlier(struct spans *spans, span_name name, uint64_t key, uint32_t inner_tid)
{
	spans_begin(spans, name, key, FIELDS(field_uint(SPANS_FOUND_ON, inner_tid)));
}

void spans_end(struct spans *spans, uint64_t key)
{
	struct batch *batch = LOAD(spans->state) == SPANS_OFF ? NULL : own_batch(spans);

	if (batch)
		close_mark(batch, open_mark(batch, 0, key));
}

void batch_on_thread_exit(void *own)
{
	struct batch *batch = own;

	if (batch->changes % 2 == 0)
		begin_change(batch);
	if (batch->progress.life == LOAD(batch->spans->life) && spans_are_on(batch->spans))
		send_own(batch);
	end_change(batch);
	STORE(batch->taken, false);
}

static bool try_to_sweep(struct batch *batch)
{
	uint8_t message[sizeof(batch->bytes)];
	uint32_t changes = LOAD(batch->changes);
	struct progress progress = batch->progress;
	union claim from = { .whole = LOAD(batch->claim.whole) };
	union claim to = { { from.sequence + 1, progress.piece.size, progress.begins } };

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (changes % 2 || changes != LOAD(batch->changes))
		return false;
	if (progress.life != batch->spans->life ||
	    (to.bytes == from.bytes && !LOAD(batch->hides_a_gap)))
		return true;
	memcpy(message + sizeof(progress.piece), marks_of(batch) + from.bytes,
	       to.bytes - from.bytes);
	return __atomic_compare_exchange_n(&batch->claim.whole, &from.whole, to.whole, false,
					   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) &&
	       send_piece(batch, progress, from, message);
}

bool batches_sweep(struct spans *spans)
{
	bool all_sent = true;

	for (struct batch *batch = LOAD(spans->batches); batch; batch = batch->next) {
		int tries = 0;

		while (tries < SWEEP_TRIES && !try_to_sweep(batch))
			tries++;
		all_sent &= tries < SWEEP_TRIES;
	}
	return all_sent;
}

void batches_forked(struct spans *spans)
{
	const struct batch *own = pthread_getspecific(spans->batch_key);

	for (struct batch *batch = spans->batches; batch; batch = batch->next) {
		if (batch != own) {
			batch->changes = 0;
			batch->taken = false;
		}
	}
}
