/* Which processes a caller may choose: only among those that the command line names. */
#pragma once

#include "serve/messages.h"
#include "serve/serve.h"

/* A pid, and not a later process that has its number. */
struct identity {
	pid_t pid;
	uint64_t born_ticks;
};

typedef VEC(struct identity) identity_list;

struct allowed {
	const struct record_options *options;
	identity_list named; /* by --pid, or the command */
};

/* False if there is no such process. */
bool identities_add(identity_list *identities, pid_t pid);
/* Fails if one of the pids has passed to another process. */
int identities_check(const identity_list *identities, struct error *error);

/*
 * Sets the target of `options`, which are the command line's. If that is a list of pids, `chosen`
 * has them too. The caller frees both lists. -EACCES is for a choice that is not allowed.
 */
int allowed_choose(const struct allowed *allowed, const struct order *order,
		   struct record_options *options, identity_list *chosen, struct error *error);
