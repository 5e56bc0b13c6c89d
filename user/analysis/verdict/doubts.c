#include "analysis/verdict/doubts.h"

#include <sys/param.h>

#include <math.h>

#include "analysis/path/leaders.h"
#include "analysis/verdict/judge.h"
#include "analysis/verdict/ranking.h"
#include "analysis/verdict/slow_steps.h"
#include "analysis/verdict/tally.h"
#include "analysis/verdict/words.h"
#include "base/strings.h"
#include "sources/plugins/records.h"
#include "timeline/ranks.h"
#include "timeline/vocabulary.h"

#define FEW_COLLECTIVES_PCT 10
#define SHORTEST_RECORDING_NS (50 * NS_PER_MS)
#define HEAVY_LOSS 0.2
#define NOTABLE_GAP 0.1
#define NOTABLE_BETWEEN_STEPS 0.25

static const struct timeline_source *find_source(const struct summary *summary, const char *name)
{
	vec_for_each(source, &summary->info->sources)
		if (strcmp(timeline_text(summary->timeline, source->name), name) == 0)
			return source;
	return NULL;
}

static bool has_states(const struct summary *summary)
{
	vec_for_each(thread, &summary->threads)
		if (thread->measured)
			return true;
	return false;
}

static bool is_among(const char *name, const char *const *names)
{
	for (; *names; names++)
		if (strcmp(name, *names) == 0)
			return true;
	return false;
}

#define IS_AMONG(name, ...) is_among(name, (const char *const[]){ __VA_ARGS__, NULL })

/* A sleep has its kind from sched, so the sources that only name files or functions do not count.
 */
static bool path_rests_on(const struct account *account, const char *source)
{
	enum verdict_kind kind = ranking_choose(&account->path);

	if (IS_AMONG(source, "scopes", "funcs", "pytorch", "traceme", "onnxruntime", "usd", "nvtx"))
		return account->by_steps;
	if (strcmp(source, CAT_NET) == 0)
		return kind >= VERDICT_NETWORK_BANDWIDTH && kind <= VERDICT_NETWORK_PEER;
	return IS_AMONG(source, CAT_SCHED, "cuda", "hip", "nccl", "cupti", "mpi");
}

static double lost_share(uint64_t lost, uint64_t kept)
{
	return lost ? (double)lost / ((double)lost + (double)kept) : 0;
}

/* The sum of the sources but plugins, on which no verdict rests. */
static struct timeline_source own_sources(const struct summary *summary)
{
	struct timeline_source sum = { .lost_unknown = summary->info->truncated };

	vec_for_each(source, &summary->info->sources) {
		if (starts_with(timeline_text(summary->timeline, source->name), PLUGIN_PREFIX))
			continue;
		sum.events += MIN(source->events, UINT64_MAX - sum.events);
		sum.lost += MIN(source->lost, UINT64_MAX - sum.lost);
		sum.lost_unknown |= source->lost_unknown && source_was_measured(source);
	}
	return sum;
}

static bool refuse_for_loss(const struct summary *summary, const struct account *account,
			    struct finding *unknown)
{
	vec_for_each(source, &summary->info->sources) {
		const char *name = timeline_text(summary->timeline, source->name);
		double share = lost_share(source->lost, source->events);

		if (share < HEAVY_LOSS || !path_rests_on(account, name))
			continue;
		finding_headline(unknown,
				 "%s of the events of %s were lost, and the critical path rests "
				 "on them",
				 phrase_percent(share).text, name);
		finding_evidence(unknown, "The source %s kept %s events and lost %s.", name,
				 format_count(source->events).text,
				 format_count(source->lost).text);
		if (strcmp(name, ACTIVITY_SOURCE) == 0)
			finding_recommend(unknown, "Record again without --gpu, or for a shorter "
						   "--duration; the warnings give the cause.");
		else
			finding_recommend(unknown,
					  "Record again with a larger --buffer-size, such as 512M, "
					  "or with fewer probes and processes.");
	}
	return unknown->headline != NULL;
}

static void recommend_states(const struct summary *summary, struct finding *finding)
{
	const struct timeline_source *sched = find_source(summary, CAT_SCHED);

	if (summary->info->format)
		finding_recommend(finding, "Record the running job with 'sudo ebprof --pid PID "
					   "--duration 10s', which sees why its threads wait.");
	else if (sched && !source_was_measured(sched))
		finding_recommend(finding,
				  "Run 'sudo ebprof doctor' and record again: sched was "
				  "unavailable (%s).",
				  timeline_text(summary->timeline, sched->reason));
	else
		finding_recommend(finding, "Record again with sched: leave --sources out, or add "
					   "sched to its list.");
}

static const char *lack_of_states(const struct summary *summary)
{
	return summary->info->format ? "this trace has no thread states"
				     : "the sched source recorded no thread states";
}

/* With no states or steps, the path runs only from a thread's first span to its last. */
static bool sees_only_collectives(const struct summary *summary, const struct verdict *verdict)
{
	enum verdict_kind kind = ranking_choose(&verdict->account.path);

	return (kind == VERDICT_COLLECTIVE || kind == VERDICT_STRAGGLER) && !has_states(summary) &&
	       !verdict->account.by_steps && !summary->gpu.any_work &&
	       verdict->collective_comm_pct < FEW_COLLECTIVES_PCT;
}

bool doubts_refuse(const struct summary *summary, const struct verdict *verdict,
		   struct finding *unknown)
{
	const struct timeline_source *sched = find_source(summary, CAT_SCHED);
	const struct account *account = &verdict->account;

	/* One look is enough for that. */
	if (summary->deadlocks.count && ranking_choose(&account->path) == VERDICT_LOCK_WAIT)
		return false;
	if (refuse_for_loss(summary, account, unknown))
		return true;
	if (!account->path.total_ns && (!sched || !source_was_measured(sched))) {
		finding_headline(unknown, "%s, so there is no path to follow",
				 lack_of_states(summary));
		recommend_states(summary, unknown);
	} else if (!account->path.total_ns) {
		finding_headline(unknown, "no thread of the target was seen");
		finding_recommend(unknown, "Check that the target was running, and record it again "
					   "with --pid PID --duration 10s.");
	} else if (sees_only_collectives(summary, verdict)) {
		finding_headline(unknown, "collectives take %s of the time; for the rest, %s",
				 phrase_percent(verdict->collective_comm_pct / 100).text,
				 lack_of_states(summary));
		recommend_states(summary, unknown);
	} else if (summary->duration_ns < SHORTEST_RECORDING_NS && has_states(summary)) {
		finding_headline(unknown, "a recording of %s is too short to judge",
				 format_duration(summary->duration_ns).text);
		finding_recommend(unknown, "Record the job while it does its usual work, with "
					   "--duration 5s or more.");
	}
	if (!unknown->headline)
		return false;
	finding_evidence(unknown, "The recording has %s events on %s threads in %s.",
			 format_count(summary->events).text,
			 format_count(summary->threads.count).text,
			 format_duration(summary->duration_ns).text);
	return true;
}

void doubts_explain_unknown(const struct summary *summary, const struct verdict *verdict,
			    struct finding *unknown)
{
	struct tally_query query = { VERDICT_UNKNOWN, BY_ACTIVITY };
	struct culprit most = tally_largest(&verdict->account, query);
	struct phrase opening =
		phrase_of("%s of %s", phrase_percent(unknown->share).text, verdict->basis);

	if (!most.ns)
		return;
	if (most.blame.activity == ACTIVITY_SOCKET) {
		finding_headline(unknown, "%s is spent asleep on sockets, for no measured reason",
				 opening.text);
		finding_recommend(unknown, "Record again with net: leave --sources out, or add net "
					   "to its list.");
	} else if (!has_states(summary)) {
		finding_headline(unknown, "%s has no measured cause, because %s", opening.text,
				 lack_of_states(summary));
		recommend_states(summary, unknown);
	} else if (own_sources(summary).lost || own_sources(summary).lost_unknown) {
		finding_headline(unknown, "%s was not measured, and events were lost",
				 opening.text);
		finding_recommend(unknown, "Record again with --buffer-size 512M, and let the "
					   "recording end by itself or by Ctrl-C.");
	} else {
		finding_headline(unknown, "%s falls where its threads' states were not recorded",
				 opening.text);
		finding_recommend(unknown, "Record all of the job's processes together, with "
					   "--cgroup PATH or 'ebprof -- COMMAND'.");
	}
	finding_evidence(unknown, "%s of the critical path's %s has no known cause.",
			 format_duration(verdict->account.path.ns[VERDICT_UNKNOWN]).text,
			 format_duration(verdict->account.path.total_ns).text);
}

static void doubt_steps(const struct account *account, struct finding *primary)
{
	double between = (double)account->between_steps.total_ns;
	double outside =
		between / ((account->counts_gaps ? 0 : between) + (double)account->path.total_ns);
	struct shares median = median_step(account);
	double usual = shares_fraction(&median, primary->kind);
	uint64_t finished = 0;

	vec_for_each(group, &account->groups)
		finished += group->count;
	if (finished < FEW_STEPS)
		finding_evidence(primary,
				 "%s ended during the recording, so the shares may not be typical; "
				 "a longer one takes in more.",
				 finished > 1 ? phrase_of("Only %d steps", (int)finished).text
				 : finished   ? "Only one step"
					      : "No step");
	else if (primary->kind != VERDICT_UNKNOWN && !account->counts_gaps &&
		 usual < primary->share / 2)
		finding_evidence(
			primary,
			"That is an average: it is %s of the median step, and much more of "
			"the slow ones.",
			phrase_percent(usual).text);
	if (outside < NOTABLE_BETWEEN_STEPS)
		return;
	finding_evidence(
		primary, "Steps cover only %s of their threads' time. Outside them it went to %s.",
		phrase_percent(1 - outside).text, phrase_shares(&account->between_steps).text);
	if (outside > 0.5 && !account->counts_gaps && primary->kind != VERDICT_UNKNOWN)
		finding_extend_headline(primary, "; but %s of the time is between steps (%s)",
					phrase_percent(outside).text,
					phrase_shares(&account->between_steps).text);
}

static void doubt_start(const struct account *account, struct finding *primary)
{
	double before = (double)account->before_steps.total_ns;
	double between = account->counts_gaps ? 0 : (double)account->between_steps.total_ns;
	double part = before / (before + between + (double)account->path.total_ns);

	if (part < NOTABLE_BETWEEN_STEPS)
		return;
	finding_evidence(primary,
			 "This leaves out the %s of the time that came before the first step that "
			 "was seen, as start-up. It went to %s.",
			 phrase_percent(part).text, phrase_shares(&account->before_steps).text);
	if (part > 0.5 && primary->kind != VERDICT_UNKNOWN)
		finding_extend_headline(primary, "; %s of the time is before the first step (%s)",
					phrase_percent(part).text,
					phrase_shares(&account->before_steps).text);
}

/* As where each request has a thread of its own. */
static void doubt_leaders(const struct summary *summary, struct verdict *verdict)
{
	size_t stepping = 0;

	vec_for_each(thread, &summary->threads)
		stepping += thread->step_ns && !thread->is_bystander;
	if (stepping > verdict->account.leaders.count)
		finding_evidence(
			&verdict->primary,
			"Of %s threads with steps, this is of the %zu that spent longest in "
			"them, so slow steps may weigh too much.",
			format_count(stepping).text, verdict->account.leaders.count);
}

/* These two come from each rank's own events. Other kinds quote counters, mounts and devices. */
static void doubt_hosts(const struct summary *summary, struct finding *primary)
{
	name_id first = 0;

	if (primary->kind == VERDICT_STRAGGLER || primary->kind == VERDICT_COLLECTIVE ||
	    primary->kind == VERDICT_UNKNOWN || primary->kind == VERDICT_IDLE)
		return;
	vec_for_each(leader, &summary->verdict.account.leaders) {
		name_id host = process_host(summary->timeline, leader->pid);

		first = first ?: host;
		if (host && host != first) {
			finding_evidence(
				primary,
				"The shares are of several hosts, but a figure for a counter, "
				"a mount or a device is one host's. Report on a capture by "
				"itself for its own.");
			return;
		}
	}
}

void doubts_add(const struct summary *summary, struct verdict *verdict)
{
	const struct account *account = &verdict->account;
	struct finding *primary = &verdict->primary;
	double gap = shares_fraction(&account->path, VERDICT_UNKNOWN);

	if (primary->kind != VERDICT_UNKNOWN && gap >= NOTABLE_GAP)
		finding_evidence(primary, "%s of %s has no known cause%s%s.",
				 phrase_percent(gap).text, verdict->basis,
				 has_states(summary) ? "" : ", because ",
				 has_states(summary) ? "" : lack_of_states(summary));

	struct timeline_source own = own_sources(summary);

	if (primary->kind != VERDICT_UNKNOWN && own.lost)
		finding_evidence(primary, "Events were lost (%s of all), so the shares may be off.",
				 phrase_percent(lost_share(own.lost, own.events)).text);
	if (summary->info->truncated)
		finding_evidence(primary, "The capture was cut off or damaged, and this is of the "
					  "part that could be read.");
	doubt_hosts(summary, primary);
	if (leaders_lack_whole_step(summary))
		finding_evidence(primary, "The job has steps, but no whole one is in this window: "
					  "they are too long for it, or have stopped.");
	if (account->by_steps && account->path.total_ns) {
		doubt_leaders(summary, verdict);
		doubt_steps(account, primary);
		doubt_start(account, primary);
	}
}
