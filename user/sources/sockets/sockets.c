/* The part of the net source that follows the target's connections. See bpf/sockets.bpf.c. */
#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "bpf/sockets_watch.h"
#include "record/readings.h"
#include "record/tap.h"
#include "sockets.skel.h"
#include "sources/sockets/decoder.h"
#include "sources/sockets/ledger.h"
#include "sources/sockets/marks.h"
#include "sources/sockets/udp.h"

/* With very many sockets, each kind of pass is made less often, to keep it to 1% of a CPU. */
#define TIMES_ITS_COST 100
#define MAX_SAMPLE_INTERVAL (900 * NS_PER_MS)
#define MAX_SEARCH_INTERVAL (10 * NS_PER_S)

/* One of the two iterators. */
struct pass {
	struct bpf_link *link;
	uint64_t max_interval;
	uint64_t due, last_cost;
	bool skipped; /* at the latest tick */
};

struct sockets {
	struct recorder *recorder;
	struct sockets_bpf *bpf;
	struct ring_buffer *news;
	VEC(struct watch) watches;
	size_t read_already; /* the watches that a pass leaves out */
	struct pass search, sample;
	struct ledger *ledger;
	struct udp_counting udp;
	struct marks marks;
	uint64_t next_save;
};

static uint64_t ns_of(struct timespec time)
{
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* The coarse clocks advance once a jiffy. */
static uint64_t jiffy_ns(void)
{
	struct timespec time = { 0 };

	clock_getres(CLOCK_MONOTONIC_COARSE, &time);
	return ns_of(time);
}

static void take_reading(struct sockets *sockets, const struct flow *reading)
{
	ledger_add(sockets->ledger, reading);
	marks_notice(&sockets->marks, reading);
}

static int on_news(void *context, void *data, size_t size)
{
	struct sockets *sockets = context;

	if (size == sizeof(struct watch))
		vec_push(&sockets->watches, *(const struct watch *)data);
	else
		take_reading(sockets, data);
	return 0;
}

/* Runs an iterator until it asks for a break, which is -EAGAIN. It writes nothing. */
static int step(int fd)
{
	char byte;

	return read(fd, &byte, 1) < 0 ? -errno : 0;
}

static int search_files(struct sockets *sockets, int fd)
{
	int result;

	memset(&sockets->bpf->bss->place, 0, sizeof(sockets->bpf->bss->place));
	while ((result = step(fd)) == -EAGAIN)
		ring_buffer__consume(sockets->news);
	__atomic_fetch_add(&sockets->bpf->bss->searches, 1, __ATOMIC_SEQ_CST);
	return result;
}

static int read_watched(struct sockets *sockets, int fd)
{
	struct watch_batch *batch = &sockets->bpf->bss->batch;
	size_t kept = sockets->read_already, count = sockets->watches.count;
	int result = -EAGAIN;

	for (size_t first = kept; first < count; first += WATCH_BATCH) {
		batch->count = MIN(count - first, WATCH_BATCH);
		memcpy(batch->watches, sockets->watches.items + first,
		       batch->count * sizeof(struct watch));
		memset(batch->results, WATCH_IDLE, sizeof(batch->results));
		result = result == -EAGAIN ? step(fd) : result;
		for (size_t i = 0; i < batch->count; i++) {
			if (batch->results[i] == WATCH_READ)
				take_reading(sockets, &batch->readings[i]);
			if (batch->results[i] != WATCH_OVER)
				sockets->watches.items[kept++] = batch->watches[i];
		}
	}
	sockets->watches.count = kept;
	return result == -EAGAIN ? 0 : result;
}

static void run(struct sockets *sockets, struct pass *pass, int (*work)(struct sockets *, int),
		uint64_t now)
{
	uint64_t before = clock_thread_cpu_time();
	int fd = bpf_iter_create(bpf_link__fd(pass->link));
	int failure = fd < 0 ? fd : work(sockets, fd);

	if (fd >= 0)
		close(fd);
	if (failure)
		recorder_partial(sockets->recorder, SOURCE_ID_SOCKETS,
				 "the target's sockets could not be read: %s", strerror(-failure));

	uint64_t cost = clock_thread_cpu_time() - before;

	/* The first is dearer than the rest, since every socket is new to it. */
	pass->due = now + MIN(TIMES_ITS_COST * MIN(cost, pass->last_cost), pass->max_interval);
	pass->last_cost = cost;
	pass->skipped = false;
}

static void search(struct sockets *sockets, uint64_t now)
{
	run(sockets, &sockets->search, search_files, now);
	if (!udp_counting_update(&sockets->udp, sockets->bpf->bss->uses_udp, now))
		ledger_interrupt(sockets->ledger, FLOW_UDP);
}

static void sample(struct sockets *sockets)
{
	uint64_t now = clock_now();

	ring_buffer__consume(sockets->news);
	run(sockets, &sockets->sample, read_watched, now);
	ring_buffer__consume(sockets->news);
	ledger_end_round(sockets->ledger, now);
	if (now >= sockets->next_save) {
		ledger_save(sockets->ledger);
		sockets->next_save = now + MAX_SAMPLE_INTERVAL - HOST_INTERVAL;
	}
}

static void tick(void *self, uint64_t now)
{
	struct sockets *sockets = self;

	/* The counts start from the first search. */
	if (!sockets->ledger) {
		sockets->ledger = ledger_new(sockets->recorder, jiffy_ns(), now);
		search(sockets, now);
		ledger_save(sockets->ledger);
		sockets->sample.skipped = true;
		return;
	}
	sockets->search.skipped = sockets->sample.skipped = true;
	if (now >= sockets->search.due)
		search(sockets, now);
	if (now >= sockets->sample.due)
		sample(sockets);
	else
		ring_buffer__consume(sockets->news);
	marks_tick(&sockets->marks, now);
}

/* A tap's window may end here, and is not about connections that closed long ago. */
static void poll_flows(void *self, uint64_t now)
{
	struct sockets *sockets = self;

	if (!recorder_tap(sockets->recorder))
		return;
	sample(sockets);
	ledger_save(sockets->ledger);
	ledger_forget_closed(sockets->ledger);
}

static void finish(void *self, uint64_t end)
{
	struct sockets *sockets = self;

	marks_save(&sockets->marks, end);
	marks_stop(&sockets->marks);
	if (sockets->sample.skipped)
		sample(sockets);
	/* Last, since it is slow and the counts run on meanwhile. */
	if (sockets->search.skipped) {
		sockets->read_already = sockets->watches.count;
		search(sockets, end);
		sample(sockets);
	}
	udp_counting_stop(&sockets->udp);
	ledger_save(sockets->ledger);
	if (sockets->bpf->bss->untracked)
		recorder_partial(sockets->recorder, SOURCE_ID_SOCKETS,
				 "some sockets were left out for lack of room; at most %s can be "
				 "followed at once",
				 format_count(FLOWS_TRACKED).text);
}

static int open_readers(struct sockets *sockets, struct error *error)
{
	struct sockets_bpf *bpf = sockets->bpf;

	sockets->search.link = bpf_program__attach_iter(bpf->progs.search, NULL);
	if (sockets->search.link)
		sockets->sample.link = bpf_program__attach_iter(bpf->progs.sample, NULL);
	if (sockets->sample.link)
		sockets->news =
			ring_buffer__new(bpf_map__fd(bpf->maps.news), on_news, sockets, NULL);
	if (!sockets->news)
		return error_set(error, errno, "cannot set up the reading of sockets: %s",
				 strerror(errno));
	return 0;
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct sockets *sockets = *self = xcalloc(1, sizeof(*sockets));
	struct sockets_bpf *bpf = sockets_bpf__open_opts(recorder_open_options(recorder));

	*sockets = (struct sockets){ recorder, bpf, .search.max_interval = MAX_SEARCH_INTERVAL,
				     .sample.max_interval = MAX_SAMPLE_INTERVAL };
	if (!bpf)
		return error_set(error, errno, "cannot open its BPF programs: %s", strerror(errno));
	udp_counting_prepare(&sockets->udp, recorder, options, bpf);
	marks_prepare(&sockets->marks, recorder, bpf);
	bpf_program__set_autoattach(bpf->progs.search, false);
	bpf_program__set_autoattach(bpf->progs.sample, false);

	int failure = recorder_load(recorder, bpf->obj, error) ?: open_readers(sockets, error);

	if (failure)
		return failure;
	recorder_every(recorder, HOST_INTERVAL, tick, sockets);
	return 0;
}

static void destroy(void *self)
{
	struct sockets *sockets = self;

	udp_counting_stop(&sockets->udp);
	marks_stop(&sockets->marks);
	ledger_free(sockets->ledger);
	ring_buffer__free(sockets->news);
	vec_free(&sockets->watches);
	bpf_link__destroy(sockets->search.link);
	bpf_link__destroy(sockets->sample.link);
	sockets_bpf__destroy(sockets->bpf);
	free(sockets);
}

const struct source sockets_source = {
	.name = "net",
	.id = SOURCE_ID_SOCKETS,
	.decoder = &sockets_decoder,
	.prepare = prepare,
	.poll = poll_flows,
	.finish = finish,
	.destroy = destroy,
};
