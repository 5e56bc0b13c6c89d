#include "analysis/verdict/network/links.h"

#include <math.h>

#include "analysis/verdict/words.h"
#include "base/units.h"
#include "sources/pcie/tables.h"

/* An interface and a flow are read at slightly different times. */
#define LEAST_CARRIED 0.8
/* A bond, its member and a VLAN on it all count the same bytes. */
#define SAME_TRAFFIC 1.1
/* A damaged capture may have a loop of parents. */
#define MAX_HOPS 32

static const char *const byte_keys[DIRECTIONS] = { "sent_bytes", "received_bytes" };

bool flow_is_local(const struct row *flow)
{
	const char *local = row_text(flow, "local") ?: "", *peer = row_text(flow, "peer") ?: "";
	const char *port = strrchr(peer, ':');

	return strncmp(peer, "127.", strlen("127.")) == 0 ||
	       (port && strncmp(local, peer, (size_t)(port - peer) + 1) == 0);
}

static double limit_of(const struct row *interface, enum direction direction)
{
	return fmin(row_number(interface, "speed_bits_per_s"),
		    direction == OUTBOUND ? row_number(interface, "shaped_bits_per_s") : NAN);
}

static bool fits_better(const struct row *row, const struct row *best, enum direction direction)
{
	double ratio =
		row_number(row, byte_keys[direction]) / row_number(best, byte_keys[direction]);
	double limit = fmin(limit_of(row, direction), INFINITY);
	double best_limit = fmin(limit_of(best, direction), INFINITY);

	if (!best)
		return true;
	if (ratio > SAME_TRAFFIC || ratio < 1 / SAME_TRAFFIC)
		return ratio < 1;
	return limit < best_limit || (limit == best_limit && row_text(row, "pci_address"));
}

static const struct row *find_interface(const row_list *interfaces, const struct row *flow,
					enum direction direction, bool among_nics)
{
	const struct row *best = NULL;

	if (!interfaces)
		return NULL;
	vec_for_each(at, interfaces) {
		const struct row *row = *at;
		bool is_near = row_number(row, "netns") == row_number(flow, "netns") &&
			       row_says(row, "kind", "loopback") == flow_is_local(flow);

		if ((among_nics ? row_says(row, "kind", "device") : is_near) &&
		    row_number(row, byte_keys[direction]) >=
			    LEAST_CARRIED * row_number(flow, byte_keys[direction]) &&
		    fits_better(row, best, direction))
			best = row;
	}
	return best;
}

static void find_fault(struct curves *curves, const struct row *hop, struct net_link *link)
{
	for (int hops = 0; hop && hops < MAX_HOPS; hops++) {
		if (row_number(hop, "nonfatal_errors") > 0 || row_number(hop, "fatal_errors") > 0) {
			link->faulty_hop = hop;
			link->faults =
				curves_find(curves, HOST_PID, phrase_of("pcie %s", hop->key).text,
					    "AER errors");
			return;
		}
		hop = rows_find(curves->timeline, PCIE_BRIDGES, row_text(hop, "parent") ?: "");
	}
}

static void find_pcie(struct curves *curves, struct net_link *link)
{
	struct timeline *timeline = curves->timeline;
	const struct row *nic =
		rows_find(timeline, PCIE_DEVICES, row_text(link->interface, "pci_address") ?: "");
	const char *address = row_text(nic, "narrowest_hop") ?: "";
	const struct row *hop = rows_find(timeline, PCIE_DEVICES, address)
					?: rows_find(timeline, PCIE_BRIDGES, address);
	double limit = 8 * row_number(nic, "path_bytes_per_s");

	find_fault(curves, nic, link);
	if (!hop || !(limit < link->limit))
		return;
	link->pcie_hop = hop;
	link->pcie_limit = limit;
	link->pcie_is_downtrained = row_says(hop, "link_state", "degraded") ||
				    row_says(hop, "link_state", "below_maximum") ||
				    row_says(hop, "link_state", "few_lanes");
}

struct net_link link_find(struct curves *curves, const struct row *flow, enum direction direction)
{
	const row_list *interfaces = rows_of(curves->timeline, "network.interfaces");
	const struct row *row = find_interface(interfaces, flow, direction, false);

	/* A container's traffic goes on through one of the host's NICs. Any carries a little. */
	if (row_says(row, "kind", "veth") && isnan(limit_of(row, direction)) &&
	    row_number(flow, byte_keys[direction]) >= MIB)
		row = find_interface(interfaces, flow, direction, true) ?: row;

	struct net_link link = {
		row,
		curves_find(curves, HOST_PID, row ? row->key : NULL,
			    direction == OUTBOUND ? "sent" : "received"),
		8 * row_number(row, byte_keys[direction]) * NS_PER_S /
			row_number(row, "observed_ns"),
		limit_of(row, direction),
		.pcie_limit = NAN,
	};

	link.is_shaped =
		direction == OUTBOUND && link.limit == row_number(row, "shaped_bits_per_s");
	find_pcie(curves, &link);
	return link;
}

double link_rate(const struct net_link *link, struct window window)
{
	return link->bytes ? 8 * curve_mean(link->bytes, window) : link->mean_rate;
}

const struct row *busiest_network_cpu(struct timeline *timeline)
{
	const row_list *cpus = rows_of(timeline, "network.cpus");
	const struct row *best = NULL;

	if (!cpus)
		return NULL;
	vec_for_each(row, cpus)
		if (row_number(*row, "network_share") > fmax(row_number(best, "network_share"), 0))
			best = *row;
	return best;
}

const struct row *drops_near(struct timeline *timeline, const struct row *flow)
{
	const row_list *drops = rows_of(timeline, "network.drops");
	const struct row *best = NULL;

	if (!drops)
		return NULL;
	vec_for_each(row, drops)
		if (row_number(*row, "netns") == row_number(flow, "netns") &&
		    !row_says(*row, "reason", "NO_SOCKET") &&
		    row_number(*row, "packets") > fmax(row_number(best, "packets"), 0))
			best = *row;
	return best;
}
