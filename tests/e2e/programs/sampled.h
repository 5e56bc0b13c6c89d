/* Uses up processor time, which a busy machine does not stretch. */
#pragma once

#include "funcs_commands.h"

static inline long cpu_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#define FOR_CPU_TIME(milliseconds) \
	for (long end = cpu_microseconds() + 1000L * (milliseconds); cpu_microseconds() < end;)

#define BURN(milliseconds, rounds, work) \
	FOR_CPU_TIME(milliseconds) for (volatile int round = 0; round < (rounds); round++) work
