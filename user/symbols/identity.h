/* Lets the calling thread open files with no more than a process's own rights. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/vec.h"

struct identity {
	uid_t user;
	gid_t group;
	VEC(gid_t) groups;
};

/* Either way, the caller frees the result. */
bool identity_read(pid_t pid, struct identity *identity);
void identity_free(struct identity *identity);

/* If it succeeds, pass `own` to identity_restore. Other threads are not affected. */
bool identity_assume(const struct identity *wanted, struct identity *own);
void identity_restore(struct identity *own);
