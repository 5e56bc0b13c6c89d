/*
 * Keeps the agent's calls to the loader apart from the target's forks. A child that is forked
 * during one gets the loader half way, and aborts or hangs in its own next dlopen. The linker sends
 * the agent's dlopen, dlclose, dl_iterate_phdr and atexit here, so features need not know.
 */
#pragma once

void loader_before_fork(void);
void loader_in_parent(void);
void loader_in_child(void);
