/* ebprof run again, as a process that loads a library which might crash or hang. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct helper {
	const char *const *words; /* its command and arguments, then NULL */
	const char *library;      /* the one that it will search for, or NULL; see search_path.h */
	int input;
	bool is_heard; /* what it prints goes to standard error, and is not thrown away */
};

/* In a session of its own, so that Ctrl-C leaves it to finish. Returns an errno on failure. */
int helper_start(const struct helper *helper, pid_t *pid);
