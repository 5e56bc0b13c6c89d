/* The evidence and the recommendations for each cause. */
#include "analysis/verdict/network/story.h"
#include "sources/pcie/labels.h"

#define NOTABLE_INTERRUPTS 0.25

static struct formatted size(double bytes)
{
	return format_size(bytes >= 0 && bytes < (double)INT64_MAX ? (uint64_t)bytes : 0);
}

static struct formatted number(double count)
{
	return format_count(count >= 0 && count < (double)INT64_MAX ? (uint64_t)count : 0);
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
	const struct net_tally *sum = &story->sum;

	if (sum->sleeps > 1)
		finding_evidence(story->finding,
				 "The path has %s such sleeps, of %s on average and %s at most.",
				 number(sum->sleeps).text, phrase_ns(sum->ns / sum->sleeps).text,
				 phrase_ns(sum->longest_ns).text);
	else
		finding_evidence(story->finding, "The path has one such sleep, of %s.",
				 phrase_ns(sum->longest_ns).text);
}

static void ask_for_other_end(const struct story *story, const char *purpose)
{
	const struct connection *far = story->flow ? story->flow->mirror : NULL;

	if (far)
		finding_recommend(story->finding, "Record process %u alone, which has %s, %s.",
				  far->pid, story->peer, purpose);
	else
		finding_recommend(story->finding, "Record the process at %s, %s.",
				  story->flow && story->flow->peer ? story->peer : "the other end",
				  purpose);
}

static void advise_on_rate(const struct story *story)
{
	struct finding *finding = story->finding;
	const struct net_link *link = story->link;
	const struct row *cpu = story->network->load.cpu;

	if (story->sum.cause == CAUSE_PATH && row_number(cpu, "share") >= NOTABLE_INTERRUPTS)
		finding_evidence(finding,
				 "CPU %s spent %.0f%% of its time in interrupts, so this host may "
				 "be a part of the limit.",
				 cpu->key, 100 * row_number(cpu, "share"));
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

static void advise_on_pcie_fault(const struct story *story)
{
	const struct row *hop = story->link->faulty_hop;
	double errors = fmax(row_number(hop, "nonfatal_errors"), 0) +
			fmax(row_number(hop, "fatal_errors"), 0);

	show_sleeps(story);
	finding_evidence(story->finding, "%s had %s, and %s stalled at that time.",
			 label_of_node(hop).text,
			 label_of_count(errors, "uncorrectable PCIe error").text,
			 story->link->interface->key);
	finding_recommend(story->finding,
			  "Read dmesg for %s, and reseat or replace the card. Retransmits at that "
			  "time are a result, and no fault of the network.",
			  hop->key);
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
		if (reads > 1000 * flow->segments[INBOUND] && connection_only_receives(flow))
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

void story_advise(const struct story *story)
{
	enum cause cause = story->sum.cause;

	if (cause == CAUSE_NO_REQUEST) {
		show_sleeps(story);
		finding_recommend(story->finding, "If a client finds it slow, record that client: "
						  "this end has answered, and waits.");
	} else if (cause == CAUSE_NO_HANDSHAKE) {
		show_sleeps(story);
		finding_recommend(story->finding,
				  "Check for loss or a firewall on the way to %s, and for a full "
				  "accept queue there: `ss -ltn`.",
				  story->peer);
	} else if (cause == CAUSE_PCIE_FAULT) {
		advise_on_pcie_fault(story);
	} else if (!story->flow) {
		show_sleeps(story);
		finding_recommend(
			story->finding,
			"The input has no figures for these connections: give a capture, not its "
			"export, recorded with the `net` source and for a second or more.");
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
