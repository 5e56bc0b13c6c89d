#include "record/rings.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "capture/format.h"

#define CPUS_PER_RING 16
#define DEFAULT_RING_SIZE (32 * MIB)
#define MIN_RING_SIZE (64 * KIB) /* a few batches of scopes */
#define MAX_RING_SIZE GIB
/* The reader sleeps no longer than a writer of this many bytes a microsecond needs to fill it. */
#define FASTEST_FILL 2000
#define MIN_PAUSE_US 500
#define MAX_PAUSE_US 20000

struct ring {
	struct rings *all;
	int fd;
	_Atomic unsigned long *consumed, *produced;
	const char *data; /* mapped twice in a row, so nothing has to wrap */
	unsigned long mark;
	pthread_t reader;
	bool reading;
};

struct rings {
	struct ring_plan plan;
	int map_fd;
	struct capture_writer *writer;
	_Atomic bool ending;
	struct ring ring[];
};

struct ring_plan rings_plan(uint32_t cpus, uint64_t total_size, uint32_t count)
{
	struct ring_plan plan = { .cpus_per_ring = count ? howmany(cpus, count) : CPUS_PER_RING,
				  .size = MIN_RING_SIZE };

	plan.count = howmany(cpus, plan.cpus_per_ring);

	uint64_t share = total_size ? total_size / plan.count : DEFAULT_RING_SIZE;

	while (plan.size * 2 <= MIN(share, MAX_RING_SIZE))
		plan.size *= 2;
	return plan;
}

static int open_ring(struct ring *ring, uint64_t size)
{
	size_t page = getpagesize();

	ring->fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ebprof_ring", 0, 0, size, NULL);
	if (ring->fd < 0)
		return ring->fd;

	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);

	if (consumer == MAP_FAILED)
		return -errno;
	ring->consumed = consumer;

	char *producer = mmap(NULL, page + 2 * size, PROT_READ, MAP_SHARED, ring->fd, (off_t)page);

	if (producer == MAP_FAILED)
		return -errno;
	ring->produced = (void *)producer;
	ring->data = producer + page;
	return 0;
}

static int open_map(struct rings *rings)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = rings->ring[0].fd);
	uint32_t count = rings->plan.count;

	rings->map_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "ebprof_rings", sizeof(uint32_t),
				       sizeof(uint32_t), count, &options);
	if (rings->map_fd < 0)
		return rings->map_fd;

	/* In one batch, because the kernel waits for a grace period after each update. */
	uint32_t *keys = xcalloc(2 * (size_t)count, sizeof(*keys)), *fds = keys + count;

	for (uint32_t i = 0; i < count; i++) {
		keys[i] = i;
		fds[i] = rings->ring[i].fd;
	}

	int failure = bpf_map_update_batch(rings->map_fd, keys, fds, &count, NULL);

	/* Kernels before 5.19 have no batches for this kind of map. */
	if (failure) {
		failure = 0;
		for (uint32_t i = 0; !failure && i < rings->plan.count; i++)
			failure = bpf_map_update_elem(rings->map_fd, &keys[i], &fds[i], 0);
	}
	free(keys);
	return failure;
}

int rings_new(struct ring_plan plan, struct rings **result, struct error *error)
{
	struct rings *rings = xcalloc(1, sizeof(*rings) + plan.count * sizeof(struct ring));
	int failure = 0;

	rings->plan = plan;
	rings->map_fd = -1;
	for (uint32_t i = 0; i < plan.count; i++) {
		rings->ring[i] = (struct ring){ .all = rings, .fd = -1 };
		failure = failure ?: open_ring(&rings->ring[i], plan.size);
	}
	failure = failure ?: open_map(rings);
	if (failure) {
		rings_free(rings);
		return error_set(error, failure,
				 "cannot make a ring buffer of %s: %s; try a smaller --buffer-size",
				 format_size(plan.size).text, strerror(-failure));
	}
	*result = rings;
	return 0;
}

int rings_map_fd(const struct rings *rings)
{
	return rings->map_fd;
}

/* Writes one chunk straight from the ring, and returns its size. */
static size_t move_chunk(struct ring *ring)
{
	struct rings *rings = ring->all;
	unsigned long start = *ring->consumed;
	size_t queued = *ring->produced - start, size = 0;
	/* Space comes back only after the write, so a small ring must not go all at once. */
	size_t most = MIN(CHUNK_MAX_BYTES, rings->plan.size / 2);
	const char *frames = ring->data + (start & (rings->plan.size - 1));

	while (size < queued) {
		const struct frame_header *frame = (const void *)(frames + size);
		uint32_t header = __atomic_load_n(&frame->size, __ATOMIC_ACQUIRE);

		if (header & FRAME_BUSY || (size && size + frame_bytes(header) > most))
			break;
		size += frame_bytes(header);
	}
	if (size) {
		capture_writer_append(rings->writer, ring - rings->ring + 1, frames, size);
		*ring->consumed = start + size;
	}
	return size;
}

static void *read_ring(void *context)
{
	struct ring *ring = context;
	uint64_t size = ring->all->plan.size;

	while (!ring->all->ending) {
		/* While it keeps up, waiting makes the writes few and large. */
		if (!move_chunk(ring) ||
		    *ring->produced - *ring->consumed < MIN(CHUNK_MAX_BYTES / 4, size / 4))
			usleep(MAX(MIN_PAUSE_US, MIN(MAX_PAUSE_US, size / FASTEST_FILL)));
	}
	while (move_chunk(ring))
		;
	return NULL;
}

int rings_start(struct rings *rings, struct capture_writer *writer, struct error *error)
{
	rings->writer = writer;
	for (struct ring *ring = rings->ring; ring < rings->ring + rings->plan.count; ring++) {
		int failure = pthread_create(&ring->reader, NULL, read_ring, ring);

		if (failure)
			return error_set(error, failure,
					 "cannot start a thread: %s; raise the limit on processes",
					 strerror(failure));
		ring->reading = true;
	}
	return 0;
}

void rings_mark(struct rings *rings)
{
	for (uint32_t i = 0; rings && i < rings->plan.count; i++)
		rings->ring[i].mark = *rings->ring[i].produced;
}

bool rings_have_passed_mark(const struct rings *rings)
{
	for (uint32_t i = 0; rings && i < rings->plan.count; i++)
		if (*rings->ring[i].consumed < rings->ring[i].mark)
			return false;
	return true;
}

void rings_free(struct rings *rings)
{
	size_t page = getpagesize();

	if (!rings)
		return;
	rings->ending = true;
	for (struct ring *ring = rings->ring; ring < rings->ring + rings->plan.count; ring++) {
		if (ring->reading)
			pthread_join(ring->reader, NULL);
		if (ring->produced)
			munmap((void *)ring->produced, page + 2 * rings->plan.size);
		if (ring->consumed)
			munmap((void *)ring->consumed, page);
		if (ring->fd >= 0)
			close(ring->fd);
	}
	if (rings->map_fd >= 0)
		close(rings->map_fd);
	free(rings);
}
