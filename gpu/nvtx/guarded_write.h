/*
 * Writes one word of a running process, without stopping it. Between a check and a plain write, the
 * process could unload a library or run exec, and the word would land in whatever came next.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef bool write_guard(const void *context);

/*
 * The word goes to the very page that was at the address when `guard` agreed, or nowhere. That
 * takes userfaultfd; without it, the write follows the check at once. -ECANCELED if it disagreed.
 */
int guarded_write(pid_t tid, uint64_t address, uint64_t word, write_guard *guard,
		  const void *context);
