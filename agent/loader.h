/*
 * Keeps the agent's calls to the loader apart from the target's forks. A child that is forked
 * during one gets the loader half way, and aborts or hangs in its own next dlopen. The linker sends
 * the agent's dlopen, dlclose, dl_iterate_phdr and atexit here, so features need not know.
 */
#pragma once

void loader_before_fork(void);
void loader_in_parent(void);
void loader_in_child(void);

/* Around other brief work that a child must not inherit half done. */
void loader_keep_forks_out(void);
void loader_let_forks_in(void);
