/*
 * For gpu_job's "call churn THREADS". It says "churning", and then churns malloc, dlopen, signals
 * and fork until the next line comes, checking every result. It answers with the number of forks.
 * CHURN_LIBRARY is what it loads.
 */
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../e2e/programs/inject/commands.h"

#define MAX_THREADS 8
#define BLOCKS 64
#define TERMS 20000
#define CHILD_LIMIT_S 60

#define CHECK(condition)                                                      \
	do {                                                                  \
		if (!(condition)) {                                           \
			fprintf(stderr, "%s: errno %d\n", #condition, errno); \
			abort();                                              \
		}                                                             \
	} while (0)

static struct worker {
	pthread_t thread;
	unsigned seed;
	int poller;
	struct block {
		uint8_t *bytes;
		size_t size;
	} blocks[BLOCKS];
	_Atomic long sent, handled; /* signals to this one */
} workers[MAX_THREADS];
static long worker_count, forks;
static _Atomic int stopping;
static pthread_barrier_t barrier;
/* glibc lets no program fork while it is in dlopen. */
static pthread_mutex_t loader = PTHREAD_MUTEX_INITIALIZER;

static void compute(int terms)
{
	volatile double step = 1;
	double sum = 0;

	errno = EDOM;
	for (int i = 1; i <= terms; i++)
		sum += i * step;
	CHECK(sum == terms * (terms + 1.0) / 2 && *(volatile int *)&errno == EDOM);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	int saved = errno;

	compute(TERMS / 4);
	((struct worker *)info->si_ptr)->handled++;
	errno = saved;
}

static void use_memory(struct worker *worker)
{
	for (int i = 0; i < 200; i++) {
		struct block *block = &worker->blocks[rand_r(&worker->seed) % BLOCKS];
		uint8_t *bytes = block->bytes;

		CHECK(!bytes ||
		      (bytes[0] == (uint8_t)block->size && bytes[block->size - 1] == bytes[0]));
		free(bytes);
		block->size = 1 + rand_r(&worker->seed) % (i % 50 ? 4000 : 400000);
		block->bytes = malloc(block->size);
		block->bytes[0] = block->bytes[block->size - 1] = block->size;
	}
}

static void use_library(void)
{
	void *library = dlopen(getenv("CHURN_LIBRARY"), RTLD_NOW);

	CHECK(library);
	CHECK(((uint64_t(*)(void))dlsym(library, "count_call"))() == 1);
	CHECK(dlclose(library) == 0);
}

static void use_child(struct worker *worker)
{
	int status;

	pthread_mutex_lock(&loader);

	pid_t child = fork();

	if (!child) {
		alarm(CHILD_LIMIT_S);
		/* The loader checks its state only for what is open already. */
		CHECK(dlopen(NULL, RTLD_NOW));
		use_memory(worker);
		use_library();
		_exit(42);
	}
	pthread_mutex_unlock(&loader);
	CHECK(waitpid(child, &status, 0) == child);
	CHECK(status == 42 << 8);
	forks++;
}

static void use_signals(struct worker *worker)
{
	struct worker *other = &workers[rand_r(&worker->seed) % worker_count];
	struct epoll_event event;
	long handled = worker->handled;

	CHECK(epoll_wait(worker->poller, &event, 1, 1) == 0 || worker->handled != handled);
	handled = worker->handled;
	CHECK(usleep(100) == 0 || worker->handled != handled);
	other->sent++;
	CHECK(pthread_sigqueue(other->thread, SIGRTMIN, (union sigval){ .sival_ptr = other }) == 0);
}

static void *work(void *context)
{
	struct worker *worker = context;
	sigset_t blocked;

	worker->poller = epoll_create1(0);
	pthread_barrier_wait(&barrier);
	while (!stopping) {
		use_memory(worker);
		compute(TERMS);
		pthread_mutex_lock(&loader);
		use_library();
		pthread_mutex_unlock(&loader);
		use_signals(worker);
		if (worker != workers)
			continue;
		use_child(worker);
		stopping = poll(&(struct pollfd){ 0, POLLIN }, 1, 0) > 0;
	}
	pthread_barrier_wait(&barrier);
	pthread_sigmask(SIG_SETMASK, NULL, &blocked);
	CHECK(!sigismember(&blocked, SIGRTMIN) && !sigismember(&blocked, SIGTERM));
	while (worker->handled < worker->sent)
		usleep(1000);
	CHECK(worker->handled == worker->sent);
	close(worker->poller);
	return NULL;
}

/* For "call await_input", which offers no safe point. */
long await_input(long unused)
{
	struct epoll_event event = { EPOLLIN };
	int poller = epoll_create1(0);

	epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
	puts("waiting");
	return epoll_wait(poller, &event, 1, -1);
}

/* For "call load_in_child". It forks when the next line comes: "call" itself needs the loader. */
long load_in_child(long unused)
{
	await_input(0);
	use_child(workers);
	return forks;
}

/* For "call confine". */
long confine(long unused)
{
	install_filters();
	return 0;
}

long churn(long threads)
{
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART };

	sigaction(SIGRTMIN, &action, NULL);
	worker_count = threads;
	pthread_barrier_init(&barrier, NULL, threads);
	workers[0].thread = pthread_self();
	for (int i = 0; i < threads; i++)
		workers[i].seed = getpid() + i;
	for (int i = 1; i < threads; i++)
		CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
	puts("churning");
	work(workers);
	for (int i = 1; i < threads; i++)
		pthread_join(workers[i].thread, NULL);
	return forks;
}
