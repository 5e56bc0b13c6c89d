/*
 * A stand-in for a host whose wall clock is wrong: preloaded, it adds $WALL_CLOCK_SHIFT_NS to what
 * ebprof reads. Time namespaces cannot shift that clock. Other programs keep the true one, since
 * the kernel's timers would not follow.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NS_PER_S 1000000000LL

static int (*read_clock)(clockid_t, struct timespec *);
static long long shift;

__attribute__((constructor)) static void find_shift(void)
{
	const char *text = getenv("WALL_CLOCK_SHIFT_NS");

	read_clock = (__typeof__(read_clock))dlsym(RTLD_NEXT, "clock_gettime");
	if (text && strcmp(program_invocation_short_name, "ebprof") == 0)
		shift = strtoll(text, NULL, 10);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!read_clock)
		find_shift();

	int failure = read_clock(clock, time);

	if (!failure && clock == CLOCK_REALTIME) {
		long long ns = time->tv_sec * NS_PER_S + time->tv_nsec + shift;

		*time = (struct timespec){ ns / NS_PER_S, ns % NS_PER_S };
	}
	return failure;
}
