/* The one clock: CLOCK_BOOTTIME nanoseconds, as the kernel's own BPF programs see it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

uint64_t clock_now(void);
/* What a process's time namespace adds to it. */
uint64_t clock_shift_of(pid_t pid);
/* The CPU time that the calling thread has used. */
uint64_t clock_thread_cpu_time(void);

/* The clocks that records use, read at one moment. */
struct clock_snapshot {
	uint64_t boot_ns;
	uint64_t unix_ns;
	uint64_t monotonic_ns;
	uint64_t ticks; /* the CPU's time-stamp counter */
};

struct clock_snapshot clock_take_snapshot(void);
