/* Why one sleep on a connection lasted as long as it did. */
#pragma once

#include "analysis/path/kinds.h"
#include "analysis/verdict/network/connections.h"

enum cause {
	CAUSE_UNCLEAR,
	CAUSE_MAYBE_TIMEOUT, /* as long as TCP's timeout, with no loss seen at this end */
	CAUSE_LINK_FULL,
	CAUSE_PATH, /* a limit that is not one of this host's links */
	CAUSE_SEND_BUFFER,
	CAUSE_OWN_WINDOW,
	CAUSE_LOSS,
	CAUSE_NO_HANDSHAKE,
	CAUSE_PCIE_DOWNTRAINED,
	CAUSE_PCIE_FULL,
	CAUSE_PCIE_FAULT,
	CAUSE_SOFTIRQ,
	CAUSE_SLOW_READER,
	CAUSE_PEER_WINDOW,
	CAUSE_SILENCE,
	CAUSE_LATENCY,
	CAUSE_LATE_RANK,
	CAUSE_NO_REQUEST,
	CAUSES,
};

enum call_kind {
	CALL_RECEIVES,
	CALL_SENDS,
	CALL_POLLS,
	CALL_CONNECTS,
};

struct net_sleep {
	struct connection *connection;
	enum call_kind call;
	struct window time;
	uint64_t period_ns; /* from the end of the thread's last sleep on a socket to this one's */
	bool is_cut;        /* by an edge of the recording */
	bool is_whole_call; /* without `sched`, and so maybe many sleeps */
};

struct ruling {
	enum cause cause;
	enum direction direction;
	double rate;      /* of the connection meanwhile, in bits a second */
	double link_rate; /* and of its link */
};

/* A thread often waits first for its own data to get through, and then for the answer. */
struct sleep_ruling {
	struct ruling first, rest;
	uint64_t first_ns;
};

struct softirq_load {
	const struct row *cpu;
	const struct curve *percent;
};

struct sleep_ruling rule_on_sleep(const struct net_sleep *sleep, const struct softirq_load *load);
enum verdict_kind cause_kind(enum cause cause);
/* Whether its RTT is far enough above the least to show a queue. */
bool connection_is_queued(const struct connection *connection);
/* The end that sends in this direction if it was recorded, and else NULL. */
const struct connection *sender_of(const struct connection *connection, enum direction direction);
/* Of the sender if its limit is known, and else of this end. */
const struct net_link *link_of(const struct connection *connection, enum direction direction);
