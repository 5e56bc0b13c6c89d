/* The network's findings in words: the headline, the measurements behind it, and what to do. */
#include <math.h>
#include <stdio.h>

#include "analysis/verdict/network/network.h"
#include "analysis/verdict/words.h"
#include "base/units.h"

/* Of a finding's time. */
#define NEARLY_ALL 0.9
#define WORTH_A_MENTION 0.1
/* A thread that moves this many bits for each second on a CPU spends much of it on that. */
#define COSTLY_RATE 2e9

/* One cause, over all the connections that it held up. */
struct story {
	const struct network *network;
	struct finding *finding;
	struct net_tally sum; /* its connection is the one with the most time */
	struct net_tally top;
	bool has_other_peers;
	const struct connection *flow, *sender;
	const struct net_link *link;
	char peer[128];
};

static struct formatted size(double bytes)
{
	return format_size(bytes >= 0 && bytes < (double)INT64_MAX ? (uint64_t)bytes : 0);
}

static struct formatted number(double count)
{
	return format_count(count >= 0 && count < (double)INT64_MAX ? (uint64_t)count : 0);
}

static double percent(double part, double whole)
{
	return whole > 0 ? fmin(100 * part / whole, 100) : 0;
}

static const char *text_of(const struct story *story, name_id name)
{
	return timeline_text(story->network->summary->timeline, name);
}

static double held_percent(const struct connection *flow, enum quantity limit)
{
	return percent(flow->totals[limit], window_ns(flow->life));
}

static double rate_of(const struct story *story)
{
	return story->top.rate_ns / story->top.ns;
}

static double link_rate_of(const struct story *story)
{
	return story->top.link_rate_ns / story->top.ns;
}

static void tell_story(struct story *story, enum cause cause, enum direction direction)
{
	const struct table *tallies = &story->network->tallies;
	size_t position = 0;

	story->sum = story->top = (struct net_tally){ cause, direction };
	story->has_other_peers = false;
	for (const struct net_tally *tally; (tally = table_next(tallies, &position, NULL));) {
		if (tally->cause != cause || tally->direction != direction)
			continue;
		story->sum.ns += tally->ns;
		story->sum.guessed_ns += tally->guessed_ns;
		story->sum.sleeps += tally->sleeps;
		story->sum.longest_ns = fmax(story->sum.longest_ns, tally->longest_ns);
		if (tally->ns > story->top.ns)
			story->top = *tally;
	}

	const struct connection *flow = story->flow = story->top.connection;
	double elsewhere = 0;

	position = 0;
	for (const struct net_tally *tally; (tally = table_next(tallies, &position, NULL));)
		if (tally->cause == cause && tally->direction == direction && flow &&
		    tally->connection && tally->connection->peer != flow->peer)
			elsewhere += tally->ns;
	story->has_other_peers = elsewhere > (1 - NEARLY_ALL) * story->sum.ns;
	story->sender = flow ? sender_of(flow, direction) : NULL;
	story->link = flow ? link_of(flow, direction) : NULL;
	snprintf(story->peer, sizeof(story->peer), "%s",
		 flow && flow->peer ? text_of(story, flow->peer) : "a peer");
}

/* What the time "is spent" on. The caller frees it. */
static char *describe(const struct story *story)
{
	static const char *const phrases[CAUSES][2] = {
		[CAUSE_UNCLEAR] = { "waiting for", ", for a reason that this end does not show" },
		[CAUSE_MAYBE_TIMEOUT] = { "waiting for", ", in pauses as long as TCP's timeout" },
		[CAUSE_SEND_BUFFER] = { NULL, ", held back by the sender's small socket buffer" },
		[CAUSE_OWN_WINDOW] = { NULL, ", held back by this end's small receive window" },
		[CAUSE_LOSS] = { "recovering from lost packets on the connection with", "" },
		[CAUSE_NO_HANDSHAKE] = { "connecting to", ", which did not answer the first SYN" },
		[CAUSE_SOFTIRQ] = { NULL, ", while packet processing fills a CPU" },
		[CAUSE_SLOW_READER] = { "waiting for", " to read what was sent to it" },
		[CAUSE_PEER_WINDOW] = { NULL, ", whose receive window is too small for the RTT" },
		[CAUSE_SILENCE] = { "waiting for", " to send" },
		[CAUSE_LATENCY] = { "in round trips to", ": the path's latency, not a slow peer" },
		[CAUSE_LATE_RANK] = { "waiting for", "" },
		[CAUSE_NO_REQUEST] = { "waiting for the next request from", "" },
	};
	enum cause cause = story->sum.cause;
	const char *verb = phrases[cause][0]
				   ?: story->sum.direction == OUTBOUND ? "sending to"
								       : "receiving from";
	char detail[160];

	if (phrases[cause][1])
		snprintf(detail, sizeof(detail), "%s", phrases[cause][1]);
	else if (cause == CAUSE_LINK_FULL)
		snprintf(detail, sizeof(detail), ", at %.0f%% of the link's rate",
			 percent(link_rate_of(story), story->link->limit));
	else if (cause == CAUSE_PATH)
		snprintf(detail, sizeof(detail), ", at %s", format_bit_rate(rate_of(story)).text);
	else
		snprintf(detail, sizeof(detail),
			 ", at %.0f%% of what the NIC's %sPCIe link carries",
			 percent(link_rate_of(story), story->link->pcie_limit),
			 cause == CAUSE_PCIE_DOWNTRAINED ? "downtrained " : "");
	return xasprintf("%s %s%s%s", verb, story->peer,
			 story->has_other_peers ? " and others" : "", detail);
}

static void show_sender(const struct story *story)
{
	const struct connection *sender = story->sender;

	if (!sender || !sender->is_tcp)
		return;
	finding_evidence(story->finding,
			 "%s sent %s to %s. The network held it back for %.0f%% of the time, the "
			 "receiver's window for %.0f%%, and its send buffer for %.0f%%.",
			 text_of(story, sender->local), size(sender->totals[BYTES_SENT]).text,
			 text_of(story, sender->peer), held_percent(sender, NS_HELD_BY_NETWORK),
			 held_percent(sender, NS_HELD_BY_PEER),
			 held_percent(sender, NS_HELD_BY_BUFFER));
	if (sender->rtt > 0 && sender->min_rtt > 0)
		finding_evidence(
			story->finding,
			"Its RTT was %s, and %s at best%s. It sent %s of %s segments again.",
			phrase_ns(sender->rtt).text, phrase_ns(sender->min_rtt).text,
			story->finding->kind == VERDICT_NETWORK_BANDWIDTH &&
					connection_is_queued(sender)
				? ", so data stood in a queue"
				: "",
			number(sender->totals[RETRANSMITS]).text,
			number(sender->segments[OUTBOUND]).text);
}

static void show_receiver(const struct story *story)
{
	const struct connection *flow = story->flow;

	if (story->sender)
		return;
	if (flow->segment_bytes > 0 && flow->segments[INBOUND] > 0)
		finding_evidence(story->finding,
				 "%s came from %s in %s segments, which were %.0f%% full; %s came "
				 "out of order.",
				 size(flow->totals[BYTES_RECEIVED]).text, story->peer,
				 number(flow->segments[INBOUND]).text,
				 percent(flow->totals[BYTES_RECEIVED],
					 flow->segments[INBOUND] * flow->segment_bytes),
				 number(flow->totals[OUT_OF_ORDER]).text);
	else
		finding_evidence(story->finding, "%s came from %s.",
				 size(flow->totals[BYTES_RECEIVED]).text, story->peer);
}

static void show_link(const struct story *story)
{
	const struct net_link *link = story->link;

	if (link->limit > 0 && link_rate_of(story) >= 0)
		finding_evidence(story->finding, "%s %s %s, and carried %s meanwhile.",
				 link->interface->key, link->is_shaped ? "is shaped to" : "runs at",
				 format_bit_rate(link->limit).text,
				 format_bit_rate(fmin(link_rate_of(story), link->limit)).text);
}

static void show_sleeps(const struct story *story)
{
	finding_evidence(story->finding, "Sleeps for this: %s, of %s on average and %s at most.",
			 number(fmax(story->sum.sleeps, 1)).text,
			 phrase_ns(story->sum.ns / fmax(story->sum.sleeps, 1)).text,
			 phrase_ns(story->sum.longest_ns).text);
}

static void ask_for_other_end(const struct story *story, const char *purpose)
{
	const struct connection *far = story->flow ? story->flow->mirror : NULL;

	if (far)
		finding_recommend(story->finding, "Record process %u alone, which has %s, %s.",
				  far->pid, story->peer, purpose);
	else
		finding_recommend(story->finding, "Record the process at %s, %s.",
				  story->flow ? story->peer : "the other end", purpose);
}

static void advise_on_rate(const struct story *story)
{
	struct finding *finding = story->finding;
	const struct net_link *link = story->link;

	if (story->sum.cause == CAUSE_PATH && story->sender)
		finding_recommend(
			finding,
			"No link of this host was seen to be full: measure the path to %s "
			"with iperf3, and look for a slower hop, a shaper or a cloud's limit.",
			story->peer);
	else if (story->sum.cause == CAUSE_PATH)
		ask_for_other_end(story, "since only a sender shows whether the path or its own "
					 "host sets this rate");
	else if (link->is_shaped)
		finding_recommend(
			finding, "Raise the %s limit of the %s qdisc on %s: see `tc qdisc`.",
			format_bit_rate(link->limit).text,
			row_text(link->interface, "qdisc") ?: "root", link->interface->key);
	else
		finding_recommend(finding,
				  "Use a faster link than %s, or spread the traffic over more.",
				  link->interface->key);
	if (story->sum.cause == CAUSE_LINK_FULL && rate_of(story) < link_rate_of(story) / 2)
		finding_evidence(finding,
				 "This connection had %s of that; the rest was other traffic.",
				 format_bit_rate(rate_of(story)).text);
	finding_recommend(finding, "Move fewer bytes, by compressing them or using smaller types, "
				   "or overlap the transfer with computing.");
}

static void advise_on_buffer(const struct story *story)
{
	const struct connection *sender = story->sender;
	bool sends = story->sum.cause == CAUSE_SEND_BUFFER;
	double bytes = row_number(sender->row, sends ? "send_buffer_bytes" : "peer_window_bytes");

	finding_recommend(story->finding,
			  "At %s, leave %s unset or raise it, and raise net.ipv4.%s: its %s is "
			  "%s, and at most that moves in each round trip of %s.",
			  text_of(story, sends ? sender->local : sender->peer),
			  sends ? "SO_SNDBUF" : "SO_RCVBUF", sends ? "tcp_wmem" : "tcp_rmem",
			  sends ? "send buffer" : "window", size(bytes).text,
			  phrase_ns(sender->rtt).text);
}

static void advise_on_loss(const struct story *story)
{
	const struct connection *flow = story->flow;
	const struct row *drops = flow->drops ?: flow->mirror ? flow->mirror->drops : NULL;
	const struct row *interface = story->link->interface;
	double errors = fmax(row_number(interface, "send_errors"), 0) +
			fmax(row_number(interface, "receive_errors"), 0) +
			fmax(row_number(interface, "receive_drops"), 0);

	show_sleeps(story);
	if (drops) {
		finding_evidence(story->finding, "This host dropped %s packets: %s.",
				 number(row_number(drops, "packets")).text, drops->key);
		finding_recommend(story->finding, "Find out why this host drops packets: %s.",
				  drops->key);
	}
	if (errors > 0) {
		finding_evidence(story->finding, "%s counted %s errors and drops.", interface->key,
				 number(errors).text);
		finding_recommend(
			story->finding,
			"Read `ethtool -S` and dmesg for %s, and check its cable and rings.",
			interface->key);
	}
	finding_recommend(story->finding,
			  "Find where the path to %s loses packets, with mtr and the switches' "
			  "counters. A recording at that end shows what its host drops.",
			  story->peer);
}

static void advise_on_pcie(const struct story *story)
{
	const struct row *hop = story->link->pcie_hop;

	finding_evidence(story->finding,
			 "Its PCIe link at %s runs at %g GT/s x%g and can do %g GT/s x%g. That is "
			 "%s before headers, which is less than the line rate.",
			 hop->key, row_number(hop, "speed_gts"), row_number(hop, "width"),
			 row_number(hop, "max_speed_gts"), row_number(hop, "max_width"),
			 format_bit_rate(story->link->pcie_limit).text);
	if (story->sum.cause == CAUSE_PCIE_DOWNTRAINED)
		finding_recommend(story->finding,
				  "Reseat the card at %s, and check its slot's lanes and firmware "
				  "settings. A faster network would not help.",
				  hop->key);
	else
		finding_recommend(story->finding,
				  "Give %s a wider or faster PCIe path, or spread the traffic over "
				  "NICs in other slots. A faster network would not help.",
				  story->link->interface->key);
}

static void advise_on_softirqs(const struct story *story)
{
	const struct row *cpu = story->network->load.cpu;

	finding_evidence(story->finding,
			 "CPU %s spent %.0f%% of its time in the network's softirqs.", cpu->key,
			 100 * row_number(cpu, "network_share"));
	finding_recommend(story->finding,
			  "Spread packets over more CPUs than CPU %s, with more connections, RSS "
			  "queues (`ethtool -L`) or RPS, and turn on GRO and TSO or raise the MTU.",
			  cpu->key);
}

static void advise_on_silence(const struct story *story)
{
	const struct connection *flow = story->flow;
	double reads = flow->totals[BYTES_RECEIVED];

	show_sleeps(story);
	if (!reads)
		finding_evidence(story->finding, "Nothing came from %s in the whole recording.",
				 story->peer);
	if (!flow->is_tcp)
		finding_evidence(story->finding,
				 "Over UDP, a lost datagram looks like a slow peer.");
	else if (flow->min_rtt > 0)
		finding_evidence(
			story->finding,
			"A round trip takes %s at best. The network held this end's own "
			"data back for %.0f%% of the time, and %s segments were sent again.",
			phrase_ns(flow->min_rtt).text, held_percent(flow, NS_HELD_BY_NETWORK),
			number(flow->totals[RETRANSMITS]).text);
	if (story->sum.cause == CAUSE_LATENCY) {
		finding_recommend(story->finding,
				  "Make fewer round trips to %s: batch or pipeline requests, keep "
				  "connections open, or move the two ends closer.",
				  story->peer);
		if (reads > 1000 * flow->segments[INBOUND] && !flow->totals[BYTES_SENT])
			finding_recommend(story->finding,
					  "A stream that pauses for a round trip is "
					  "short of SO_RCVBUF here or SO_SNDBUF there.");
		return;
	}
	ask_for_other_end(story, "to see what it does meanwhile");
	finding_recommend(story->finding,
			  "Keep several requests under way, or do other work while waiting.");
}

static void explain_transfer(const struct story *story)
{
	enum cause cause = story->sum.cause;

	show_sender(story);
	show_receiver(story);
	show_link(story);
	if (cause == CAUSE_LINK_FULL || cause == CAUSE_PATH)
		advise_on_rate(story);
	else if (cause == CAUSE_LOSS)
		advise_on_loss(story);
	else if (cause == CAUSE_SOFTIRQ)
		advise_on_softirqs(story);
	else if (cause == CAUSE_PCIE_DOWNTRAINED || cause == CAUSE_PCIE_FULL)
		advise_on_pcie(story);
	else if (cause == CAUSE_SLOW_READER)
		ask_for_other_end(story, "to see why it reads so slowly");
	else
		advise_on_buffer(story);
}

static void explain_cause(const struct story *story)
{
	enum cause cause = story->sum.cause;

	if (cause == CAUSE_NO_REQUEST) {
		show_sleeps(story);
		finding_recommend(story->finding, "It waits for work: record it under load, or "
						  "record the client that seems slow.");
	} else if (cause == CAUSE_NO_HANDSHAKE) {
		show_sleeps(story);
		finding_recommend(story->finding,
				  "Check for loss or a firewall on the way to %s, and for a full "
				  "accept queue there: `ss -ltn`.",
				  story->peer);
	} else if (!story->flow) {
		show_sleeps(story);
		finding_recommend(
			story->finding,
			"The capture has no figures for these connections: record with the "
			"`net` source, and for a second or more.");
	} else if (cause == CAUSE_UNCLEAR || cause == CAUSE_MAYBE_TIMEOUT) {
		show_sleeps(story);
		ask_for_other_end(story,
				  "with `sched` and `net`: only a sender tells a slow path or "
				  "a lost packet from its own delay");
	} else if (cause == CAUSE_SILENCE || cause == CAUSE_LATENCY) {
		advise_on_silence(story);
	} else {
		explain_transfer(story);
	}
	if (story->flow && story->sum.guessed_ns > story->sum.ns / 2 &&
	    story->network->connections.count > 1)
		finding_evidence(
			story->finding,
			"Most of these sleeps name no recorded connection, and were laid to "
			"the busiest that fits.");
}

static void explain_straggler(const struct story *story, const struct verdict *verdict)
{
	const struct summary *summary = story->network->summary;
	const struct ranks *ranks = &story->network->ranks;
	const struct rank *late = ranks_latest(ranks);
	struct finding *finding = story->finding;
	uint64_t scope_ns;
	name_id scope = ranks_main_scope(ranks, late, &scope_ns);
	double own = (double)late->meanwhile.total_ns;

	finding_headline(finding, "%s of %s is held up by %s (%u), which is late",
			 phrase_percent(finding->share).text, verdict_basis(verdict),
			 phrase_name(summary, late->name).text, late->pid);
	finding_evidence(
		finding, "The others waited %s on their sockets for it, and it %s for them.",
		format_duration(late->blamed_ns).text, format_duration(late->waited_ns).text);
	if (own > 0)
		finding_evidence(finding, "Meanwhile its own time went to %s.",
				 phrase_shares(&late->meanwhile).text);
	if (scope)
		finding_evidence(finding, "It spent %.0f%% of that time in %s.",
				 percent((double)scope_ns, own), phrase_name(summary, scope).text);
	if (shares_fraction(&late->meanwhile, VERDICT_CPU_COMPUTE) > 0.5)
		finding_recommend(finding,
				  "Share the work more evenly: process %u computes for "
				  "longer than those that wait for it.",
				  late->pid);
	finding_recommend(finding, "Record process %u alone, for a verdict of its own.", late->pid);
}

/* A sender that its own CPU limits never sleeps, so all that shows is that it computes. */
static void explain_busy_talker(const struct network *network, const struct verdict *verdict,
				struct finding *finding)
{
	const struct connection *flow = NULL;
	double bytes = 0, running = 0;
	uint32_t pid = verdict->account.leaders.count ? verdict->account.leaders.items[0].pid : 0;

	for (size_t i = 0; i < network->connections.count; i++) {
		const struct connection *each = &network->connections.all[i];

		if (each->pid != pid)
			continue;
		bytes += connection_bytes(each, DIRECTIONS);
		if (!flow ||
		    connection_bytes(each, DIRECTIONS) > connection_bytes(flow, DIRECTIONS))
			flow = each;
	}
	vec_for_each(thread, &network->summary->threads)
		running += thread->pid == pid ? (double)thread->running_ns : 0;
	if (!flow || !running || 8 * bytes * NS_PER_S / running < COSTLY_RATE ||
	    finding != &verdict->primary)
		return;
	finding_evidence(
		finding,
		"It moved %s through sockets, most with %s, and computed for longer than it "
		"waited for them: its CPU sets that rate, not the network.",
		format_bit_rate(8 * bytes * NS_PER_S / (double)network->summary->duration_ns).text,
		row_text(flow->row, "peer") ?: "several peers");
}

void network_explain(void *self, const struct verdict *verdict, struct finding *finding)
{
	const struct network *network = self;
	struct story story = { network, finding };
	double by_cause[CAUSES][DIRECTIONS] = { 0 }, *largest = by_cause[0], all = 0;
	double kind_ns = (double)verdict->account.path.ns[finding->kind];
	struct net_tally main = { 0 };
	size_t position = 0;

	if (finding->kind == VERDICT_CPU_COMPUTE)
		explain_busy_talker(network, verdict, finding);
	for (const struct net_tally *tally;
	     (tally = table_next(&network->tallies, &position, NULL));) {
		double *ns = &by_cause[tally->cause][tally->direction];

		if (cause_kind(tally->cause) != finding->kind)
			continue;
		all += tally->ns;
		*ns += tally->ns;
		if (*ns >= *largest) {
			largest = ns;
			main = *tally;
		}
	}
	if (!all || !kind_ns)
		return;
	if (main.cause == CAUSE_LATE_RANK) {
		explain_straggler(&story, verdict);
		return;
	}
	/* Other judges have a part in some kinds. */
	if (all < WORTH_A_MENTION * kind_ns)
		return;
	tell_story(&story, main.cause, main.direction);

	char *what = describe(&story);
	double share = story.sum.ns / (double)verdict->account.path.total_ns;

	if (all < kind_ns / 2)
		finding_evidence(finding, "%s of %s is spent %s.", phrase_percent(share).text,
				 verdict_basis(verdict), what);
	else if (story.sum.ns >= NEARLY_ALL * kind_ns)
		finding_headline(finding, "%s of %s is spent %s",
				 phrase_percent(finding->share).text, verdict_basis(verdict), what);
	else
		finding_headline(finding, "%s of %s, of which %.0f%% is spent %s",
				 phrase_percent(finding->share).text, verdict_basis(verdict),
				 percent(story.sum.ns, kind_ns), what);
	free(what);
	if (all >= kind_ns / 2)
		explain_cause(&story);
}
