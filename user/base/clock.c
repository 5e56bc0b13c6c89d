#include "base/clock.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/io.h"
#include "base/ticks_x86_64.h"
#include "base/units.h"

#define SNAPSHOT_TRIES 16

/* A time namespace shifts what ebprof reads, but not what BPF programs read. */
static uint64_t boot_shift, monotonic_shift;
static pthread_once_t shifts_found = PTHREAD_ONCE_INIT;

static uint64_t parse_shift(const char *offsets, const char *clock)
{
	char *at = strstr(offsets, clock);

	if (!at)
		return 0;

	uint64_t seconds = strtoll(at + strlen(clock), &at, 10);

	return seconds * NS_PER_S + strtoll(at, NULL, 10);
}

static void find_shifts(void)
{
	char offsets[256];

	io_read_text(offsets, sizeof(offsets), "/proc/self/timens_offsets");
	boot_shift = parse_shift(offsets, "boottime");
	monotonic_shift = parse_shift(offsets, "monotonic");
}

uint64_t clock_shift_of(pid_t pid)
{
	char offsets[256];

	io_read_text(offsets, sizeof(offsets), "/proc/%d/timens_offsets", pid);
	return parse_shift(offsets, "boottime");
}

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

uint64_t clock_now(void)
{
	pthread_once(&shifts_found, find_shifts);
	return read_clock(CLOCK_BOOTTIME) - boot_shift;
}

struct clock_snapshot clock_take_snapshot(void)
{
	struct clock_snapshot best = { 0 };
	uint64_t tightest = UINT64_MAX;

	/* The try that took least time is the one that nothing interrupted. */
	for (int i = 0; i < SNAPSHOT_TRIES; i++) {
		uint64_t first = ticks_now();
		uint64_t unix_ns = read_clock(CLOCK_REALTIME);
		uint64_t boot_ns = clock_now();
		uint64_t monotonic_ns = read_clock(CLOCK_MONOTONIC) - monotonic_shift;
		uint64_t width = ticks_now() - first;

		if (width < tightest) {
			tightest = width;
			best = (struct clock_snapshot){ boot_ns, unix_ns, monotonic_ns,
							first + width / 2 };
		}
	}
	return best;
}

uint64_t clock_thread_cpu_time(void)
{
	return read_clock(CLOCK_THREAD_CPUTIME_ID);
}
