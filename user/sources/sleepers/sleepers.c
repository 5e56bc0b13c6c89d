/* The half of the samples source that is about threads that are off their CPUs. */
#include <errno.h>

#include "base/clock.h"
#include "base/units.h"
#include "bpf/sched.h"
#include "sched.skel.h"
#include "sources/python/python.h"
#include "sources/samples/worker.h"
#include "sources/sched/sched.h"
#include "sources/sleepers/decoder.h"
#include "sources/sleepers/lookout.h"
#include "sources/sleepers/programs.h"

#define START_PATIENCE (250 * NS_PER_MS)

struct sleepers {
	struct recorder *recorder;
	const struct record_options *options;
	struct sched_bpf *sched, *own_sched; /* the latter is NULL if the sched source loaded it */
	struct sleepers_bpf *bpf;
	struct sleeper_reader *reader;
	struct lookout *lookout;
	void *python; /* which is later in the table, and so is destroyed later */
	bool is_open; /* the window */
};

static int load(struct sleepers *sleepers, struct error *error)
{
	struct recorder *recorder = sleepers->recorder;
	struct sleepers_bpf *bpf = sleepers->bpf =
		sleepers_bpf__open_opts(recorder_open_options(recorder));

	if (!bpf ||
	    bpf_map__reuse_fd(bpf->maps.threads, bpf_map__fd(sleepers->sched->maps.threads)))
		return error_set(error, errno, "cannot open its BPF programs: %s", strerror(errno));
	bpf_program__set_autoattach(bpf->progs.find_sleepers, false);
	bpf_program__set_autoattach(bpf->progs.confirm, false);
	return recorder_load(recorder, bpf->obj, error);
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct sleepers *sleepers = *self = xcalloc(1, sizeof(*sleepers));
	struct sched_bpf *sched = sched_loaded(recorder);

	if (!stack_worker_of(recorder))
		return error_set(error, ENOTSUP, "sleeping threads' stacks cannot be unwound");

	int failure = sched ? 0 : sched_load(recorder, false, &sleepers->own_sched, error);

	sleepers->recorder = recorder;
	sleepers->options = options;
	sleepers->sched = sched = sched ?: sleepers->own_sched;
	failure = failure ?: load(sleepers, error);
	if (failure)
		return failure;
	sleepers->reader = sleeper_reader_new(recorder, sleepers->bpf);
	failure = lookout_new(sleepers->bpf, sleepers->reader, &sleepers->lookout, error);
	if (failure)
		return failure;
	sched->bss->sleeps_until = UINT64_MAX;
	recorder_describe(recorder, "samples: reads the stacks of sleeping threads from outside");
	return 0;
}

static void list_processes(struct sleepers *sleepers)
{
	pid_list pids = { 0 };

	for (size_t i = 0; i < recorder_process_count(sleepers->recorder); i++)
		vec_push(&pids, recorder_process_at(sleepers->recorder, i)->pid);
	lookout_set_processes(sleepers->lookout, sleepers->options->all ? NULL : &pids);
	vec_free(&pids);
}

static void start(void *self, uint64_t now)
{
	struct sleepers *sleepers = self;

	list_processes(sleepers);
	sleepers->python = recorder_source(sleepers->recorder, SOURCE_ID_PYTHON);
	sleeper_reader_set_python(sleepers->reader, sleepers->python);
	sleepers->is_open = true;
	/* A command is still a copy of ebprof, and if it cannot be run no `finish` follows. */
	if (!sleepers->options->command)
		lookout_start(sleepers->lookout, true, sleepers->options->all ? 0 : START_PATIENCE);
}

/* The first call tells that a command has been run. */
static void forget(void *self, pid_t pid)
{
	struct sleepers *sleepers = self;

	if (sleepers->is_open)
		lookout_start(sleepers->lookout, false, 0);
}

static void tick(void *self)
{
	struct sleepers *sleepers = self;

	list_processes(sleepers);
	lookout_set_missed(sleepers->lookout, sleepers->sched->bss->unseen_sleeps);
	lookout_start(sleepers->lookout, false, 0);
	sleeper_reader_flush(sleepers->reader);
}

static void write_open_sleep(void *recorder, uint32_t tid, const struct sched_thread *thread,
			     uint64_t now)
{
	const struct sched_cycle *cycle = &thread->cycle;
	uint64_t since = sched_sleep_start(cycle);
	uint64_t until = cycle->woken || cycle->on ? cycle->woken : now;
	struct sleep_record record = { { SOURCE_ID_SLEEPERS, SLEEP_OPEN, .tid = tid, .time = now },
				       since,
				       until > since ? until : 0,
				       thread->short_sleeps_ns,
				       cycle->pid,
				       cycle->off_state,
				       thread->seen_sleep == since };

	if (record.until || record.short_ns)
		recorder_write(recorder, &record.header, sizeof(record), NULL, 0);
}

/* The time must be that of the reading, since the decoder sets it against the other records'. */
static void write_open_sleeps(void *self, uint64_t unused)
{
	struct sleepers *sleepers = self;

	sched_visit_threads(sleepers->sched, write_open_sleep, sleepers->recorder, clock_now());
}

static void finish(void *self, uint64_t end)
{
	struct sleepers *sleepers = self;

	sleepers->sched->bss->sleeps_until = end;
	tick(sleepers);
	if (!lookout_finish(sleepers->lookout))
		recorder_limited(sleepers->recorder, SOURCE_ID_SLEEPERS,
				 "some threads have no stack at the start or the end, because "
				 "reading them failed or took too long; record fewer processes");
	sleeper_reader_close(sleepers->reader);
	sleeper_reader_flush(sleepers->reader);
}

static void destroy(void *self)
{
	struct sleepers *sleepers = self;

	if (sleepers->reader)
		sleeper_reader_close(sleepers->reader);
	if (!lookout_free(sleepers->lookout)) {
		python_keep(sleepers->python);
		return;
	}
	sleeper_reader_free(sleepers->reader);
	sleepers_bpf__destroy(sleepers->bpf);
	sched_bpf__destroy(sleepers->own_sched);
	free(sleepers);
}

const struct source sleepers_source = {
	.name = "samples",
	.id = SOURCE_ID_SLEEPERS,
	.decoder = &sleepers_decoder,
	.prepare = prepare,
	.forget = forget,
	.start = start,
	.tick = tick,
	.poll = write_open_sleeps,
	.finish = finish,
	.stop = write_open_sleeps,
	.destroy = destroy,
};
