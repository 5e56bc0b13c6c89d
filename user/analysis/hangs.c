#include "analysis/hangs.h"

#define NOBODY SIZE_MAX

const struct thread_stack *latest_stack(const struct summary *summary,
					const struct thread_times *thread)
{
	return summary->has_last_stacks ? &thread->stacks.last : &thread->stacks.first;
}

/* For each thread, the index of the one that it waits for. */
static size_t *find_awaited(const struct summary *summary)
{
	struct table places = TABLE_OF(uint32_t[2], size_t);
	const struct thread_times *threads = summary->threads.items;
	size_t *awaited = xcalloc(summary->threads.count + 1, sizeof(*awaited));

	for (size_t i = 0; i < summary->threads.count; i++)
		*(size_t *)table_put(&places, (uint32_t[]){ threads[i].pid, threads[i].tid }) = i;
	for (size_t i = 0; i < summary->threads.count; i++) {
		uint32_t key[] = { threads[i].pid, latest_stack(summary, &threads[i])->waits_for };
		const size_t *place = key[1] ? table_get(&places, key) : NULL;

		awaited[i] = place ? *place : NOBODY;
	}
	table_free(&places);
	return awaited;
}

static void add_deadlock(struct summary *summary, const size_t *awaited, size_t first)
{
	struct deadlock cycle = { 0 };
	size_t at = first;

	do {
		summary->threads.items[at].is_deadlocked = true;
		vec_push(&cycle.threads, &summary->threads.items[at]);
		at = awaited[at];
	} while (at != first);
	vec_push(&summary->deadlocks, cycle);
}

static void find_bystanders(struct summary *summary)
{
	struct thread_times *threads = summary->threads.items;
	size_t *awaited = find_awaited(summary);

	vec_for_each(thread, &summary->threads)
		thread->is_bystander =
			!thread->is_deadlocked &&
			thread_is_agents(summary->timeline, thread->pid, thread->tid);
	for (size_t i = 0; i < summary->threads.count; i++)
		if (awaited[i] != NOBODY &&
		    !thread_is_agents(summary->timeline, threads[i].pid, threads[i].tid))
			threads[awaited[i]].is_bystander = false;
	free(awaited);
}

/* A thread waits for one other at most, so a walk that meets its own trail has found a cycle. */
static void find_deadlocks(struct summary *summary)
{
	size_t count = summary->threads.count, *awaited = find_awaited(summary);
	size_t *trails = xcalloc(count + 1, sizeof(*trails));

	for (size_t start = 0; start < count; start++) {
		size_t at = start;

		for (; at != NOBODY && !trails[at]; at = awaited[at])
			trails[at] = start + 1;
		if (at != NOBODY && trails[at] == start + 1)
			add_deadlock(summary, awaited, at);
	}
	free(trails);
	free(awaited);
}

/* A hung job often has a watchdog or a logger that still wakes. */
static enum stall find_stall(const struct summary *summary)
{
	bool all_slept = true, a_main_thread_slept = false;
	uint64_t running_ns = 0, sampled_ns = 0;

	vec_for_each(thread, &summary->threads) {
		if (thread->is_bystander)
			continue;
		all_slept &= thread->slept_throughout;
		a_main_thread_slept |= thread->slept_throughout && thread->tid == thread->pid;
		add_saturating(&running_ns, thread->running_ns);
		add_saturating(&sampled_ns, thread->sampled_ns);
	}
	if (all_slept && summary->threads.count)
		return STALL_NEVER_RAN;
	if (a_main_thread_slept && running_ns < summary->duration_ns / 100 &&
	    sampled_ns < summary->duration_ns / 100)
		return STALL_BARELY_RAN;
	return STALL_NONE;
}

void hangs_find(struct summary *summary)
{
	vec_for_each(thread, &summary->threads) {
		summary->has_first_stacks |= thread->stacks.first.known;
		summary->has_last_stacks |=
			thread->stacks.last.known && thread->stacks.last.state != 'X';
	}
	/* Whatever held at the start, a job that went on to end was not deadlocked for good. */
	summary->has_last_stacks |= summary->has_first_stacks && !summary->info->truncated;
	find_deadlocks(summary);
	find_bystanders(summary);
	summary->stall = find_stall(summary);
}
