/*
 * Known work for a real GPU, the same through the driver and through the runtime. A command is
 * "NAME COUNT", and unless said otherwise it answers with the nanoseconds between two CUDA events.
 *
 *   kernels, extended   `spin` for 1 ms, as 8,2,1 blocks of 64,1,1; the latter with the Ex form
 *   graph               a graph of 3 of those, made before ebprof came
 *   fill                `spin` for 1 ms on every multiprocessor
 *   pinned, pageable    16 MiB to the device
 *   back, peer          16 MiB to pinned memory, and to the second GPU
 *   within, memsets     256 MiB, which is more than any cache holds
 *   launches            empty kernels; answers with the host's nanoseconds for each
 *   ranges              each an NVTX range, "one kernel", that waits for `spin`; answers with 0
 *   invalid             a launch with no blocks; answers with its result
 *   allocate            COUNT bytes
 *   busy                1 starts a thread that keeps launching; 0 ends it, and answers how often
 */
#pragma once

#include <execinfo.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "../../e2e/programs/funcs_commands.h"

#define SPIN_NS 1000000
#define SMALL (16UL << 20)
#define LARGE (256UL << 20)

#define CHECK(call)                                                            \
	do {                                                                   \
		int result = (call);                                           \
		if (result) {                                                  \
			fprintf(stderr, "%s: CUDA error %d\n", #call, result); \
			exit(1);                                               \
		}                                                              \
	} while (0)

enum work {
	KERNEL,
	EXTENDED,
	GRAPH,
	FILL,
	EMPTY,
	PINNED,
	PAGEABLE,
	BACK,
	PEER,
	WITHIN,
	MEMSET,
};

/* Each API's own. */
static void use_device(void);
static void queue(enum work work);
static void wait_for_stream(void);
static void start_timer(void);
static long stop_timer(void);
static long invalid(long unused);
static long allocate(long bytes);

static long timed(enum work work, long count)
{
	start_timer();
	while (count--)
		queue(work);
	return stop_timer();
}

static long boot_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static long launches(long count)
{
	long start = boot_time();

	timed(EMPTY, count);
	return (boot_time() - start) / count;
}

static long ranges(long count)
{
	while (count--) {
		nvtxRangePushA("one kernel");
		queue(KERNEL);
		wait_for_stream();
		nvtxRangePop();
	}
	return 0;
}

static bool keep_busy;

static void *launch_until_told(void *unused)
{
	long rounds = 0;

	use_device();
	for (; __atomic_load_n(&keep_busy, __ATOMIC_RELAXED); rounds++) {
		queue(EMPTY);
		queue(rounds % 8 ? KERNEL : GRAPH);
		queue(rounds % 8 ? EMPTY : BACK);
		wait_for_stream();
	}
	return (void *)rounds;
}

static long busy(long on)
{
	static pthread_t thread;
	void *rounds = NULL;

	__atomic_store_n(&keep_busy, on != 0, __ATOMIC_RELAXED);
	CHECK(on ? pthread_create(&thread, NULL, launch_until_told, NULL)
		 : pthread_join(thread, &rounds));
	return (long)rounds;
}

#define TIMED_WORK(X)         \
	X(kernels, KERNEL)    \
	X(extended, EXTENDED) \
	X(graph, GRAPH)       \
	X(fill, FILL)         \
	X(pinned, PINNED)     \
	X(pageable, PAGEABLE) \
	X(back, BACK)         \
	X(peer, PEER)         \
	X(within, WITHIN)     \
	X(memsets, MEMSET)
#define DEFINE_COMMAND(name, work)         \
	static long run_##name(long count) \
	{                                  \
		return timed(work, count); \
	}
#define LIST_COMMAND(name, work) { #name, run_##name },

TIMED_WORK(DEFINE_COMMAND)

/* There may be no second run in which to find out where it crashed. */
static void show_stack(int number)
{
	void *frames[50];

	/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it is dying anyway */
	backtrace_symbols_fd(frames, backtrace(frames, 50), 2);
	signal(number, SIG_DFL);
	raise(number);
}

static int serve_workload(void)
{
	static const struct command commands[] = {
		{ "launches", launches }, { "invalid", invalid },
		{ "allocate", allocate }, { "busy", busy },
		{ "ranges", ranges },     TIMED_WORK(LIST_COMMAND) COMMANDS_END,
	};

	signal(SIGSEGV, show_stack);
	signal(SIGBUS, show_stack);
	signal(SIGABRT, show_stack);
	/* The first use of each is slow. */
	for (int work = KERNEL; work <= MEMSET; work++)
		if (work != PEER)
			timed((enum work)work, 1);
	ranges(1);
	return serve(commands);
}
