/* docs/verdict-network.md has these rules in words. A comparison with NaN rules nothing in. */
#include "analysis/verdict/network/causes.h"

#include <math.h>

#include "base/units.h"

#define MS ((double)NS_PER_MS)
#define LEAST_TIMEOUT (200 * MS)
#define DELAYED_ACK (50 * MS)
#define TIMEOUT_MEMORY (2 * NS_PER_S)
/* A link hands over at most 64 KiB at once, and a thread may be woken one batch late. */
#define LARGEST_ARRIVAL (128.0 * KIB)
#define FULL_LINK 0.8
/* Headers and descriptors leave a NIC 70 to 90% of its PCIe link. */
#define FULL_PCIE 0.65
#define FULL_CPU_PERCENT 85
/* Of the segments. The longer the path, the longer each loss keeps the window small. */
#define COSTLY_LOSS 0.005
#define COSTLY_LOSS_ON_LONG_PATH 0.0001

enum verdict_kind cause_kind(enum cause cause)
{
	static const enum verdict_kind kinds[CAUSES] = {
		[CAUSE_UNCLEAR] = VERDICT_UNKNOWN,
		[CAUSE_MAYBE_TIMEOUT] = VERDICT_UNKNOWN,
		[CAUSE_LINK_FULL] = VERDICT_NETWORK_BANDWIDTH,
		[CAUSE_PATH] = VERDICT_NETWORK_BANDWIDTH,
		[CAUSE_SEND_BUFFER] = VERDICT_NETWORK_BANDWIDTH,
		[CAUSE_OWN_WINDOW] = VERDICT_NETWORK_BANDWIDTH,
		[CAUSE_LOSS] = VERDICT_NETWORK_LOSS,
		[CAUSE_NO_HANDSHAKE] = VERDICT_NETWORK_LOSS,
		[CAUSE_PCIE_DOWNTRAINED] = VERDICT_PCIE_LINK,
		[CAUSE_PCIE_FULL] = VERDICT_PCIE_TRANSFER,
		[CAUSE_SOFTIRQ] = VERDICT_CPU_CONTENTION,
		[CAUSE_SLOW_READER] = VERDICT_NETWORK_PEER,
		[CAUSE_PEER_WINDOW] = VERDICT_NETWORK_PEER,
		[CAUSE_SILENCE] = VERDICT_NETWORK_PEER,
		[CAUSE_LATENCY] = VERDICT_NETWORK_PEER,
		[CAUSE_LATE_RANK] = VERDICT_STRAGGLER,
		[CAUSE_NO_REQUEST] = VERDICT_IDLE,
	};

	return kinds[cause];
}

const struct connection *sender_of(const struct connection *connection, enum direction direction)
{
	return direction == OUTBOUND ? connection : connection->mirror;
}

const struct net_link *link_of(const struct connection *connection, enum direction direction)
{
	const struct connection *sender = sender_of(connection, direction);

	return sender && !isnan(sender->links[OUTBOUND].limit) ? &sender->links[OUTBOUND]
							       : &connection->links[direction];
}

bool connection_is_queued(const struct connection *connection)
{
	return connection->rtt - connection->min_rtt >= fmax(2 * MS, connection->min_rtt / 4);
}

static bool is_long_path(const struct connection *connection)
{
	return connection->min_rtt >= MS;
}

static bool is_steady(const struct curve *curve)
{
	return curve && curve->is_steady;
}

/* The sleep and the work that led up to it. */
static struct window surroundings(const struct net_sleep *sleep)
{
	return window_ns(sleep->time) > 2 * LEAST_TIMEOUT ? sleep->time : window_widen(sleep->time);
}

static bool happened(const struct connection *connection, enum quantity quantity,
		     const struct net_sleep *sleep)
{
	return connection_per_ns(connection, quantity, window_widen(sleep->time)) > 0;
}

/* TCP waits 200 ms and the RTT, and then twice as long each time. */
static bool lasts_a_timeout(const struct net_sleep *sleep)
{
	double length = window_ns(sleep->time), early = 5 * MS;
	double late = 0.15 * length + 3 * fmax(sleep->connection->rtt, 0);

	return length + early >= LEAST_TIMEOUT &&
	       (sleep->is_cut || fmod(length + early, LEAST_TIMEOUT) <= early + late);
}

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

/* The shares of the time around a sleep in which each limit held the sender. */
struct holds {
	double network, peer, buffer;
};

static struct holds holds_of(const struct connection *sender, const struct net_sleep *sleep)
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

/* CAUSE_UNCLEAR if neither the link nor its PCIe path is full. */
static enum cause hardware_limit(const struct net_link *link, double rate)
{
	/* A path that the traffic passes is a hypervisor's fiction. */
	if (rate >= FULL_PCIE * link->pcie_limit && rate <= link->pcie_limit)
		return link->pcie_is_downtrained ? CAUSE_PCIE_DOWNTRAINED : CAUSE_PCIE_FULL;
	return rate >= FULL_LINK * link->limit ? CAUSE_LINK_FULL : CAUSE_UNCLEAR;
}

static bool softirqs_fill_a_cpu(const struct softirq_load *load, const struct net_sleep *sleep)
{
	return (load->percent ? curve_mean(load->percent, surroundings(sleep))
			      : 100 * row_number(load->cpu, "network_share")) >= FULL_CPU_PERCENT;
}

/* A stall shows as time held with little sent, or else only by its length. */
static bool timed_out(const struct connection *sender, const struct net_sleep *sleep, double held)
{
	const struct curve *sent = sender->curves[BYTES_SENT];

	if (window_ns(sleep->time) < 0.97 * LEAST_TIMEOUT || !happened(sender, RETRANSMITS, sleep))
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

static struct ruling measure(const struct net_sleep *sleep, enum direction direction)
{
	struct window around = surroundings(sleep);

	return (struct ruling){ CAUSE_UNCLEAR, direction,
				8 * NS_PER_S *
					connection_per_ns(sleep->connection,
							  (enum quantity)direction, around),
				link_rate(link_of(sleep->connection, direction), around) };
}

/* What held the sender of one direction, which must have been recorded. */
static struct ruling rule_on_sender(const struct net_sleep *sleep, enum direction direction,
				    struct holds holds, const struct softirq_load *load)
{
	const struct connection *sender = sender_of(sleep->connection, direction);
	struct ruling ruling = measure(sleep, direction);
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
	if (ruling.cause)
		return ruling;
	if (holds.peer > fmax(holds.network, holds.buffer))
		ruling.cause = direction == INBOUND                        ? CAUSE_OWN_WINDOW
			       : window_sets_the_rate(sender, ruling.rate) ? CAUSE_PEER_WINDOW
									   : CAUSE_SLOW_READER;
	else if (stalled)
		ruling.cause = CAUSE_LOSS;
	else if (softirqs_fill_a_cpu(load, sleep))
		ruling.cause = CAUSE_SOFTIRQ;
	else if (holds.buffer > holds.network)
		ruling.cause = CAUSE_SEND_BUFFER;
	else if (loss_sets_the_rate(sender))
		ruling.cause = CAUSE_LOSS;
	else if (!sender->is_local)
		ruling.cause = CAUSE_PATH;
	else
		ruling.cause = direction == OUTBOUND ? CAUSE_SLOW_READER : CAUSE_SILENCE;
	return ruling;
}

/* How many of something that its life has `total` of fall to this sleep. */
static double per_sleep(const struct net_sleep *sleep, double total)
{
	return total * (double)sleep->period_ns / window_ns(sleep->connection->life);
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
	bool asks = flow->totals[BYTES_SENT] < 700 * flow->segments[OUTBOUND];

	if (flow->is_local || !(bytes > 700 * segments) || per_sleep(sleep, unfilled) >= 0.15 ||
	    (asks && per_sleep(sleep, flow->segments[OUTBOUND]) >= 0.5))
		return false;
	return burst <= LARGEST_ARRIVAL || (double)sleep->period_ns <= 2 * MS;
}

/* Whether recovery explains the sleep, by what a receiver sees. */
static bool waits_for_lost_data(const struct net_sleep *sleep)
{
	struct connection *flow = sleep->connection;
	double length = window_ns(sleep->time);
	bool disordered = happened(flow, OUT_OF_ORDER, sleep);

	if (lasts_a_timeout(sleep) && (disordered || (flow->drops && flow->totals[OUT_OF_ORDER]))) {
		flow->last_timeout = sleep->time.end;
		return true;
	}
	if (flow->last_timeout && sleep->time.start < flow->last_timeout + TIMEOUT_MEMORY)
		return length >= LEAST_TIMEOUT
			       ? lasts_a_timeout(sleep)
			       : disordered && length <= DELAYED_ACK + 3 * flow->min_rtt;
	/* The path stands empty for a part of each round trip, because the window stays small. */
	return is_long_path(flow) && flow->totals[OUT_OF_ORDER] && length >= flow->min_rtt / 2 &&
	       length <= 3 * flow->min_rtt && !flow->totals[BYTES_SENT];
}

/* An answer of one segment that is lost leaves no trace but its delay. */
static bool is_rare_timeout(const struct net_sleep *sleep)
{
	const struct connection *flow = sleep->connection;

	return lasts_a_timeout(sleep) && !sleep->is_cut &&
	       window_ns(sleep->time) < 4 * LEAST_TIMEOUT &&
	       flow->totals[BYTES_RECEIVED] < 700 * flow->segments[INBOUND] &&
	       per_sleep(sleep, fmin(flow->segments[INBOUND], flow->segments[OUTBOUND])) >= 5;
}

static enum cause cause_of_silence(const struct net_sleep *sleep)
{
	return window_ns(sleep->time) <= 2 * sleep->connection->min_rtt &&
			       !sleep->connection->is_local
		       ? CAUSE_LATENCY
		       : CAUSE_SILENCE;
}

/* From this end alone. */
static struct ruling rule_on_arrivals(const struct net_sleep *sleep,
				      const struct softirq_load *load)
{
	const struct connection *flow = sleep->connection;
	const struct net_link *link = &flow->links[INBOUND];
	struct ruling ruling = measure(sleep, INBOUND);
	enum cause limit = hardware_limit(link, ruling.link_rate);
	double length = window_ns(sleep->time);
	/* While a gap holds the stream up, the interface shows whether more kept coming. */
	bool gap_costs_nothing =
		!flow->totals[BYTES_SENT] && happened(flow, OUT_OF_ORDER, sleep) &&
		is_steady(link->bytes) && !flow->is_local &&
		link->mean_rate < 2 * 8 * NS_PER_S *
					  per_sleep(sleep, flow->totals[BYTES_RECEIVED]) /
					  (double)sleep->period_ns;
	bool is_round_trip =
		is_long_path(flow) && length >= flow->min_rtt / 2 && length <= 2 * flow->min_rtt;

	if (limit && ruling.rate >= ruling.link_rate / 100)
		ruling.cause = limit;
	else if (!gap_costs_nothing && waits_for_lost_data(sleep))
		ruling.cause = CAUSE_LOSS;
	else if (is_rare_timeout(sleep))
		ruling.cause = flow->drops ? CAUSE_LOSS : CAUSE_MAYBE_TIMEOUT;
	else if (is_round_trip || !(gap_costs_nothing || trickles(sleep, ruling.rate)))
		ruling.cause = cause_of_silence(sleep);
	else if (softirqs_fill_a_cpu(load, sleep))
		ruling.cause = CAUSE_SOFTIRQ;
	else
		ruling.cause = CAUSE_PATH;

	/* Without the size of a segment, or the single sleeps, a burst looks like a trickle. */
	if ((ruling.cause == CAUSE_PATH && isnan(flow->segment_bytes) && length > 2 * MS) ||
	    (ruling.cause == CAUSE_SILENCE && sleep->is_whole_call &&
	     per_sleep(sleep, flow->totals[BYTES_RECEIVED]) > LARGEST_ARRIVAL))
		ruling.cause = CAUSE_UNCLEAR;
	return ruling;
}

/*
 * How much of the sleep one direction's data took to get through. A peer that is not reading
 * delays its ACKs, which makes the sender seem held for a small part of a wait that is the peer's.
 */
static double time_under_way(const struct net_sleep *sleep, enum direction direction,
			     struct holds holds)
{
	const struct connection *sender = sender_of(sleep->connection, direction);
	double length = window_ns(sleep->time), period = (double)sleep->period_ns;
	/* A thread that waits for data is not the reason why its own window is shut. */
	double share = holds.network + holds.buffer +
		       (direction == OUTBOUND || is_long_path(sender) ? holds.peer : 0);
	double held = share * (length > 2 * LEAST_TIMEOUT ? length : period);
	bool is_certain = holds.network * sender->links[OUTBOUND].limit > 0 &&
			  hardware_limit(&sender->links[OUTBOUND],
					 measure(sleep, direction).rate / holds.network);

	if (held >= 0.75 * length || (holds.peer < 0.5 && timed_out(sender, sleep, holds.network)))
		return length;
	return held >= 0.4 * length || held >= 2 * DELAYED_ACK || is_certain ? held : 0;
}

static struct ruling rule_on_datagrams(const struct net_sleep *sleep)
{
	enum direction direction = sleep->call == CALL_SENDS ? OUTBOUND : INBOUND;
	struct ruling ruling = measure(sleep, direction);

	if (ruling.rate >= ruling.link_rate / 100)
		ruling.cause =
			hardware_limit(link_of(sleep->connection, direction), ruling.link_rate);
	ruling.cause = ruling.cause ?: direction == OUTBOUND ? CAUSE_PATH : CAUSE_SILENCE;
	return ruling;
}

/* A SYN is sent again after a second. */
static struct ruling rule_on_handshake(const struct net_sleep *sleep)
{
	bool is_resent = window_ns(sleep->time) >= 900 * MS ||
			 (sleep->is_cut && window_ns(sleep->time) >= LEAST_TIMEOUT);

	return (struct ruling){ is_resent ? CAUSE_NO_HANDSHAKE : CAUSE_LATENCY, OUTBOUND };
}

static struct sleep_ruling throughout(struct ruling ruling)
{
	return (struct sleep_ruling){ .rest = ruling };
}

struct sleep_ruling rule_on_sleep(const struct net_sleep *sleep, const struct softirq_load *load)
{
	const struct connection *flow = sleep->connection;

	if (sleep->call == CALL_CONNECTS)
		return throughout(rule_on_handshake(sleep));
	if (!flow)
		return throughout((struct ruling){ CAUSE_UNCLEAR });
	if (!flow->is_tcp)
		return throughout(rule_on_datagrams(sleep));

	struct holds own = holds_of(flow, sleep);
	double length = window_ns(sleep->time);
	double sending = sleep->call == CALL_SENDS ? length : time_under_way(sleep, OUTBOUND, own);
	struct sleep_ruling ruling = { .first_ns = (uint64_t)sending };

	if (sending > 0)
		ruling.first = rule_on_sender(sleep, OUTBOUND, own, load);
	if (sending >= length)
		return throughout(ruling.first);
	if (!flow->mirror) {
		ruling.rest = rule_on_arrivals(sleep, load);
		return ruling;
	}

	struct holds far = holds_of(flow->mirror, sleep);
	double receiving = time_under_way(sleep, INBOUND, far);
	struct ruling arrival = rule_on_sender(sleep, INBOUND, far, load);

	if (receiving >= 0.75 * (length - sending) || (sending > 0 && receiving > length / 4)) {
		ruling.rest = arrival;
		return ruling;
	}
	if (receiving > sending)
		ruling = (struct sleep_ruling){ arrival, .first_ns = (uint64_t)receiving };
	ruling.rest = (struct ruling){ cause_of_silence(sleep), INBOUND };
	return ruling;
}
