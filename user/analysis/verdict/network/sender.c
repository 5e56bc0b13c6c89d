/* The rules for data whose sender was recorded, so that TCP says what held it back. */
#include "analysis/verdict/network/signs.h"

/* Of the segments. The longer the path, the longer each loss keeps the window small. */
#define COSTLY_LOSS 0.005
#define COSTLY_LOSS_ON_LONG_PATH 0.0001

/* Few readings find what held a sender, but the kernel times exactly how long it was busy. */
static double network_held_ns(const struct connection *sender)
{
	double found = sender->totals[NS_HELD_BY_NETWORK];
	double busy = sender->busy_ns - sender->totals[NS_HELD_BY_PEER] -
		      sender->totals[NS_HELD_BY_BUFFER];
	/* Data that has all left can still stand in a queue, for longer than an ACK is delayed. */
	bool stands_in_queue = connection_is_queued(sender) && sender->rtt > DELAYED_ACK &&
			       sender->totals[BYTES_SENT] > 1000 * sender->segments[OUTBOUND];

	return found >= busy / 2 || stands_in_queue ? fmax(busy, found) : found;
}

struct holds holds_of(const struct connection *sender, const struct net_sleep *sleep)
{
	struct window around = surroundings(sleep);
	double held = network_held_ns(sender), found = sender->totals[NS_HELD_BY_NETWORK];
	double network =
		found ? connection_per_ns(sender, NS_HELD_BY_NETWORK, around) * held / found
		      : held / window_ns(sender->life);
	double on_the_wire = 8 * NS_PER_S * connection_per_ns(sender, BYTES_SENT, around) /
			     sender->links[OUTBOUND].limit;

	return (struct holds){ fmin(fmax(network, on_the_wire), 1),
			       connection_per_ns(sender, NS_HELD_BY_PEER, around),
			       connection_per_ns(sender, NS_HELD_BY_BUFFER, around) };
}

/* A stall shows as time held with little sent, or else only by its length. */
static bool timed_out(const struct connection *sender, const struct net_sleep *sleep, double held)
{
	const struct curve *sent = sender->curves[BYTES_SENT];

	if (window_ns(sleep->time) < 0.97 * LEAST_TIMEOUT ||
	    !happened_near(sender, RETRANSMITS, sleep))
		return false;
	if (!connection_is_queued(sender))
		return lasts_a_timeout(sleep) && !is_steady(sent);
	return held >= 0.5 && sent && curve_mean(sent, sleep->time) < sent->high / 4;
}

/* A full link drops too, but it keeps a queue or a flat rate, and recovery then costs nothing. */
static bool loss_sets_the_rate(const struct connection *sender)
{
	double lost = sender->totals[RETRANSMITS] / sender->segments[OUTBOUND];

	return lost >= (is_long_path(sender) ? COSTLY_LOSS_ON_LONG_PATH : COSTLY_LOSS) &&
	       !connection_is_queued(sender) && !is_steady(sender->curves[BYTES_SENT]);
}

/* A reader that keeps up still gets only one window for each round trip. */
static bool window_sets_the_rate(const struct connection *sender, double rate)
{
	double windows = rate / 8 * sender->min_rtt / NS_PER_S / sender->peer_window;

	return windows >= 0.4 && windows <= 2.5 && sender->peer_window >= 4 * KIB;
}

/* Under pacing, many readings find data that waits its turn, and take that for the network. */
static bool buffer_sets_the_rate(const struct connection *sender)
{
	return !connection_is_queued(sender) &&
	       sender->totals[NS_HELD_BY_BUFFER] > sender->totals[NS_HELD_BY_NETWORK] / 3;
}

struct ruling rule_on_sender(const struct net_sleep *sleep, enum direction direction,
			     struct holds holds, const struct softirq_load *load)
{
	const struct connection *sender = sender_of(sleep->connection, direction);
	struct ruling ruling = measure_rates(sleep, direction);
	double held = network_held_ns(sender);

	/* A step's pauses are no part of the rate, and an interface's readings are too coarse. */
	if (holds.network > holds.peer + holds.buffer && held >= window_ns(sender->life) / 10)
		ruling.rate = 8 * NS_PER_S * sender->totals[BYTES_SENT] /
			      (held + sender->totals[NS_HELD_BY_PEER] +
			       sender->totals[NS_HELD_BY_BUFFER]);

	bool stalled = holds.peer < 0.5 && timed_out(sender, sleep, holds.network);

	if (!stalled)
		ruling.link_rate = fmax(ruling.link_rate, ruling.rate);
	ruling.cause = hardware_limit(link_of(sleep->connection, direction), ruling.link_rate);
	bool is_shut_out = holds.peer > fmax(holds.network, holds.buffer);

	/* A link that others fill is not what holds a sender whose peer does not read. */
	if (ruling.cause && !(is_shut_out && ruling.rate < ruling.link_rate / 2))
		return ruling;
	if (is_shut_out)
		ruling.cause = direction == INBOUND                        ? CAUSE_OWN_WINDOW
			       : window_sets_the_rate(sender, ruling.rate) ? CAUSE_PEER_WINDOW
									   : CAUSE_SLOW_READER;
	else if (!stalled && softirqs_fill_a_cpu(load, sleep))
		ruling.cause = CAUSE_SOFTIRQ;
	else if (!stalled && (holds.buffer > holds.network || buffer_sets_the_rate(sender)))
		ruling.cause = CAUSE_SEND_BUFFER;
	else if (stalled || loss_sets_the_rate(sender))
		ruling.cause = CAUSE_LOSS;
	else if (!sender->is_local)
		ruling.cause = CAUSE_PATH;
	else
		ruling.cause = direction == OUTBOUND ? CAUSE_SLOW_READER : CAUSE_SILENCE;
	return ruling;
}

/* What a peer leaves unread comes off the window that it offered in the second before. */
static bool peer_lets_data_lie(const struct net_sleep *sleep)
{
	const struct curve *windows = sleep->connection->peer_windows;
	double meanwhile = curve_mean(windows, sleep->time);
	uint64_t tenth = NS_PER_S / 10, end = sleep->time.start;

	for (int i = 0; i < 10 && end >= tenth; i++, end -= tenth)
		if (meanwhile < 0.85 * curve_mean(windows, (struct window){ end - tenth, end }))
			return true;
	return false;
}

/*
 * A peer that is not reading delays its ACKs, which lengthens the RTT and makes the sender seem
 * held, though for a lesser part of the wait. It takes about ten readings to weigh that.
 */
static bool may_be_delayed_acks(const struct net_sleep *sleep)
{
	const struct connection *sender = sleep->connection;
	struct window wide = sleep->time;
	double length = window_ns(sleep->time);

	for (int i = 0; i < 5; i++)
		wide = window_widen(wide);
	if (!connection_is_queued(sender) || sender->rtt > DELAYED_ACK)
		return false;
	/* Data that waits behind a gap lies unread too. */
	if (sender->totals[RETRANSMITS] < COSTLY_LOSS * sender->segments[OUTBOUND] &&
	    peer_lets_data_lie(sleep))
		return true;
	return length <= 2 * LEAST_TIMEOUT &&
	       connection_per_ns(sender, NS_HELD_BY_NETWORK, wide) * (double)sleep->period_ns <
		       length / 2;
}

double time_under_way(const struct net_sleep *sleep, enum direction direction, struct holds holds)
{
	const struct connection *sender = sender_of(sleep->connection, direction);
	double length = window_ns(sleep->time);
	bool link_was_full = holds.network > 0 &&
			     hardware_limit(&sender->links[OUTBOUND],
					    measure_rates(sleep, direction).rate / holds.network);

	if (holds.peer < 0.5 && timed_out(sender, sleep, holds.network))
		return length;
	if (direction == OUTBOUND && !link_was_full && may_be_delayed_acks(sleep))
		holds.network = 0;

	/* A thread that waits for data is not the reason why its own window is shut. */
	double share = holds.network + holds.buffer +
		       (direction == OUTBOUND || is_long_path(sender) ? holds.peer : 0);
	double held = share * (length > 2 * LEAST_TIMEOUT ? length : (double)sleep->period_ns);

	if (held >= 0.75 * length)
		return length;
	return held >= 0.4 * length || held >= 2 * DELAYED_ACK || link_was_full ? held : 0;
}
