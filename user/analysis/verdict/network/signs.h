/*
 * What the rules for a sleep are made of; docs/verdict-network.md has them in words. A comparison
 * with NaN, which was not measured, rules nothing in.
 */
#pragma once

#include <math.h>

#include "analysis/verdict/network/causes.h"
#include "base/units.h"

#define MS ((double)NS_PER_MS)
#define LEAST_TIMEOUT (200 * MS)
#define DELAYED_ACK (50 * MS)

bool is_long_path(const struct connection *connection);
bool is_steady(const struct curve *curve);
/* The sleep and the work that led up to it. */
struct window surroundings(const struct net_sleep *sleep);
bool happened_near(const struct connection *connection, enum quantity quantity,
		   const struct net_sleep *sleep);
/* TCP waits 200 ms and the RTT, and then twice as long each time. */
bool lasts_a_timeout(const struct net_sleep *sleep);
/* CAUSE_UNCLEAR if neither the link nor its PCIe path is full. */
enum cause hardware_limit(const struct net_link *link, double rate);
bool softirqs_fill_a_cpu(const struct softirq_load *load, const struct net_sleep *sleep);
struct ruling measure_rates(const struct net_sleep *sleep, enum direction direction);
enum cause cause_of_silence(const struct net_sleep *sleep);

/* sender.c */

/* The shares of the time around a sleep in which each limit held the sender. */
struct holds {
	double network, peer, buffer;
};

struct holds holds_of(const struct connection *sender, const struct net_sleep *sleep);
/* What held the sender of one direction, which must have been recorded. */
struct ruling rule_on_sender(const struct net_sleep *sleep, enum direction direction,
			     struct holds holds, const struct softirq_load *load);
/* How much of the sleep one direction's data took to get through. */
double time_under_way(const struct net_sleep *sleep, enum direction direction, struct holds holds);

/* receiver.c */

/* From this end alone. */
struct ruling rule_on_arrivals(const struct net_sleep *sleep, const struct softirq_load *load);
