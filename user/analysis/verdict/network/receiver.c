/* The rules for data whose sender was not recorded, which go by how it arrives. */
#include "analysis/verdict/network/signs.h"

#define TIMEOUT_MEMORY (2 * NS_PER_S)
/* A link hands over at most 64 KiB at once, and a thread may be woken one batch late. */
#define LARGEST_ARRIVAL (128.0 * KIB)
/* A mean below this, about half of what Ethernet allows, shows messages and no stream. */
#define SMALL_SEGMENT 700
#define MANY_GAPS 0.05

/* How many of something that its life has `total` of fall to this sleep. */
static double per_sleep(const struct net_sleep *sleep, double total)
{
	return total * (double)sleep->period_ns / window_ns(sleep->connection->life);
}

/* There are about as many small requests as such sleeps. */
static bool awaits_an_answer(const struct net_sleep *sleep)
{
	const struct connection *flow = sleep->connection;
	double sent = flow->totals[BYTES_SENT];

	return sent < flow->totals[BYTES_RECEIVED] / 4 &&
	       sent < SMALL_SEGMENT * flow->segments[OUTBOUND] &&
	       per_sleep(sleep, flow->segments[OUTBOUND]) >= 0.5;
}

/*
 * A sender that the path holds back always has more, so its segments are full and few come at a
 * time. One that sets the pace ends each burst with a short segment, or answers a request.
 */
static bool trickles(const struct net_sleep *sleep, double rate)
{
	const struct connection *flow = sleep->connection;
	double bytes = flow->totals[BYTES_RECEIVED], segments = flow->segments[INBOUND];
	double unfilled = segments - bytes / flow->segment_bytes - flow->totals[OUT_OF_ORDER];
	double burst =
		fmax(rate / 8 / NS_PER_S * (double)sleep->period_ns, per_sleep(sleep, bytes));

	if (flow->is_local || !(bytes > SMALL_SEGMENT * segments) ||
	    per_sleep(sleep, unfilled) >= 0.15 || awaits_an_answer(sleep))
		return false;
	/* A sleep that follows a large upload is for its answer. */
	return fmax(burst, per_sleep(sleep, flow->totals[BYTES_SENT])) <= LARGEST_ARRIVAL ||
	       (double)sleep->period_ns <= 2 * MS;
}

/* Whether recovery explains the sleep, by what a receiver sees. */
static bool waits_for_lost_data(const struct net_sleep *sleep)
{
	struct connection *flow = sleep->connection;
	double length = window_ns(sleep->time);
	bool disordered = happened_near(flow, OUT_OF_ORDER, sleep);

	/* The length of one that the recording cuts says nothing. */
	if (sleep->is_cut && connection_only_receives(flow) && length > DELAYED_ACK &&
	    (disordered || flow->last_timeout))
		return true;
	if (lasts_a_timeout(sleep) && (disordered || (flow->drops && flow->totals[OUT_OF_ORDER]))) {
		flow->last_timeout = sleep->time.end;
		return true;
	}
	if (flow->last_timeout && sleep->time.start < flow->last_timeout + TIMEOUT_MEMORY)
		return lasts_a_timeout(sleep) ||
		       (disordered && (connection_only_receives(flow) ||
				       length <= DELAYED_ACK + 3 * flow->min_rtt));
	/* The path stands empty for a part of each round trip, because the window stays small. */
	return is_long_path(flow) && flow->totals[OUT_OF_ORDER] && length >= flow->min_rtt / 2 &&
	       length <= 3 * flow->min_rtt && connection_only_receives(flow);
}

/* An answer of one segment that is lost leaves no trace but its delay. */
static bool is_rare_timeout(const struct net_sleep *sleep)
{
	const struct connection *flow = sleep->connection;

	return lasts_a_timeout(sleep) && !sleep->is_cut &&
	       window_ns(sleep->time) < 4 * LEAST_TIMEOUT &&
	       flow->totals[BYTES_RECEIVED] < SMALL_SEGMENT * flow->segments[INBOUND] &&
	       per_sleep(sleep, fmin(flow->segments[INBOUND], flow->segments[OUTBOUND])) >= 5;
}

/* While a gap holds a stream up, its interface shows whether the rest kept coming. */
static bool gap_costs_nothing(const struct net_sleep *sleep)
{
	const struct connection *flow = sleep->connection;
	const struct net_link *link = &flow->links[INBOUND];
	double rate = 8 * NS_PER_S * flow->totals[BYTES_RECEIVED] / window_ns(flow->life);

	return connection_only_receives(flow) && !flow->is_local && is_steady(link->bytes) &&
	       rate > link->mean_rate / 2 && happened_near(flow, OUT_OF_ORDER, sleep);
}

struct ruling rule_on_arrivals(const struct net_sleep *sleep, const struct softirq_load *load)
{
	const struct connection *flow = sleep->connection;
	const struct net_link *link = &flow->links[INBOUND];
	struct ruling ruling = measure_rates(sleep, INBOUND);
	enum cause limit = hardware_limit(link, ruling.link_rate);
	double length = window_ns(sleep->time);
	bool is_gap = gap_costs_nothing(sleep);
	bool is_round_trip =
		is_long_path(flow) && length >= flow->min_rtt / 2 && length <= 2 * flow->min_rtt;

	if (limit && (ruling.rate >= ruling.link_rate / 2 || trickles(sleep, ruling.rate)))
		ruling.cause = limit;
	else if (!is_gap && waits_for_lost_data(sleep))
		ruling.cause = CAUSE_LOSS;
	else if (is_rare_timeout(sleep))
		ruling.cause = flow->drops ? CAUSE_LOSS : CAUSE_MAYBE_TIMEOUT;
	else if (is_round_trip || !(is_gap || trickles(sleep, ruling.rate)))
		ruling.cause = cause_of_silence(sleep);
	else if (softirqs_fill_a_cpu(load, sleep))
		ruling.cause = CAUSE_SOFTIRQ;
	else
		ruling.cause = CAUSE_PATH;

	/* Amid so many gaps, a thread may sleep although data comes. */
	if (ruling.cause == CAUSE_SILENCE && !awaits_an_answer(sleep) &&
	    flow->totals[OUT_OF_ORDER] > MANY_GAPS * flow->segments[INBOUND] &&
	    happened_near(flow, OUT_OF_ORDER, sleep))
		ruling.cause = CAUSE_UNCLEAR;
	/* Without the size of a segment, or the single sleeps, a burst looks like a trickle. */
	if ((ruling.cause == CAUSE_PATH && isnan(flow->segment_bytes) && length > 2 * MS) ||
	    (ruling.cause == CAUSE_SILENCE && sleep->is_whole_call &&
	     per_sleep(sleep, flow->totals[BYTES_RECEIVED]) > LARGEST_ARRIVAL))
		ruling.cause = CAUSE_UNCLEAR;
	return ruling;
}
