#include "analysis/verdict/host.h"

#include <sys/param.h>

#include "analysis/verdict/host_case.h"
#include "timeline/vocabulary.h"

#define SHORTEST_THROTTLING_NS NS_PER_MS
#define NAMED_IN_CYCLE 4

struct host {
	struct summary *summary;
	struct table deadlocked; /* from a thread_id to when it was last seen */
	/* Only for a capture that has a limit's counts, but does not mark throttled waits. */
	bool estimates_throttling;
	double throttling_to_place_ns;
};

/* The versions that mark throttled waits also say what each sleep is in. */
static bool marks_throttling(struct timeline *timeline)
{
	name_id throttled = timeline_intern(timeline, KEY_THROTTLED);
	name_id blocked_in = timeline_intern(timeline, KEY_BLOCKED_IN);
	bool found = false;

	for (track_id id = 0; !found && id < timeline_track_count(timeline); id++) {
		if (timeline_track_at(timeline, id)->kind != TRACK_THREAD_STATE)
			continue;

		struct timeline_cursor *cursor = timeline_cursor_open(timeline, id);
		struct error met_again_by_the_walk;

		for (const struct event *span; !found && (span = timeline_cursor_next(cursor));)
			found = event_arg(span, throttled) || event_arg(span, blocked_in);
		timeline_cursor_close(cursor, &met_again_by_the_walk);
	}
	return found;
}

static void *create(struct summary *summary)
{
	struct host *host = xcalloc(1, sizeof(*host));
	const struct row *limit = tightest_limit(summary);

	*host = (struct host){ summary, TABLE_OF(struct thread_id, uint64_t) };
	vec_for_each(thread, &summary->threads)
		if (thread->is_deadlocked)
			*(uint64_t *)table_put(&host->deadlocked,
					       &(struct thread_id){ thread->pid, thread->tid }) =
				thread->last_seen;
	host->estimates_throttling = limit && !marks_throttling(summary->timeline);
	if (host->estimates_throttling) {
		struct cpu_demand demand = cpu_demand_of(summary);

		/* The kernel counts the time of each CPU's queue, whatever number wait in it. */
		host->throttling_to_place_ns =
			row_number(limit, "throttled_ns") *
			MAX(1, (double)demand.busy_threads / (double)MAX(demand.cpus, 1));
	}
	return host;
}

static void settle(void *self, struct stretch *stretch)
{
	struct host *host = self;
	struct blame *blame = &stretch->blame;
	uint64_t ns = stretch->end - stretch->start;
	bool yields_to_nobody = blame->activity == ACTIVITY_PREEMPTED && !blame->subject;

	if (host->throttling_to_place_ns > 0 && blame->kind == VERDICT_CPU_CONTENTION &&
	    (ns >= SHORTEST_THROTTLING_NS || yields_to_nobody)) {
		host->throttling_to_place_ns -= (double)ns;
		blame->kind = VERDICT_CPU_THROTTLED;
		blame->activity = ACTIVITY_THROTTLED;
		blame->subject = 0;
	} else if (blame->activity == ACTIVITY_WAITING && host->deadlocked.count) {
		const uint64_t *last_seen = table_get(&host->deadlocked, &blame->thread);

		/* Threads can also deadlock by joining each other. */
		if (last_seen && stretch->end >= *last_seen)
			blame->kind = VERDICT_LOCK_WAIT;
	}
}

/* For a kind whose own judge had nothing to say. */
static void explain_plainly(const struct host_case *c)
{
	static const char *const words[VERDICT_KINDS] = {
		[VERDICT_NETWORK_BANDWIDTH] = "moving data over the network",
		[VERDICT_NETWORK_LOSS] = "recovering from lost packets",
		[VERDICT_NETWORK_PEER] = "waiting for a peer on the network",
		[VERDICT_PCIE_TRANSFER] = "copying to or from a GPU",
		[VERDICT_PCIE_LINK] = "copying over a degraded PCIe link",
		[VERDICT_GPU_COMPUTE] = "waiting for GPU kernels",
		[VERDICT_GPU_LAUNCH] = "launching work for a GPU",
		[VERDICT_GPU_THROTTLED] = "waiting for a throttled GPU",
		[VERDICT_COLLECTIVE] = "in collectives",
		[VERDICT_STRAGGLER] = "waiting for a late rank",
	};

	if (c->finding->headline || !words[c->finding->kind])
		return;
	case_headline(c, "%s", words[c->finding->kind]);
	case_list(c, "subject", BY_SUBJECT, 0);
	case_list(c, "thread", BY_THREAD, 0);
	case_list_places(c, 0);
}

static void note_input(const struct host_case *c)
{
	struct culprit input = case_largest_named(c, BY_INPUT, 0);

	if (c->finding->kind != VERDICT_INPUT_PIPELINE && case_is_mostly(c, input))
		finding_evidence(c->finding,
				 "%s of it falls on the making of input, which the job waits for.",
				 case_part(c, input.ns).text);
}

static void explain(void *self, const struct verdict *verdict, struct finding *finding)
{
	static host_explainer *const explainers[VERDICT_KINDS] = {
		[VERDICT_CPU_COMPUTE] = explain_cpu_compute,
		[VERDICT_CPU_CONTENTION] = explain_cpu_contention,
		[VERDICT_CPU_THROTTLED] = explain_cpu_throttled,
		[VERDICT_LOCK_WAIT] = explain_lock_wait,
		[VERDICT_GIL] = explain_gil,
		[VERDICT_DISK_IO] = explain_disk_io,
		[VERDICT_PAGE_FAULTS] = explain_page_faults,
		[VERDICT_INPUT_PIPELINE] = explain_input_pipeline,
		[VERDICT_IDLE] = explain_idle,
	};
	struct host *host = self;
	struct host_case c = { host->summary, verdict, finding, host->estimates_throttling };

	if (finding->kind == VERDICT_UNKNOWN)
		return;
	(explainers[finding->kind] ?: explain_plainly)(&c);
	note_input(&c);
}

static void destroy(void *self)
{
	struct host *host = self;

	table_free(&host->deadlocked);
	free(host);
}

const struct judge host_judge = { create, settle, NULL, explain, destroy };

static struct phrase name_of(const struct summary *summary, const struct thread_times *thread)
{
	return phrase_thread(summary, (struct thread_id){ thread->pid, thread->tid });
}

static struct phrase describe_cycle(const struct summary *summary, const struct deadlock *deadlock)
{
	size_t count = deadlock->threads.count, named = MIN(count, NAMED_IN_CYCLE);
	struct phrase list = { "" };

	for (size_t i = 0; i < named; i++)
		phrase_list(&list, i, count, name_of(summary, deadlock->threads.items[i]).text);
	if (count > named)
		return phrase_of("%s and %zu more wait for each other", list.text, count - named);
	return phrase_of("%s %s", list.text,
			 count > 1 ? "wait for each other" : "waits for a lock that it holds");
}

/* The short summary has room for one. */
static void put_last_advice_first(struct finding *finding)
{
	sentence_list *advice = &finding->recommendations;
	char *last = advice->items[advice->count - 1];

	memmove(advice->items + 1, advice->items, (advice->count - 1) * sizeof(char *));
	advice->items[0] = last;
}

void host_name_hang(const struct summary *summary, struct finding *primary)
{
	if (summary->deadlocks.count) {
		const struct deadlock *first = summary->deadlocks.items;

		finding_extend_headline(primary, "; there is a deadlock: %s",
					describe_cycle(summary, first).text);
		finding_recommend(primary,
				  first->threads.count > 1
					  ? "End the deadlock by taking the locks in one order on "
					    "all threads. Their last stacks show where each waits."
					  : "End the deadlock by releasing the lock before taking "
					    "it again. Its last stack shows where it waits.");
		put_last_advice_first(primary);
	} else if (summary->stall != STALL_NONE) {
		finding_extend_headline(primary, "; %s, so the job may be hung",
					summary->stall == STALL_NEVER_RAN
						? "no thread ran at all"
						: "a main thread never ran");
	}
}
