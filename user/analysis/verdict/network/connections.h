/* The capture's flows, found by their addresses or their process, and what each did at a time. */
#pragma once

#include "analysis/verdict/network/links.h"

enum quantity {
	BYTES_SENT, /* these two are in the order of enum direction */
	BYTES_RECEIVED,
	RETRANSMITS,
	OUT_OF_ORDER,
	NS_HELD_BY_NETWORK,
	NS_HELD_BY_PEER,
	NS_HELD_BY_BUFFER,
	QUANTITIES,
};

struct connection {
	const struct row *row;
	uint32_t pid;
	name_id local, peer;
	struct window life;
	double totals[QUANTITIES]; /* 0 where they were not measured */
	bool is_tcp, serves, is_local;
	struct connection *mirror; /* its other end, if that was recorded too */
	struct connection *same_addresses;

	/* The rest is set by connection_prepare. NaN stands for what was not measured. */
	bool is_prepared;
	const struct curve *curves[QUANTITIES], *peer_windows;
	struct net_link links[DIRECTIONS];
	const struct row *drops;
	double segments[DIRECTIONS], segment_bytes;
	double rtt, min_rtt, busy_ns, peer_window;

	uint64_t last_timeout; /* for the caller */
};

struct connections {
	struct curves curves;
	struct connection *all;
	size_t count;
	struct table index;
};

void connections_init(struct connections *connections, struct timeline *timeline);
void connections_free(struct connections *connections);

/* Each gives NULL if there is none. */
struct connection *connections_find(const struct connections *connections, uint32_t pid,
				    name_id local, name_id peer, uint64_t time);
/* For one that has no row: the process's busiest to the same server, or on the same port. */
struct connection *connections_find_alike(const struct connections *connections, uint32_t pid,
					  name_id local, name_id peer);
/* With DIRECTIONS, by the sum of both. */
struct connection *connections_find_busiest(const struct connections *connections, uint32_t pid,
					    enum direction direction);

void connection_prepare(struct connections *connections, struct connection *connection);
/* How much of it a nanosecond of the window has: by its series, or else by its life's mean. */
double connection_per_ns(const struct connection *connection, enum quantity quantity,
			 struct window window);
double connection_bytes(const struct connection *connection, enum direction direction);

/* A download has a request, and some protocols answer now and then. */
static inline bool connection_only_receives(const struct connection *connection)
{
	return connection->totals[BYTES_SENT] <= connection->totals[BYTES_RECEIVED] / 1000;
}
