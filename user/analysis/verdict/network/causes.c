#include "analysis/verdict/network/causes.h"

#include <sys/param.h>

#include "analysis/verdict/network/signs.h"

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
		[CAUSE_PCIE_FAULT] = VERDICT_PCIE_LINK,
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

static struct ruling rule_on_datagrams(const struct net_sleep *sleep)
{
	enum direction direction = sleep->call == CALL_SENDS ? OUTBOUND : INBOUND;
	struct ruling ruling = measure_rates(sleep, direction);

	if (direction == OUTBOUND || ruling.rate >= ruling.link_rate / 10)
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

/* A driver resets its NIC after such an error, and to TCP that looks like loss or silence. */
static bool follows_pcie_fault(const struct net_sleep *sleep)
{
	const struct net_link *link = &sleep->connection->links[OUTBOUND];
	struct window since = { sleep->time.start - MIN(sleep->time.start, NS_PER_S),
				sleep->time.end };

	return window_ns(sleep->time) >= LEAST_TIMEOUT && curve_mean(link->faults, since) > 0 &&
	       link->bytes && curve_mean(link->bytes, sleep->time) < link->bytes->high / 2;
}

/* A poll does not say which way it waits, but a busy connection that only sends does. */
static bool waits_for_room(const struct net_sleep *sleep)
{
	const struct connection *flow = sleep->connection;

	return sleep->call == CALL_SENDS ||
	       (sleep->call == CALL_POLLS && !flow->totals[BYTES_RECEIVED] &&
		flow->busy_ns >= 0.9 * window_ns(flow->life));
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
	if (follows_pcie_fault(sleep))
		return throughout((struct ruling){ CAUSE_PCIE_FAULT, OUTBOUND });
	if (!flow->is_tcp)
		return throughout(rule_on_datagrams(sleep));

	struct holds own = holds_of(flow, sleep);
	double length = window_ns(sleep->time);
	double sending = waits_for_room(sleep) ? length : time_under_way(sleep, OUTBOUND, own);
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
