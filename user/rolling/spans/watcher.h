/* Is told of a rolling window's spans as they arrive, on the recorder's threads: it must be quick.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/lifecycle.h"

/* From the target, and not NUL-terminated. */
struct span_text {
	const char *bytes;
	size_t length;
};

struct span_title {
	struct span_text category, name;
	bool is_inferred; /* a step from one optimizer's span to the next */
};

struct lasting_span {
	struct span_title title;
	uint32_t pid, tid; /* `tid` is 0 if it is on no known thread */
	uint64_t start, end;
	bool is_open; /* as of `end` */
};

struct ended_process {
	const struct thread_record *last_exit;
	bool was_init; /* the first of a pid namespace */
	bool was_last; /* of those that are recorded */
};

struct span_watcher {
	void *context;
	uint64_t shortest;
	bool wants_names; /* `named` may clear it */
	void (*named)(void *context, const struct span_title *title);
	/* For a span of `shortest` or more: at each checkpoint while it is open, and at its end. */
	void (*lasted)(void *context, const struct lasting_span *span);
	void (*process_ended)(void *context, const struct ended_process *process);
};
