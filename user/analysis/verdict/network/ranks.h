/*
 * Recorded processes with steps that talk to each other, but have no collectives to match: which is
 * late, and what it did.
 */
#pragma once

#include "analysis/summary.h"
#include "analysis/verdict/network/connections.h"

struct rank {
	uint32_t pid;
	name_id name;
	bool has_peer;
	uint64_t waited_ns, awaited_ns; /* for other ranks, and by them */
	uint64_t blamed_ns;             /* the waits that were laid to it */
	uint64_t late_until;
	struct rank *last_awaited;
	struct shares meanwhile; /* its own time, while another waited for it */
};

struct ranks {
	struct table by_pid; /* it does not grow after ranks_init */
	struct table scopes; /* `meanwhile` in ns, by pid and scope */
	uint64_t stride;
};

void ranks_init(struct ranks *ranks, const struct summary *summary,
		const struct connections *connections);
void ranks_free(struct ranks *ranks);

/* Notes a wait for the far end. Gives the rank at the end of such waits, if one is late. */
struct rank *ranks_note_wait(struct ranks *ranks, const struct connection *connection,
			     struct window wait);
/* Makes a late rank's own time the straggler's, so that it does not outvote those who wait. */
void ranks_settle(struct ranks *ranks, struct stretch *stretch);
/* NULL if none was late. */
const struct rank *ranks_latest(const struct ranks *ranks);
/* The scope that has most of its `meanwhile`, or 0. */
name_id ranks_main_scope(const struct ranks *ranks, const struct rank *rank, uint64_t *ns);
