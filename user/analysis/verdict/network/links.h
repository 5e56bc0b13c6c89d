/* The interface that a connection goes through, and what else on the host can limit it. */
#pragma once

#include "analysis/verdict/network/curves.h"
#include "timeline/rows.h"

enum direction {
	OUTBOUND,
	INBOUND,
	DIRECTIONS,
};

/* One direction of an interface. Rates are in bits a second, and NaN where they are not known. */
struct net_link {
	const struct row *interface; /* NULL if none was found */
	const struct curve *bytes;
	double mean_rate;
	double limit; /* its speed, or its shaper's rate if that is lower */
	bool is_shaped;
	/* The narrowest link between its NIC and the CPU, if that allows less than `limit`. */
	const struct row *pcie_hop;
	double pcie_limit;
	bool pcie_is_downtrained;
	/* The NIC, or a port above it, if that had uncorrectable errors; and when it had any. */
	const struct row *faulty_hop;
	const struct curve *faults;
};

/* A capture has no routes, so this goes by which interface carried at least the flow's bytes. */
struct net_link link_find(struct curves *curves, const struct row *flow, enum direction direction);
double link_rate(const struct net_link *link, struct window window);
bool flow_is_local(const struct row *flow);

/* The row of the CPU with the most time in the network's softirqs, or NULL. */
const struct row *busiest_network_cpu(struct timeline *timeline);
/* The largest row of drops in the flow's namespace that can have lost its packets, or NULL. */
const struct row *drops_near(struct timeline *timeline, const struct row *flow);

static inline bool row_says(const struct row *row, const char *key, const char *text)
{
	return strcmp(row_text(row, key) ?: "", text) == 0;
}
