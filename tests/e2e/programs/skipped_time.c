/*
 * Preloaded, it lets a test skip the transport's timeouts: CLOCK_MONOTONIC is ahead by the seconds
 * in the first word of the file $SKIPPED_TIME, and poll returns soon enough to notice a change.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define LONGEST_WAIT_MS 10

static int (*read_clock)(clockid_t, struct timespec *);
static int (*wait_for)(struct pollfd *, nfds_t, int);
static const volatile uint32_t *skipped;

__attribute__((constructor)) static void find_file(void)
{
	int fd = open(getenv("SKIPPED_TIME") ?: "", O_RDONLY);

	read_clock = (__typeof__(read_clock))dlsym(RTLD_NEXT, "clock_gettime");
	wait_for = (__typeof__(wait_for))dlsym(RTLD_NEXT, "poll");
	skipped = mmap(NULL, sizeof(*skipped), PROT_READ, MAP_SHARED, fd, 0);
	if (fd < 0 || skipped == MAP_FAILED)
		abort();
	close(fd);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!skipped)
		find_file();

	int failure = read_clock(clock, time);

	if (!failure && clock == CLOCK_MONOTONIC)
		time->tv_sec += *skipped;
	return failure;
}

int poll(struct pollfd *fds, nfds_t count, int timeout)
{
	return wait_for(fds, count, timeout > LONGEST_WAIT_MS ? LONGEST_WAIT_MS : timeout);
}
