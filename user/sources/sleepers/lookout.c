#include "sources/sleepers/lookout.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/units.h"
#include "sources/sleepers/programs.h"

/* Their sum is under LONG_SLEEP_NS, so a round comes during each long sleep. */
#define INTERVAL (5 * NS_PER_MS)
#define LEAST_AGE (4 * NS_PER_MS)
/* Once no long sleep has begun for this long, the rounds are fewer. */
#define QUIET_TIME NS_PER_S
#define QUIET_INTERVAL (15 * NS_PER_MS)

/* Rounds are put off, so that they and the unwinding take about a twentieth of a CPU at most. */
#define TIMES_ITS_COST 20
#define QUIET_TIMES_ITS_COST 100
#define UNWINDING_COST (20 * NS_PER_US)
#define CREDIT NS_PER_S

#define TRIES 3
#define END_PATIENCE (2 * NS_PER_S)
#define EXIT_PATIENCE (100 * NS_PER_MS)
/* With more, one iterator over the whole host is cheaper than one for each. */
#define MAX_OWN_ITERATORS 32
/* Few, so that each is still fresh when its turn comes. */
#define SIGHTINGS_AT_ONCE 8

enum stage {
	STAGE_WAITING,
	STAGE_STARTING,
	STAGE_WATCHING,
	STAGE_ENDING,
	STAGE_OVER,
};

struct lookout {
	struct sleepers_bpf *bpf;
	struct sleeper_reader *reader;
	pthread_t thread;
	bool wants_start;
	uint64_t missed; /* atomic */

	/* The thread's own. */
	struct bpf_link *whole_host;
	VEC(struct bpf_link *) iterators; /* empty if `whole_host` is in use */
	struct table done;                /* the tids that this round is through with */
	size_t read, retries;
	bool failed;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	enum stage stage;
	pid_list pids;
	bool pids_changed;
};

static struct timespec after(uint64_t ns)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	ns += time.tv_nsec;
	return (struct timespec){ time.tv_sec + (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

/* Waits until the stage is past `stage`, or the time is up. Returns the stage. */
static enum stage wait_past(struct lookout *lookout, enum stage stage, uint64_t patience)
{
	struct timespec until = after(patience);

	pthread_mutex_lock(&lookout->lock);
	while (lookout->stage <= stage && pthread_cond_clockwait(&lookout->changed, &lookout->lock,
								 CLOCK_MONOTONIC, &until) == 0)
		;
	stage = lookout->stage;
	pthread_mutex_unlock(&lookout->lock);
	return stage;
}

static void advance(struct lookout *lookout, enum stage stage)
{
	pthread_mutex_lock(&lookout->lock);
	__atomic_store_n(&lookout->stage, MAX(lookout->stage, stage), __ATOMIC_RELAXED);
	pthread_cond_broadcast(&lookout->changed);
	pthread_mutex_unlock(&lookout->lock);
}

static void close_iterators(struct lookout *lookout)
{
	vec_for_each(link, &lookout->iterators)
		bpf_link__destroy(*link);
	lookout->iterators.count = 0;
}

/* Before Linux 6.1, an iterator cannot be kept to one process. */
static void update_iterators(struct lookout *lookout)
{
	pthread_mutex_lock(&lookout->lock);
	if (lookout->pids_changed)
		close_iterators(lookout);
	for (size_t i = 0; lookout->pids_changed && i < lookout->pids.count; i++) {
		union bpf_iter_link_info only = { .task.pid = lookout->pids.items[i] };
		LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &only,
			    .link_info_len = sizeof(only));
		struct bpf_link *link =
			bpf_program__attach_iter(lookout->bpf->progs.find_sleepers, &options);

		if (!link) {
			close_iterators(lookout);
			break;
		}
		vec_push(&lookout->iterators, link);
	}
	lookout->pids_changed = false;
	pthread_mutex_unlock(&lookout->lock);
}

static void take(struct lookout *lookout, const struct round *round, struct sighting *seen)
{
	uint32_t tid = seen->taken.header.tid;

	if (table_get(&lookout->done, &tid))
		return;
	lookout->read++;
	if (sleeper_reader_read(lookout->reader, round, seen))
		table_put(&lookout->done, &tid);
	else
		lookout->retries++;
}

/* A round between the two ends gives way to the one at the end. */
static bool is_called_off(struct lookout *lookout, const struct round *round)
{
	return __atomic_load_n(&lookout->stage, __ATOMIC_RELAXED) >=
	       (round->kind == SLEEPER_MIDWAY ? STAGE_ENDING : STAGE_OVER);
}

static void iterate(struct lookout *lookout, const struct round *round, struct bpf_link *link)
{
	struct sighting seen[SIGHTINGS_AT_ONCE];
	int fd = bpf_iter_create(bpf_link__fd(link));
	ssize_t size = -1;

	while (fd >= 0 && size && !is_called_off(lookout, round)) {
		size = read(fd, seen, sizeof(seen));
		if (size < 0 && errno != EAGAIN && errno != EINTR)
			break;
		for (ssize_t i = 0; i < size / (ssize_t)sizeof(*seen); i++)
			take(lookout, round, &seen[i]);
	}
	if (size < 0 && round->kind != SLEEPER_MIDWAY)
		lookout->failed = true;
	if (fd >= 0)
		close(fd);
}

static void go_round(struct lookout *lookout, enum sleeper_record_kind kind)
{
	struct round round = { kind, clock_now() };
	int tries = kind == SLEEPER_MIDWAY ? 1 : TRIES;

	update_iterators(lookout);
	lookout->bpf->bss->asleep_before = kind == SLEEPER_MIDWAY ? round.began - LEAST_AGE : 0;
	lookout->read = 0;
	do {
		round.insists = --tries == 0 && kind != SLEEPER_MIDWAY;
		lookout->retries = 0;
		if (!lookout->iterators.count)
			iterate(lookout, &round, lookout->whole_host);
		vec_for_each(link, &lookout->iterators)
			iterate(lookout, &round, *link);
	} while (lookout->retries && tries);
	table_free(&lookout->done);
}

static void watch(struct lookout *lookout)
{
	uint64_t last_news = clock_now(), paid_until = 0, pause = INTERVAL, missed = 0;
	uint64_t used = clock_thread_cpu_time();

	while (wait_past(lookout, STAGE_WATCHING, pause) == STAGE_WATCHING) {
		uint64_t began = clock_now(), used_before = used;

		go_round(lookout, SLEEPER_MIDWAY);
		used = clock_thread_cpu_time();

		uint64_t now = clock_now();
		uint64_t cost = used - used_before + lookout->read * UNWINDING_COST;
		uint64_t missed_before = missed;

		missed = __atomic_load_n(&lookout->missed, __ATOMIC_RELAXED);
		if (lookout->read || missed != missed_before)
			last_news = now;
		paid_until = MAX(paid_until, now - CREDIT) + TIMES_ITS_COST * cost;

		uint64_t due = began + (now - last_news < QUIET_TIME
						? INTERVAL
						: MAX(QUIET_INTERVAL, QUIET_TIMES_ITS_COST * cost));

		pause = MAX(MAX(due, paid_until), now) - now;
	}
}

static void *run(void *context)
{
	struct lookout *lookout = context;
	enum stage stage;

	do
		stage = wait_past(lookout, STAGE_WAITING, NS_PER_S);
	while (stage == STAGE_WAITING);
	if (lookout->wants_start)
		go_round(lookout, SLEEPER_AT_START);
	advance(lookout, STAGE_WATCHING);
	watch(lookout);
	if (wait_past(lookout, STAGE_WATCHING, 0) == STAGE_ENDING)
		go_round(lookout, SLEEPER_AT_END);
	advance(lookout, STAGE_OVER);
	return NULL;
}

int lookout_new(struct sleepers_bpf *bpf, struct sleeper_reader *reader, struct lookout **made,
		struct error *error)
{
	struct lookout *lookout = xcalloc(1, sizeof(*lookout));

	*lookout = (struct lookout){ bpf, reader, .done = TABLE_OF(uint32_t, bool),
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .changed = PTHREAD_COND_INITIALIZER };
	lookout->whole_host = bpf_program__attach_iter(bpf->progs.find_sleepers, NULL);

	int failure =
		lookout->whole_host ? pthread_create(&lookout->thread, NULL, run, lookout) : errno;

	if (failure) {
		bpf_link__destroy(lookout->whole_host);
		free(lookout);
		return error_set(error, failure,
				 "cannot watch sleeping threads: %s; --verbose shows more",
				 strerror(failure));
	}
	*made = lookout;
	return 0;
}

bool lookout_free(struct lookout *lookout)
{
	if (!lookout)
		return true;

	struct timespec until = after(EXIT_PATIENCE);

	advance(lookout, STAGE_OVER);
	if (pthread_clockjoin_np(lookout->thread, NULL, CLOCK_MONOTONIC, &until) != 0)
		return false;
	close_iterators(lookout);
	bpf_link__destroy(lookout->whole_host);
	vec_free(&lookout->iterators);
	vec_free(&lookout->pids);
	free(lookout);
	return true;
}

void lookout_set_processes(struct lookout *lookout, const pid_list *pids)
{
	size_t count = pids && pids->count <= MAX_OWN_ITERATORS ? pids->count : 0;

	/* Only this thread changes the list, so it may read it without the lock. */
	if (count == lookout->pids.count &&
	    (!count || memcmp(pids->items, lookout->pids.items, count * sizeof(pid_t)) == 0))
		return;
	pthread_mutex_lock(&lookout->lock);
	lookout->pids.count = 0;
	for (size_t i = 0; i < count; i++)
		vec_push(&lookout->pids, pids->items[i]);
	lookout->pids_changed = true;
	pthread_mutex_unlock(&lookout->lock);
}

void lookout_set_missed(struct lookout *lookout, uint64_t missed)
{
	__atomic_store_n(&lookout->missed, missed, __ATOMIC_RELAXED);
}

void lookout_start(struct lookout *lookout, bool with_stacks, uint64_t patience)
{
	if (__atomic_load_n(&lookout->stage, __ATOMIC_RELAXED) != STAGE_WAITING)
		return;
	lookout->wants_start = with_stacks;
	advance(lookout, STAGE_STARTING);
	wait_past(lookout, STAGE_STARTING, patience);
}

bool lookout_finish(struct lookout *lookout)
{
	advance(lookout, STAGE_ENDING);

	bool in_time = wait_past(lookout, STAGE_ENDING, END_PATIENCE) == STAGE_OVER;

	advance(lookout, STAGE_OVER);
	return in_time && !lookout->failed;
}
