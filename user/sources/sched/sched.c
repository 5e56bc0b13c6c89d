/* The scheduler source. The kernel reports changes, and this file the states between them. */
#include "sources/sched/sched.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/table.h"
#include "base/units.h"
#include "bpf/sched.h"
#include "sched.skel.h"
#include "sources/sched/decoder.h"

#define BATCH 1024
/* A thread that is running gains a tick of CPU time well within this. */
#define TIME_TO_SHOW_CPU_USE (50 * NS_PER_MS)

/* Running or runnable when first seen, and with no event yet that tells which. */
struct busy_thread {
	pid_t tid;
	uint64_t since, cpu_time_ticks;
};

struct sched {
	struct recorder *recorder;
	struct sched_bpf *bpf;
	struct bpf_link *first_sleeps;
	int threads_fd;
	struct table seeded; /* the pids whose threads' first states were read */
	bool has_new_sleepers;
	VEC(struct busy_thread) busy;
};

int sched_load(struct recorder *recorder, bool sends_cycles, struct sched_bpf **loaded,
	       struct error *error)
{
	const struct kernel_features *features = recorder_features(recorder);
	struct sched_bpf *bpf = *loaded = sched_bpf__open_opts(recorder_open_options(recorder));

	if (!bpf)
		return error_set(error, errno, "cannot open its BPF programs: %s", strerror(errno));
	bpf->rodata->preempt_count_offset = features->preempt_count_offset;
	bpf->rodata->interrupt_bits = features->interrupt_bits;
	bpf->rodata->switch_gives_state = features->switch_gives_state;
	bpf->rodata->sends_cycles = sends_cycles;
	bpf_program__set_autoattach(bpf->progs.name_first_sleeps, false);
	bpf_program__set_autoload(bpf->progs.name_first_sleeps, sends_cycles);
	return recorder_load(recorder, bpf->obj, error);
}

struct sched_bpf *sched_loaded(const struct recorder *recorder)
{
	const struct sched *sched = recorder_source(recorder, SOURCE_ID_SCHED);

	return sched ? sched->bpf : NULL;
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct sched *sched = *self = xcalloc(1, sizeof(*sched));

	sched->recorder = recorder;
	sched->seeded = TABLE_OF(pid_t, bool);

	int failure = sched_load(recorder, true, &sched->bpf, error);

	if (failure)
		return failure;
	sched->threads_fd = bpf_map__fd(sched->bpf->maps.threads);
	sched->first_sleeps = bpf_program__attach_iter(sched->bpf->progs.name_first_sleeps, NULL);
	return 0;
}

static bool has_events(const struct sched *sched, pid_t tid)
{
	struct sched_thread thread;

	return bpf_map_lookup_elem(sched->threads_fd, &tid, &thread) == 0;
}

/* A thread with no event since it became a target has been in this state all along. */
static void seed_thread(struct sched *sched, pid_t pid, pid_t tid, uint64_t now)
{
	struct task_status status;

	if (has_events(sched, tid) || task_read_status(tid, &status) != 0 ||
	    strchr("ZX", status.state))
		return;

	struct sched_thread blocked = {
		{ .off = SCHED_LONG_AGO, .pid = pid, .off_state = status.state }
	};

	sched->has_new_sleepers |= status.state != 'R';
	if (status.state == 'R')
		vec_push(&sched->busy, (struct busy_thread){ tid, now, status.cpu_time_ticks });
	else if (bpf_map_update_elem(sched->threads_fd, &tid, &blocked, BPF_NOEXIST) == -E2BIG)
		recorder_partial(sched->recorder, SOURCE_ID_SCHED,
				 "the target has more threads than can be tracked");
}

/* The iterator prints nothing. The kernel says EAGAIN after a million threads of that. */
static void name_first_sleeps(struct sched *sched)
{
	int fd = sched->first_sleeps ? bpf_iter_create(bpf_link__fd(sched->first_sleeps)) : -1;
	char nothing;

	sched->has_new_sleepers = false;
	if (fd < 0) {
		recorder_note(sched->recorder, SOURCE_ID_SCHED,
			      "sleeps that began before the recording do not say what they are in");
		return;
	}
	while (read(fd, &nothing, 1) < 0 && (errno == EAGAIN || errno == EINTR))
		;
	close(fd);
}

static void seed_new_processes(void *self, uint64_t now)
{
	struct sched *sched = self;
	pid_list tids = { 0 };

	for (size_t i = 0; i < recorder_process_count(sched->recorder); i++) {
		pid_t pid = recorder_process_at(sched->recorder, i)->pid;

		if (table_get(&sched->seeded, &pid))
			continue;
		table_put(&sched->seeded, &pid);
		tids.count = 0;
		process_list_threads(pid, &tids);
		vec_for_each(tid, &tids)
			seed_thread(sched, pid, *tid, now);
	}
	vec_free(&tids);
	if (sched->has_new_sleepers)
		name_first_sleeps(sched);
}

static void write_open(struct sched *sched, uint32_t tid, const struct sched_cycle *cycle,
		       uint64_t now)
{
	struct sched_record record = { { SOURCE_ID_SCHED, SCHED_OPEN, cycle->cpu, tid, now },
				       *cycle };

	recorder_write(sched->recorder, &record.header, sizeof(record), NULL, 0);
}

/* One that never left its CPU and one that never got one look alike, but for their CPU time. */
static void write_busy_threads(struct sched *sched, uint64_t now)
{
	struct task_status status;

	for (size_t i = sched->busy.count; i--;) {
		struct busy_thread *busy = &sched->busy.items[i];

		if (task_read_status(busy->tid, &status) != 0 || has_events(sched, busy->tid)) {
			*busy = sched->busy.items[--sched->busy.count];
			continue;
		}

		struct sched_cycle cycle = { .woken = SCHED_LONG_AGO,
					     .on = status.cpu_time_ticks > busy->cpu_time_ticks
							   ? SCHED_LONG_AGO
							   : 0,
					     .pid = status.pid,
					     .cpu = status.cpu,
					     .priority = status.priority };

		if (cycle.on || now - busy->since >= TIME_TO_SHOW_CPU_USE)
			write_open(sched, busy->tid, &cycle, now);
	}
}

void sched_visit_threads(const struct sched_bpf *bpf, sched_visitor *visit, void *context,
			 uint64_t now)
{
	struct sched_thread *threads = xcalloc(BATCH, sizeof(*threads));
	uint32_t tids[BATCH], position;
	int failure = 0;

	for (bool first = true; !failure; first = false) {
		uint32_t count = BATCH;

		failure = bpf_map_lookup_batch(bpf_map__fd(bpf->maps.threads),
					       first ? NULL : &position, &position, tids, threads,
					       &count, NULL);
		for (uint32_t i = 0; (!failure || failure == -ENOENT) && i < count; i++)
			visit(context, tids[i], &threads[i], now);
	}
	free(threads);
}

static void write_open_cycle(void *sched, uint32_t tid, const struct sched_thread *thread,
			     uint64_t now)
{
	write_open(sched, tid, &thread->cycle, now);
}

static void write_open_cycles(struct sched *sched, uint64_t now)
{
	sched_visit_threads(sched->bpf, write_open_cycle, sched, now);
}

static void poll_threads(void *self, uint64_t now)
{
	seed_new_processes(self, now);
	write_busy_threads(self, now);
	write_open_cycles(self, now);
}

static void finish(void *self, uint64_t end)
{
	seed_new_processes(self, end);
	write_busy_threads(self, end);
}

static void stop(void *self, uint64_t end)
{
	write_open_cycles(self, end);
}

static void forget(void *self, pid_t pid)
{
	struct sched *sched = self;
	pid_list tids = { 0 };

	table_remove(&sched->seeded, &pid);
	/* One that has left the cgroup sends no exit, and would stay in its last state for ever. */
	if (!recorder_is_target(sched->recorder, pid) && process_is_alive(pid))
		process_list_threads(pid, &tids);
	vec_for_each(tid, &tids)
		bpf_map_delete_elem(sched->threads_fd, tid);
	vec_free(&tids);
}

static void destroy(void *self)
{
	struct sched *sched = self;

	bpf_link__destroy(sched->first_sleeps);
	sched_bpf__destroy(sched->bpf);
	table_free(&sched->seeded);
	vec_free(&sched->busy);
	free(sched);
}

const struct source sched_source = {
	.name = "sched",
	.id = SOURCE_ID_SCHED,
	.decoder = &sched_decoder,
	.prepare = prepare,
	.forget = forget,
	.start = seed_new_processes,
	.poll = poll_threads,
	.finish = finish,
	.stop = stop,
	.destroy = destroy,
};
