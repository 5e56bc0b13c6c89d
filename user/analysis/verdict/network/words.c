/* Picks the cause that each of the network's findings is about, and writes its headline. */
#include <math.h>
#include <stdio.h>

#include "analysis/verdict/network/story.h"

/* Of a finding's time. */
#define NEARLY_ALL 0.9
#define WORTH_A_MENTION 0.1
/* A thread that moves this many bits for each second on a CPU spends much of it on that. */
#define COSTLY_RATE 2e9

static bool is_elsewhere(const struct connection *one, const struct connection *other)
{
	return one && other && one->peer != other->peer && one->peer != other->local;
}

static void gather(struct story *story, enum cause cause)
{
	const struct table *tallies = &story->network->tallies;
	double elsewhere = 0, other_way = 0;
	size_t position = 0;

	for (const struct net_tally *tally; (tally = table_next(tallies, &position, NULL));) {
		if (tally->cause != cause)
			continue;
		story->sum.ns += tally->ns;
		story->sum.guessed_ns += tally->guessed_ns;
		story->sum.sleeps += tally->sleeps;
		story->sum.longest_ns = fmax(story->sum.longest_ns, tally->longest_ns);
		if (tally->ns > story->top.ns)
			story->top = *tally;
	}

	const struct connection *flow = story->flow = story->top.connection;

	position = 0;
	for (const struct net_tally *tally; (tally = table_next(tallies, &position, NULL));) {
		if (tally->cause != cause)
			continue;
		elsewhere += is_elsewhere(tally->connection, flow) ? tally->ns : 0;
		other_way += tally->direction != story->top.direction ? tally->ns : 0;
	}
	story->sum.cause = cause;
	story->has_other_peers = elsewhere > WORTH_A_MENTION * story->sum.ns;
	story->goes_both_ways = other_way > WORTH_A_MENTION * story->sum.ns;
	story->sender = flow ? sender_of(flow, story->top.direction) : NULL;
	story->link = flow ? link_of(flow, story->top.direction) : NULL;
	story->peer = flow && flow->peer ? text_of(story, flow->peer) : "a peer";
}

/* What the time "is spent" on. */
static struct phrase describe(const struct story *story)
{
	static const char *const phrases[CAUSES][2] = {
		[CAUSE_UNCLEAR] = { "waiting for", ", for a reason that this end does not show" },
		[CAUSE_MAYBE_TIMEOUT] = { "waiting for", ", in pauses as long as TCP's timeout" },
		[CAUSE_SEND_BUFFER] = { NULL, ", held back by the sender's small socket buffer" },
		[CAUSE_OWN_WINDOW] = { NULL, ", held back by this end's small receive window" },
		[CAUSE_LOSS] = { "recovering from lost packets on the connection with", "" },
		[CAUSE_NO_HANDSHAKE] = { "connecting to", ", which did not answer the first SYN" },
		[CAUSE_PCIE_FAULT] = { "waiting for", ", after PCIe errors on the way to the NIC" },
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
				   ?: story->goes_both_ways      ? "exchanging data with"
			      : story->top.direction == OUTBOUND ? "sending to"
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
	return phrase_of("%s %s%s%s", verb, story->peer,
			 story->has_other_peers ? " and others" : "", detail);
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
			 phrase_percent(finding->share).text, verdict->basis,
			 phrase_name(summary, late->name).text, late->pid);
	finding_evidence(
		finding,
		"Others slept on their sockets for %s until it was ready, and it %s for them.",
		format_duration(late->blamed_ns).text,
		late->waited_ns ? phrase_of("slept %s", format_duration(late->waited_ns).text).text
				: "never slept");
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

/* A sender that its own CPU limits never sleeps, and nor does one that polls a full socket. */
static void explain_busy_talker(const struct network *network, const struct verdict *verdict,
				struct finding *finding)
{
	const struct summary *summary = network->summary;
	uint32_t pid = verdict->account.leaders.items[0].pid;
	const struct connection *flow =
		connections_find_busiest(&network->connections, pid, DIRECTIONS);
	double running = 0;

	if (!flow || !flow->peer)
		return;
	vec_for_each(thread, &summary->threads)
		running += thread->pid == pid ? (double)thread->running_ns : 0;

	double bits = 8 * connection_bytes(flow, DIRECTIONS), life = window_ns(flow->life);
	const char *peer = timeline_text(summary->timeline, flow->peer);
	const struct net_link *link =
		&flow->links[flow->totals[BYTES_RECEIVED] > flow->totals[BYTES_SENT]];

	if (link->mean_rate >= NEARLY_ALL * link->limit)
		finding_evidence(finding,
				 "%s is full meanwhile. If the thread polls its connection with %s "
				 "and never sleeps, the link is what holds it back.",
				 link->interface->key, peer);
	else if (flow->totals[NS_HELD_BY_PEER] > (double)summary->duration_ns / 2)
		finding_evidence(finding,
				 "%s did not read for %.0f%% of the time. If the thread polls that "
				 "connection and never sleeps, the peer is what holds it back.",
				 peer, held_percent(flow, NS_HELD_BY_PEER));
	else if (running > 0 && bits * NS_PER_S / running >= COSTLY_RATE)
		finding_evidence(finding,
				 "It exchanged %s with %s, which takes much CPU. No link was seen "
				 "to be full, so its own CPU may set that rate.",
				 format_bit_rate(bits * NS_PER_S / life).text, peer);
}

/* Gives the cause that has most of a kind's time, and in `*ns` what all of them have. */
static enum cause main_cause(const struct network *network, enum verdict_kind kind, double *ns)
{
	double by_cause[CAUSES] = { 0 };
	enum cause most = 0;
	size_t position = 0;

	*ns = 0;
	for (const struct net_tally *tally;
	     (tally = table_next(&network->tallies, &position, NULL));) {
		if (cause_kind(tally->cause) != kind)
			continue;
		*ns += tally->ns;
		by_cause[tally->cause] += tally->ns;
		if (by_cause[tally->cause] > by_cause[most])
			most = tally->cause;
	}
	return most;
}

void network_explain(void *self, const struct verdict *verdict, struct finding *finding)
{
	struct story story = { self, finding };
	double kind_ns = (double)verdict->account.path.ns[finding->kind], own_ns;
	enum cause cause = main_cause(self, finding->kind, &own_ns);

	if (finding->kind == VERDICT_CPU_COMPUTE && finding == &verdict->primary)
		explain_busy_talker(self, verdict, finding);
	if (cause == CAUSE_LATE_RANK) {
		explain_straggler(&story, verdict);
		return;
	}
	/* Other judges have a part in some kinds. */
	if (!own_ns || own_ns < WORTH_A_MENTION * kind_ns)
		return;
	/* That the source is missing is said with the other doubts. */
	if (cause == CAUSE_UNCLEAR && !story.network->connections.all)
		return;
	gather(&story, cause);

	struct formatted whole = phrase_percent(finding->share);
	struct formatted part =
		phrase_percent(story.sum.ns / (double)verdict->account.path.total_ns);
	struct phrase what = describe(&story);
	const char *basis = verdict->basis;

	if (own_ns < kind_ns / 2) {
		finding_evidence(finding, "%s of %s is spent %s.", part.text, basis, what.text);
		return;
	}
	if (story.sum.ns >= NEARLY_ALL * kind_ns)
		finding_headline(finding, "%s of %s is spent %s", whole.text, basis, what.text);
	else
		finding_headline(finding, "%s of %s, with %s spent %s", whole.text, basis,
				 part.text, what.text);
	story_advise(&story);
}
