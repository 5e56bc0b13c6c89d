/* The words for time on a CPU, and for time spent waiting for one. */
#include <math.h>

#include "analysis/verdict/host_case.h"
#include "timeline/counter_names.h"

#define LOW_IPC 0.7
#define SLACK 0.2 /* in CPUs: what wake-ups and small threads add to the demand */
#define BRIEF_WAIT_NS 50000

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static bool only_spins(const char *function)
{
	static const char *const parts[] = { "spin_lock",    "spin_wait", "SpinLock", "sched_yield",
					     "barrier_wait", "kmp_wait",  "kmp_flag", "cpu_relax" };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (strstr(function, parts[i]))
			return true;
	return false;
}

/* The part of the samples whose native function is the one that runs Python's bytecode. */
static double share_of_interpreter(const struct summary *summary)
{
	const struct profile *on_cpu = &summary->samples.on_cpu;

	vec_for_each(function, &on_cpu->native)
		if (strstr(timeline_text(summary->timeline, function->name), "PyEval_EvalFrame"))
			return (double)function->self_ns / (double)on_cpu->total_ns;
	return 0;
}

static void describe_demand(const struct host_case *c, struct cpu_demand demand)
{
	struct phrase busy = { "" };

	if (demand.busy_threads)
		busy = phrase_of(", with %zu busy thread%s,", demand.busy_threads,
				 plural(demand.busy_threads));
	finding_evidence(c->finding,
			 "On average the job%s wanted %.2f CPUs and got %.2f. It ran on %zu CPU%s "
			 "in all.",
			 busy.text, demand.wanted, demand.used, demand.cpus, plural(demand.cpus));
}

static void recommend_for_hot_code(const struct host_case *c, struct culprit hot)
{
	struct phrase name = phrase_name(c->summary, hot.blame.function ?: hot.blame.scope);

	if (!hot.ns)
		finding_recommend(c->finding,
				  c->summary->samples.measured
					  ? "Record for longer, or with --sample-rate 999, to see "
					    "which functions run."
					  : "Record with the samples source to see which functions "
					    "run.");
	else if (hot.blame.function && only_spins(name.text))
		finding_recommend(c->finding,
				  "%s spins while it waits for other threads. Even out their work, "
				  "or run fewer of them.",
				  name.text);
	else
		finding_recommend(c->finding,
				  "Speed up %s first: at twice the speed it would save %s of %s.",
				  name.text, case_share(c, hot.ns / 2).text, c->verdict->basis);
}

/*
 * An operator's time is exact, and says more than the Python function that happened to call it.
 * And any scope says more than the whole program, into which its work may have been inlined.
 */
static struct culprit find_hot_code(const struct host_case *c)
{
	struct culprit function = case_largest_named(c, BY_FUNCTION, 0);
	struct culprit scope = case_largest_named(c, BY_SCOPE, 0);
	name_id operators = timeline_intern(c->summary->timeline, CAT_CPU_OP);
	const char *name = timeline_text(c->summary->timeline, function.blame.function);

	if (scope.ns < function.ns / 2)
		return function;
	if (!function.ns || strcmp(name, "main") == 0 || strcmp(name, "<module>") == 0)
		return scope;
	vec_for_each(op, &c->summary->totals.spans.ops)
		if (op->name == scope.blame.scope && op->category == operators)
			return scope;
	return function;
}

void explain_cpu_compute(const struct host_case *c)
{
	struct culprit hot = find_hot_code(c);
	struct culprit worker = case_largest(c, BY_THREAD, 0);
	struct cpu_demand demand = cpu_demand_of(c->summary);
	double ipc = row_number(rows_find(c->summary->timeline, TABLE_RATIOS, SERIES_IPC), "value");
	double interpreted = share_of_interpreter(c->summary);
	bool is_helper = case_is_mostly(c, worker) && !case_is_leader(c, worker.blame.thread);
	struct phrase where = { "" };

	if (case_is_mostly(c, hot))
		where = phrase_of(
			", mostly in %s",
			phrase_name(c->summary, hot.blame.function ?: hot.blame.scope).text);
	case_headline(c, "computing%s%s%s", is_helper ? " on " : "",
		      is_helper ? phrase_thread(c->summary, worker.blame.thread).text : "",
		      where.text);
	case_list_places(c, 0);
	recommend_for_hot_code(c, hot);
	/* The rest is about the job's CPU time as a whole. */
	if (c->finding != &c->verdict->primary)
		return;
	describe_demand(c, demand);
	if (interpreted >= 0.25) {
		finding_evidence(c->finding,
				 "%s of the job's CPU time is in Python's bytecode loop.",
				 phrase_percent(interpreted).text);
		finding_recommend(c->finding, "Move the hot Python loops into NumPy, the "
					      "framework's operators or compiled code.");
	}
	if (isfinite(ipc))
		finding_evidence(c->finding, "The job ran %.2f instructions a cycle.", ipc);
	if (ipc < LOW_IPC)
		finding_recommend(
			c->finding,
			"So few instructions a cycle suggest waits for memory. Check with "
			"--events cache-misses,cache-references, and work in smaller "
			"blocks.");
	if (demand.wanted < 1 + SLACK && c->finding->share >= 0.5)
		finding_recommend(c->finding, "The work runs on one CPU at a time. If the host has "
					      "idle ones, split it among threads or processes.");
}

static void blame_own_threads(const struct host_case *c, struct cpu_demand demand)
{
	if (demand.wanted > (double)demand.cpus + SLACK) {
		case_headline(
			c, "waiting for a CPU, as the job's own threads want %.1f and run on %zu",
			demand.wanted, demand.cpus);
		finding_recommend(
			c->finding,
			"Run no more than %zu busy thread%s (OMP_NUM_THREADS, the sizes of "
			"pools), or allow the job %.0f CPUs (taskset, its cpuset).",
			demand.cpus, plural(demand.cpus), ceil(demand.wanted - SLACK));
		return;
	}
	case_headline(c, "waiting for a CPU that another of the job's own threads has");
	finding_recommend(c->finding,
			  "Shrink pools that wake all at once, and check that their affinity "
			  "(taskset -ap PID) does not put threads on one CPU.");
}

static void blame_outsider(const struct host_case *c, struct culprit taker)
{
	struct phrase name = phrase_name(c->summary, taker.blame.subject);

	case_headline(c, "waiting for a CPU, mostly behind %s, which is not part of the target",
		      name.text);
	if (strstr(name.text, "'ebprof"))
		finding_recommend(c->finding, "That is the recorder itself. Run it on other CPUs "
					      "(taskset), or record less with --sources.");
	else
		finding_recommend(
			c->finding,
			"Stop %s or move it to other CPUs, or give the job CPUs of its own "
			"(taskset, a cpuset).",
			name.text);
}

/* Each sleep gives the CPU away, so on a busy host the sleeps are half of the cause. */
static void blame_busy_host(const struct host_case *c)
{
	struct culprit sleep = case_largest_named(c, BY_OTHER_ACTIVITY, ONLY(ACTIVITY_QUEUED));
	enum activity activity = sleep.blame.other_activity;
	bool follows_hold_up = case_is_mostly(c, sleep) && activity >= ACTIVITY_LOCK &&
			       activity <= ACTIVITY_SOCKET;

	case_headline(c, "ready to run, but waiting for a CPU%s%s",
		      follows_hold_up ? ", mostly just after " : "",
		      follows_hold_up ? activity_words(activity) : "");
	finding_recommend(c->finding,
			  "Give the job CPUs of its own (taskset, a cpuset) or a higher "
			  "priority. 'ebprof --all' shows what else runs on this host.");
	if (follows_hold_up)
		finding_recommend(c->finding,
				  "It loses its CPU each time it is %s, so fewer and larger such "
				  "waits would save this time too.",
				  activity_words(activity));
}

void explain_cpu_contention(const struct host_case *c)
{
	struct culprit taker = case_largest_named(c, BY_SUBJECT, ONLY(ACTIVITY_PREEMPTED));
	uint64_t outside_ns = case_largest(c, 0, ONLY(ACTIVITY_PREEMPTED)).ns;
	uint64_t own_ns = case_largest(c, 0, ONLY(ACTIVITY_CROWDED)).ns;
	uint64_t total_ns = c->verdict->account.path.ns[VERDICT_CPU_CONTENTION];
	struct cpu_demand demand = cpu_demand_of(c->summary);
	/* A wait after a wake-up names nobody, but CPUs that the job fills leave no doubt. */
	bool fills_its_cpus = demand.cpus && demand.used >= 0.8 * (double)demand.cpus &&
			      demand.wanted > (double)demand.cpus;
	double switches = per_second(c->summary, SERIES_SWITCHES);
	double mean_wait_ns = (demand.wanted - demand.used) * NS_PER_S / switches;

	if (case_is_mostly(c, taker)) {
		blame_outsider(c, taker);
	} else if (case_is_mostly(c, case_largest(c, 0, ONLY(ACTIVITY_QUEUED))) &&
		   mean_wait_ns < BRIEF_WAIT_NS && !fills_its_cpus) {
		case_headline(c, "getting back onto a CPU after very many short sleeps");
		finding_evidence(
			c->finding,
			"The job's threads leave their CPUs %s times a second, and then wait "
			"%s on average.",
			phrase_count(switches).text, phrase_ns(mean_wait_ns).text);
		finding_recommend(c->finding, "Sleep less often: do I/O and hand work between "
					      "threads in larger pieces.");
	} else if (own_ns > outside_ns || (fills_its_cpus && outside_ns < total_ns / 2)) {
		blame_own_threads(c, demand);
	} else {
		blame_busy_host(c);
	}
	case_list(c, "state", BY_ACTIVITY, 0);
	case_list(c, "who took the CPU from outside", BY_SUBJECT, ONLY(ACTIVITY_PREEMPTED));
	describe_demand(c, demand);
}

void explain_cpu_throttled(const struct host_case *c)
{
	const struct row *limit = tightest_limit(c->summary);
	struct cpu_demand demand = cpu_demand_of(c->summary);
	double quota = row_number(limit, "cpus");
	/* Bursts exhaust a quota that the average would fit in. */
	double enough = ceil(fmax(demand.wanted, isfinite(quota) ? 1.5 * quota : 0) - SLACK);

	if (isfinite(quota)) {
		case_headline(c, "held back by its cgroup's limit of %.3g CPUs", quota);
		finding_evidence(c->finding, "%s was throttled in %.0f of %.0f periods, for %s.",
				 row_text(limit, "cgroup") ?: "The cgroup",
				 row_number(limit, "throttled_periods"),
				 row_number(limit, "periods"),
				 phrase_ns(row_number(limit, "throttled_ns")).text);
	} else {
		case_headline(c, "held back by its cgroup's CPU limit");
	}
	describe_demand(c, demand);
	if (c->throttling_is_estimated)
		finding_evidence(c->finding, "This capture does not mark throttled waits, so the "
					     "share is an estimate from the cgroup's counts.");
	finding_recommend(c->finding,
			  "Raise the limit to %.0f CPU%s or remove it (cpu.max, docker --cpus, "
			  "resources.limits.cpu in Kubernetes).",
			  fmax(enough, 1), enough > 1 ? "s" : "");
	if (demand.busy_threads > 1 && (double)demand.busy_threads > ceil(quota))
		finding_recommend(c->finding,
				  "Or run %.0f busy thread%s and not %zu, so that the quota is not "
				  "gone early in each period. Pools often size themselves by the "
				  "host's CPUs.",
				  ceil(quota), quota > 1 ? "s" : "", demand.busy_threads);
}
