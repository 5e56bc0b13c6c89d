/* What the two ways of hearing of calls share with the feature. */
#pragma once

#include "agent/python_calls/names.h"

struct hooks {
	/* Also puts back what the program has displaced. False after saying why it cannot. */
	bool (*install)(bool afresh);
	/* Without `release` it needs no GIL, and leaves the objects of a finalized Python alone. */
	void (*remove)(bool release);
};

extern const struct hooks profile_hooks;    /* before 3.12 */
extern const struct hooks monitoring_hooks; /* since */

extern struct calls {
	struct spans *spans;
	span_name marker; /* current once this recording is set up in this process */
} calls;

/* A frame's address is the key of its call. It can be in one call to a builtin besides. */
static inline uint64_t key_of_frame(const void *frame)
{
	return (uintptr_t)frame;
}

static inline uint64_t key_of_builtin(const void *frame)
{
	return (uintptr_t)frame + 1;
}

/* Sets up or undoes everything, as is wanted now. `entered` is a frame that a hook will begin. */
bool calls_reconcile(const void *entered);

/* For each event. So the hooks take themselves away, should the feature never get the GIL. */
static inline bool calls_are_on(const void *entered)
{
	return (spans_are_on(calls.spans) && spans_name_is_current(calls.spans, calls.marker)) ||
	       calls_reconcile(entered);
}

/* Returns whether it may set a hook. */
bool calls_begin_builtin(struct py_object *callable, const void *frame);
/* Begins a span for each call that is under way, on any thread. */
void begin_open_calls(const void *except_frame);
