/*
 * The loaded copies of a library whose gate the agent is to open. A source's `attach` is not enough
 * to find them: it may come before the library is loaded, and not again after an exec.
 */
#pragma once

#include "record/source.h"

/* One library in one process. */
struct library_copy {
	struct target_process *process;
	const void *library; /* the source's own description */
	uint64_t load_bias;
	uint64_t not_before; /* when it may be entered; 0 unless the process is a forked child */
	bool has_agent, has_listened;
};

struct library_copies {
	VEC(struct library_copy) list;
	bool has_started; /* the recording has */
};

/*
 * Adds one copy of the file that is new and has run its constructors, or returns NULL. The pointer
 * is valid until the list next changes.
 */
struct library_copy *library_copies_find(struct library_copies *copies,
					 struct target_process *process,
					 const struct mapped_file *file, const void *library);

void library_copies_forget(struct library_copies *copies, pid_t pid);
