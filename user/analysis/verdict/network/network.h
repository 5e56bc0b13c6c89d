/* The judge of sleeps on sockets, and what it has found. */
#pragma once

#include "analysis/verdict/judge.h"
#include "analysis/verdict/network/causes.h"
#include "analysis/verdict/network/ranks.h"

/* The critical path's time for one cause, on one connection. */
struct net_tally {
	enum cause cause;
	enum direction direction;
	const struct connection *connection; /* NULL if it was not found */
	double ns;
	double guessed_ns; /* in sleeps that named no connection */
	double sleeps, longest_ns;
	double rate_ns, link_rate_ns; /* the rulings' rates, times their ns */
};

struct network {
	struct summary *summary;
	struct connections connections;
	struct softirq_load load;
	struct ranks ranks;
	struct table sleepers, tallies;
};

extern const struct judge network_judge;

void network_explain(void *self, const struct verdict *verdict, struct finding *finding);
