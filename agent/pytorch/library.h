/*
 * The part of ATen/record_function.h that the agent uses, as C sees it. Functions are found by
 * their C++ names, which vouch for their parameters. A trial on the agent's own thread vouches for
 * the layouts, before any other thread depends on them.
 */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TORCH_SCOPES 10
#define TORCH_USER_SCOPE 7

struct torch_record; /* at::RecordFunction */

/* It returns a std::unique_ptr, which C++ does through a hidden first parameter. */
typedef void **torch_start(void **context, const struct torch_record *record);
typedef void torch_end(const struct torch_record *record, void *context);

struct torch_callback {
	torch_start *start;
	torch_end *end;
	double probability;
	bool scopes[TORCH_SCOPES];
	bool needs_inputs, needs_outputs, needs_ids;
	uint64_t spare[8]; /* a later version finds zeros in any field that it has added */
};

/* at::StepCallbacks */
struct torch_step {
	struct torch_pair {
		torch_start *start;
		torch_end *end;
	} * pairs;
	uint32_t count, capacity;
	struct torch_pair first_pairs[4];
	uint64_t thread;
	uint8_t scope, needs_inputs, needs_outputs, needs_ids;
};

/* Only its beginning. */
struct torch_record {
	void *methods;
	struct torch_step step;
};

extern struct torch_api {
	void *library;
	uint64_t (*add_global)(struct torch_callback callback);
	uint64_t (*add_local)(struct torch_callback callback);
	void (*remove)(uint64_t handle);
	const char *(*name)(const struct torch_record *record);
	uint64_t (*thread_number)(void);
} torch;

#define TORCH_FIND(function, name) ((function) = dlsym(torch.library, name))

/* Fills `torch`. Returns what is wrong, or NULL. */
const char *torch_open(void);

struct torch_callback torch_callback(torch_start *start, torch_end *end, bool needs_inputs);

/* False for a number that cannot be an address, so that a trial does not follow it. */
static inline bool may_be_address(uintptr_t word)
{
	return word >= 1 << 16 && word < 1UL << 56;
}
