/* Tells, from outside, which threads can be stopped without noticing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "target/process.h"

struct candidate {
	pid_t tid;
	bool running;    /* else it waits in a call that the kernel will restart */
	int idle_signal; /* if running: one that it neither blocks nor catches */
	int timer;       /* if running: sends that signal once it is enabled */
	int call_file;
	char call[192]; /* what that file said */
};

/* Those to try first come first. `choosy` leaves out the ones whose stop others may notice. */
void threads_rank(pid_t pid, bool choosy, pid_list *tids);
/* False, with the reason as it follows "because it", if the thread is best left alone now. */
bool thread_consider(pid_t tid, struct candidate *thread, const char **reason);
/* Still running, or still in the same call. It is quick. */
bool thread_is_unchanged(const struct candidate *thread);
void thread_forget(struct candidate *thread);

/* For a call that fails with EINTR only if it has done nothing. */
bool call_may_be_repeated(long call);
/* For a call that waits for input, a child or a signal, which libc never does under its locks. */
bool call_awaits_event(long call);
