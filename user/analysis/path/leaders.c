#include "analysis/path/leaders.h"

#include <stdio.h>
#include <sys/param.h>

#include "analysis/ranks/lineup.h"
#include "timeline/rows.h"
#include "timeline/steppers.h"

#define MAX_LEADERS 64
#define SHORTEST_STEP_NS 1000

struct candidate {
	const struct thread_times *thread;
	double score;
};

/*
 * A function that happens to repeat says little about a job that spends its time elsewhere. And a
 * step that is shorter than a context switch shows no wait.
 */
static bool goes_by_steps(const struct summary *summary)
{
	uint64_t longest = 0;

	if (summary->totals.steps.total_ns / SHORTEST_STEP_NS < summary->totals.steps.count)
		return false;
	vec_for_each(thread, &summary->threads)
		longest = MAX(longest, thread->step_ns);
	if (summary->info->step_origin == STEPS_FROM_SPAN)
		return longest && longest >= summary->duration_ns / 2;
	return longest != 0;
}

/*
 * A wait for data may be a slow peer's doing or plain idleness, so it counts only where no thread
 * has much else. Where nothing happens at all, a main thread says more than a watchdog.
 */
static double busyness(const struct summary *summary, const struct thread_times *thread)
{
	double main_bonus = thread->pid == thread->tid ? (double)summary->duration_ns / 100 : 0;

	if (!thread->measured)
		return (double)MAX(thread->sampled_ns, thread->spanned_ns) + main_bonus;
	/* A wait for a GPU may spin or sleep, and is as busy either way. */
	return (double)MAX(thread->running_ns, thread->gpu_call_ns) + (double)thread->runnable_ns +
	       (double)(thread->is_deadlocked ? thread->blocked_ns : thread->held_up_ns) +
	       (double)thread->ended_waits_ns / 5 + main_bonus;
}

bool leaders_have_steps(const struct summary *summary)
{
	return summary->totals.steps.count && summary->info->step_origin != STEPS_FROM_SPAN;
}

static bool is_stepper(const struct summary *summary, const struct thread_times *thread)
{
	char key[16];

	snprintf(key, sizeof(key), "%u", thread->tid);
	return (thread->step_ns && leaders_have_steps(summary)) ||
	       rows_find(summary->timeline, TABLE_STEPPERS, key);
}

bool leaders_lack_whole_step(const struct summary *summary)
{
	if (!rows_of(summary->timeline, TABLE_STEPPERS) ||
	    (leaders_have_steps(summary) && summary->totals.steps.finished.count))
		return false;
	vec_for_each(thread, &summary->threads)
		if (is_stepper(summary, thread))
			return true;
	return false;
}

static int highest_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(b->score, a->score) ?: COMPARE(a->thread->tid, b->thread->tid);
}

/* The threads that run a rank's collectives may be its busiest, since they wait the most. */
static bool serves_collectives(const struct summary *summary, const struct thread_times *thread)
{
	const struct seat *seat = lineup_find(summary->lineup, thread->pid);

	return seat && seat->has_workers && thread->tid != seat->caller;
}

/* Ranks are judged against each other, so each has a leader, however many or idle they are. */
static void add_ranks(const struct summary *summary, struct account *account,
		      const struct candidate *rest, size_t count)
{
	struct table led = TABLE_OF(uint32_t, bool);

	vec_for_each(leader, &account->leaders)
		table_put(&led, &leader->pid);
	for (; count--; rest++) {
		const struct thread_times *thread = rest->thread;
		const struct seat *seat = lineup_find(summary->lineup, thread->pid);

		if (!seat || table_get(&led, &thread->pid) ||
		    (!account->by_steps && seat->caller && seat->caller != thread->tid))
			continue;
		table_put(&led, &thread->pid);
		vec_push(&account->leaders, (struct thread_id){ thread->pid, thread->tid });
	}
	table_free(&led);
}

void leaders_choose(const struct summary *summary, struct account *account)
{
	VEC(struct candidate) candidates = { 0 };
	bool is_midstep = leaders_lack_whole_step(summary);

	account->by_steps = !is_midstep && goes_by_steps(summary);
	vec_for_each(thread, &summary->threads) {
		double score = is_midstep          ? is_stepper(summary, thread)
			       : account->by_steps ? (double)thread->step_ns
						   : busyness(summary, thread);

		if (score > 0 && !thread->is_bystander &&
		    (is_midstep || account->by_steps || !serves_collectives(summary, thread)))
			vec_push(&candidates, (struct candidate){ thread, score });
	}
	vec_sort(&candidates, highest_first);
	vec_for_each(candidate, &candidates) {
		if (account->leaders.count == MAX_LEADERS ||
		    (!account->by_steps && candidate->score < candidates.items[0].score / 2))
			break;
		vec_push(&account->leaders,
			 (struct thread_id){ candidate->thread->pid, candidate->thread->tid });
	}
	if (summary->lineup && candidates.count)
		add_ranks(summary, account, candidates.items, candidates.count);
	vec_free(&candidates);
}
