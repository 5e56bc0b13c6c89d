/*
 * Writes a capture for each rank of a made-up job, as 64 hosts would record it. In each step a rank
 * sleeps in "load", computes LAYERS scopes in "forward", and spins in MPI_Allreduce until the last
 * has come. The rank LATE computes 6 ms longer; with -1, none does. Every host has the same pid, a
 * boot of its own, and a wall clock that is SKEW_US further off than the one before.
 *
 *	synthetic_ranks FOLDER RANKS STEPS LAYERS LATE SKEW_US
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/units.h"
#include "base/varint.h"
#include "bpf/mpi.h"
#include "bpf/sched.h"
#include "bpf/scopes.h"
#include "capture/append.h"
#include "capture/records.h"

#define PID 4242
#define ALL_REDUCE 3 /* its place in mpi_collectives */
#define LOAD_NS NS_PER_MS
#define COMPUTE_NS (3 * NS_PER_MS)
#define JITTER_NS (300 * NS_PER_US)
#define LATE_NS (6 * NS_PER_MS)
#define EXCHANGE_NS (200 * NS_PER_US)
#define EPOCH_NS (1700000000 * NS_PER_S)

enum scope_name {
	TRAIN = 1,
	LOAD,
	FORWARD,
	LAYER
};

static long ranks, steps, layers, late, skew_us;
static int fd;
static byte_list frames, batch;
static struct ebprof_batch_header batch_header;
static uint64_t last_tick, batch_events;

static void flush_frames(void)
{
	if (capture_append(fd, &frames) != 0)
		abort();
	frames.count = 0;
}

static void put(const struct record_header *record, size_t size, const void *tail, size_t tail_size)
{
	frames_add(&frames, record, size, tail, tail_size);
	if (frames.count > 512 * KIB)
		flush_frames();
}

static void put_mark(uint8_t kind, uint64_t time)
{
	put(&(struct record_header){ .kind = kind, .time = time }, sizeof(struct record_header), "",
	    0);
}

/* `value` may be NULL. */
static void put_text(uint8_t kind, uint32_t subject, const char *key, const char *value)
{
	struct text_record record = { { .kind = kind }, subject };
	char text[128];
	int length = value ? snprintf(text, sizeof(text), "%s%c%s", key, 0, value)
			   : snprintf(text, sizeof(text), "%s", key);

	put(&record.header, sizeof(record), text, length);
}

static void put_numbered(uint8_t kind, const char *key, const char *start, long number)
{
	char value[64];

	snprintf(value, sizeof(value), "%s%ld", start, number);
	put_text(kind, 0, key, value);
}

static void put_number(uint64_t number)
{
	vec_reserve(&batch, VARINT_MAX_BYTES);
	batch.count = varint_put(batch.items + batch.count, number) - batch.items;
}

static void put_string(const char *text)
{
	put_number(strlen(text));
	while (*text)
		vec_push(&batch, *text++);
}

static void flush_batch(void)
{
	struct scopes_piece piece = { { SOURCE_ID_SCOPES, SCOPES_KEPT_PIECE, 0, PID, last_tick },
				      PID,
				      PID,
				      0x1000,
				      batch_header };

	piece.batch.fill = batch_events << 32 | batch.count;
	put(&piece.header, sizeof(piece), batch.items, batch.count);
	batch_header.sequence++;
	batch_header.events_before += batch_events;
	batch_header.base_tick = last_tick;
	batch.count = batch_events = 0;
}

/* A tick is a nanosecond here. */
static void put_scope(enum scope_name name, uint64_t from, uint64_t to)
{
	static const char *const names[] = { "train", "load", "forward", "layer" };
	bool is_first = !batch.count;

	for (size_t i = 0; is_first && i < ARRAY_SIZE(names); i++) {
		put_number(EBPROF_TAG_NAME);
		put_string("scope");
		put_string(names[i]);
	}
	put_number(EBPROF_TAG_SCOPE);
	put_number(to - last_tick);
	put_number(name);
	put_number(to - from);
	last_tick = to;
	batch_events++;
	if (batch.count > EBPROF_BATCH_BYTES - 100)
		flush_batch();
}

static uint64_t jitter(long rank, long step, uint64_t most)
{
	uint64_t mixed = (uint64_t)(rank * 1000003 + step + 1) * 0x9e3779b97f4a7c15;

	return (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 / 65536 % most;
}

static uint64_t work_ns(long rank, long step)
{
	return LOAD_NS + COMPUTE_NS + jitter(rank, step, JITTER_NS) + (rank == late ? LATE_NS : 0);
}

static void put_step(long rank, long step, uint64_t start, uint64_t end)
{
	uint64_t loaded = start + LOAD_NS, arrival = start + work_ns(rank, step);
	uint64_t each = (arrival - loaded) / (uint64_t)MAX(layers, 1);
	struct mpi_call call = { { SOURCE_ID_MPI, MPI_CALL_RETURNED, 0, PID, arrival },
				 end - arrival,
				 1,
				 4096,
				 PID,
				 ALL_REDUCE,
				 MPI_CALL_HAS_BYTES | MPI_CALL_HAS_COMMUNICATOR |
					 MPI_CALL_IN_WORLD };
	struct sched_record turn = { { SOURCE_ID_SCHED, SCHED_CYCLE, 0, PID, end },
				     { start,
				       loaded,
				       loaded,
				       PID,
				       { .cause = CAUSE_WOKEN_BY_INTERRUPT },
				       .off_state = 'S',
				       .end_state = 'S',
				       .priority = 120,
				       .asleep_in = ASLEEP_TIMER } };

	put_scope(LOAD, start, loaded);
	for (long layer = 0; layer < layers; layer++)
		put_scope(LAYER, loaded + layer * each, loaded + layer * each + each / 4);
	put_scope(FORWARD, loaded, arrival);
	put_scope(TRAIN, start, end);
	put(&call.header, sizeof(call), "", 0);
	put(&turn.header, sizeof(turn), "", 0);
}

static void put_clocks(long rank, uint64_t time, uint64_t since_start)
{
	struct clocks_record clocks = { { .kind = RECORD_CLOCKS, .time = time },
					EPOCH_NS + since_start + rank * skew_us * NS_PER_US,
					time,
					time };

	put(&clocks.header, sizeof(clocks), "", 0);
}

/* `ends` count from the start of the job. */
static void write_rank(long rank, const uint64_t *ends)
{
	uint64_t start = (100 + 7 * (uint64_t)rank) * NS_PER_S, length = ends[steps] + NS_PER_MS;
	struct thread_record thread = { { .kind = RECORD_THREAD_FOUND, .tid = PID, .time = start },
					PID,
					PID,
					.name = "trainer" };

	put_clocks(rank, start, 0);
	put_numbered(RECORD_FACT, FACT_HOST, "node", rank);
	put_numbered(RECORD_FACT, FACT_BOOT, "boot-", rank);
	put_text(RECORD_FACT, 0, FACT_STEP, "train");
	put_numbered(RECORD_LABEL, "rank", "", rank);
	put_numbered(RECORD_LABEL, "world_size", "", ranks);
	put_text(RECORD_SOURCE_OK, SOURCE_ID_SCOPES, "scopes", NULL);
	put_text(RECORD_SOURCE_OK, SOURCE_ID_SCHED, "sched", NULL);
	put_text(RECORD_SOURCE_OK, SOURCE_ID_MPI, "mpi", NULL);
	put(&thread.header, sizeof(thread), "", 0);
	put_mark(RECORD_START, start);
	batch_header = (struct ebprof_batch_header){ .stream = start, .base_tick = start };
	last_tick = start;
	for (long step = 0; step < steps; step++)
		put_step(rank, step, start + ends[step], start + ends[step + 1]);
	flush_batch();
	put_mark(RECORD_END, start + length);
	put_clocks(rank, start + length, length);
	put_mark(RECORD_CLOSE, start + length);
	flush_frames();
}

int main(int argc, char **argv)
{
	long *const numbers[] = { &ranks, &steps, &layers, &late, &skew_us };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		*numbers[i] = strtol(argv[i + 2], NULL, 10);

	uint64_t *ends = xcalloc(steps + 1, sizeof(*ends));

	ends[0] = NS_PER_MS;
	for (long step = 0; step < steps; step++)
		for (long rank = 0; rank < ranks; rank++)
			ends[step + 1] =
				MAX(ends[step + 1], ends[step] + work_ns(rank, step) + EXCHANGE_NS);
	for (long rank = 0; rank < ranks; rank++) {
		char *path = xasprintf("%s/%03ld.ebprof", argv[1], rank);

		fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
		write_rank(rank, ends);
		close(fd);
		free(path);
	}
	free(ends);
	return 0;
}
