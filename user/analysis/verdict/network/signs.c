#include "analysis/verdict/network/signs.h"

#define FULL_LINK 0.8
/* Headers and descriptors leave a NIC 70 to 90% of its PCIe link. */
#define FULL_PCIE 0.65
#define FULL_CPU_PERCENT 85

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

bool is_long_path(const struct connection *connection)
{
	return connection->min_rtt >= MS;
}

bool is_steady(const struct curve *curve)
{
	return curve && curve->is_steady;
}

struct window surroundings(const struct net_sleep *sleep)
{
	return window_ns(sleep->time) > 2 * LEAST_TIMEOUT ? sleep->time : window_widen(sleep->time);
}

bool happened_near(const struct connection *connection, enum quantity quantity,
		   const struct net_sleep *sleep)
{
	return connection_per_ns(connection, quantity, window_widen(sleep->time)) > 0;
}

bool lasts_a_timeout(const struct net_sleep *sleep)
{
	double length = window_ns(sleep->time), early = 5 * MS;
	double late = 0.15 * length + 3 * fmax(sleep->connection->rtt, 0);

	return length + early >= LEAST_TIMEOUT &&
	       (sleep->is_cut || fmod(length + early, LEAST_TIMEOUT) <= early + late);
}

enum cause hardware_limit(const struct net_link *link, double rate)
{
	/* A path that the traffic passes is a hypervisor's fiction. */
	if (rate >= FULL_PCIE * link->pcie_limit && rate <= link->pcie_limit)
		return link->pcie_is_downtrained ? CAUSE_PCIE_DOWNTRAINED : CAUSE_PCIE_FULL;
	return rate >= FULL_LINK * link->limit ? CAUSE_LINK_FULL : CAUSE_UNCLEAR;
}

bool softirqs_fill_a_cpu(const struct softirq_load *load, const struct net_sleep *sleep)
{
	return (load->percent ? curve_mean(load->percent, surroundings(sleep))
			      : 100 * row_number(load->cpu, "network_share")) >= FULL_CPU_PERCENT;
}

struct ruling measure_rates(const struct net_sleep *sleep, enum direction direction)
{
	struct window around = surroundings(sleep);

	return (struct ruling){ CAUSE_UNCLEAR, direction,
				8 * NS_PER_S *
					connection_per_ns(sleep->connection,
							  (enum quantity)direction, around),
				link_rate(link_of(sleep->connection, direction), around) };
}

enum cause cause_of_silence(const struct net_sleep *sleep)
{
	return window_ns(sleep->time) <= 2 * sleep->connection->min_rtt &&
			       !sleep->connection->is_local
		       ? CAUSE_LATENCY
		       : CAUSE_SILENCE;
}
