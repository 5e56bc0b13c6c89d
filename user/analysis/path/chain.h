/* Finds what holds a thread back at one moment, by following its wait to whoever ends it. */
#pragma once

#include "analysis/path/followers.h"

struct chains {
	struct followers followers;
	struct table
		lock_futexes; /* a set, by pid and hash: those that a stack showed to be locks */
	name_id recv, send, poll;
};

void chains_init(struct chains *chains, struct summary *summary, const struct account *account,
		 struct error *error);
/* Reports any failure to read. */
int chains_close(struct chains *chains);
/* `stretch` has its start, and the latest end that it may have. This fills the rest. */
void chain_follow(struct chains *chains, struct follower *leader, struct stretch *stretch);
