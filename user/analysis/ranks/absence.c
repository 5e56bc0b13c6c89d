/* Finds the ranks that others were still waiting for when the recording ended. */
#include <sys/param.h>

#include "analysis/ranks/lineup.h"
#include "timeline/collectives.h"

/* The end of a recording cuts an ordinary wait too. This one is longer, and times the longest. */
#define SHORTEST_HANG_NS (100 * NS_PER_MS)
#define TIMES_LONGEST 3

/* When the last of those that are stuck began to wait; 0 if none is. */
static uint64_t stuck_since(const struct lineup *lineup, uint64_t patience)
{
	uint64_t since = 0;

	vec_for_each(seat, &lineup->seats)
		if (seat->open.start && seat->open.end - seat->open.start >= patience)
			since = MAX(since, seat->open.start);
	return since;
}

/* One that goes on with its collectives is of another group, or another job. */
static bool is_absent(const struct lineup *lineup, const struct seat *seat, uint64_t since,
		      uint64_t patience)
{
	return !seat->open.start && seat->last_start < since + patience / 2 &&
	       seat->recorded_to >= since + patience &&
	       (seat->attendance.matched || (seat->is_numbered && seat->recorded_from <= since) ||
		(seat->is_numbered && !seat->visits && !lineup->meetings));
}

/* The only trace of a collective that has lasted since before the recording is in the stacks. */
static name_id collective_in(struct timeline *timeline, const struct thread_stack *at)
{
	return at->known ? waiting_call_in(timeline, at->stack).collective : 0;
}

static bool was_watching(const struct summary *summary, const char *function)
{
	const char *wanted = strstr(function, "MPI_") ? "mpi" : "pytorch";

	vec_for_each(source, &summary->info->sources)
		if (strcmp(timeline_text(summary->timeline, source->name), wanted) == 0)
			return source->status == SOURCE_OK && !source->lost;
	return false;
}

static void find_open_throughout(struct lineup *lineup)
{
	const struct summary *summary = lineup->summary;

	vec_for_each(thread, &summary->threads) {
		struct seat *seat = lineup_find(lineup, thread->pid);
		name_id name = seat ? collective_in(summary->timeline, &thread->stacks.first) : 0;

		if (!name || name != collective_in(summary->timeline, &thread->stacks.last) ||
		    !was_watching(summary, timeline_text(summary->timeline, name)))
			continue;
		seat->open = (struct visit){ seat->recorded_from, seat->recorded_to, .name = name,
					     .tid = thread->tid, .unfinished = true };
		seat->has_workers =
			strstr(timeline_text(summary->timeline, name), "gloo::") != NULL;
		seat->caller = seat->has_workers ? thread->pid : thread->tid;
	}
}

static bool ends_in_message(const struct summary *summary, const struct seat *seat)
{
	vec_for_each(thread, &summary->threads)
		if (thread->pid == seat->pid && thread->tid == (seat->caller ?: seat->pid))
			return thread->stacks.last.known &&
			       waiting_call_in(summary->timeline, thread->stacks.last.stack)
				       .message;
	return false;
}

/* One that waits for a message is named only if all that are absent do. */
static void mark_the_absent(struct lineup *lineup, uint64_t since)
{
	bool any = false;

	vec_for_each(seat, &lineup->seats) {
		seat->never_arrived = is_absent(lineup, seat, since, lineup->patience_ns) &&
				      !ends_in_message(lineup->summary, seat);
		any |= seat->never_arrived;
	}
	vec_for_each(seat, &lineup->seats)
		if (!any)
			seat->never_arrived = is_absent(lineup, seat, since, lineup->patience_ns);
}

void absence_find(struct lineup *lineup)
{
	uint64_t patience = SHORTEST_HANG_NS, culprit = 0;

	if (!lineup->present)
		find_open_throughout(lineup);
	vec_for_each(seat, &lineup->seats)
		patience = MAX(patience, TIMES_LONGEST * seat->longest_ns);
	lineup->patience_ns = patience;

	uint64_t since = lineup->by_durations ? 0 : stuck_since(lineup, patience);

	if (since)
		mark_the_absent(lineup, since);
	vec_for_each(seat, &lineup->seats) {
		if (!seat->never_arrived)
			continue;
		seat->absent_since = MAX(since, seat->recorded_from);
		culprit = culprit ?: seat->place + 1;
		lineup_put(lineup, seat, AWAITED_FOR,
			   &(struct visit){ seat->absent_since, seat->recorded_to });
	}
	vec_for_each(seat, &lineup->seats) {
		struct visit open = seat->open;

		open.culprit = culprit;
		open.arrival = culprit ? open.end : 0;
		if (open.start)
			lineup_put(lineup, seat, open.is_on_gpu ? ON_GPU : ON_HOST, &open);
	}
}
