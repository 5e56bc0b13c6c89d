/* Loads a library into a running process and calls one function of it, or leaves the process alone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/types.h>

#include "base/error.h"

struct system_call {
	int number;
	const char *name;
	bool needed; /* otherwise its caller copes when it fails */
	bool has_argument;
	int argument; /* the one whose value is known; the others may be anything */
	uint64_t value;
};

#define SYSTEM_CALL(call) .number = SYS_##call, .name = #call
#define WITH_ARGUMENT(index, known) .has_argument = true, .argument = (index), .value = (known)

struct injection {
	pid_t pid;
	/* The library's bytes. If the process has this very library already, it is not loaded
	 * again. */
	const void *image;
	size_t image_size;
	const char *name; /* what its mapping is called, before a hash of the image */
	/* An export of the type uint64_t (void). It may allocate and start a thread, and is quick.
	 */
	const char *function;
	/* The system calls that the library makes, besides those of malloc, dlopen and threads. */
	const struct system_call *calls;
	size_t call_count;
	uint64_t patience_ns;  /* for a safe point */
	const bool *cancelled; /* may be NULL; another thread sets it to cut the waiting short */
};

struct injected {
	uint64_t result; /* the function's */
	bool reused;
	uint64_t held_ns; /* the longest that a thread was kept from its own work */
};

/* What can be told without touching the process. */
int inject_check(const struct injection *injection, struct error *error);
/*
 * Blocks, for a limited time, and may be called on any thread, for several processes at once. The
 * error's text says why the process was left alone, and what to do. -ESRCH: it has ended.
 */
int inject_call(const struct injection *injection, struct injected *injected, struct error *error);
