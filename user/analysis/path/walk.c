#include "analysis/path/walk.h"

#include <sys/param.h>

#include "analysis/path/chain.h"
#include "analysis/path/leaders.h"

struct leader {
	struct follower *follower;
	uint64_t now, end;
	bool has_begun;
	struct open_step step; /* its end is 0 if there is none */
	struct step_account spent;
};

struct walk {
	struct chains chains;
	struct account *account;
	stretch_judge *judge;
	void *context;
};

static void note_step(struct walk *walk, struct leader *leader, const struct stretch *stretch)
{
	const struct open_step *step = &leader->follower->spans.step;
	uint64_t ns = stretch->end - stretch->start;

	if (step->start != leader->step.start || step->end != leader->step.end) {
		leader->step = *step;
		leader->spent = (struct step_account){ stretch->leader, step->is_numbered,
						       step->number, step->start };
	}
	leader->spent.shares.total_ns += ns;
	leader->spent.shares.ns[stretch->blame.kind] += ns;
	if (stretch->end == step->end && !step->unfinished)
		account_add_step(walk->account, step->name, &leader->spent);
}

static void take_stretch(struct walk *walk, struct leader *leader)
{
	struct stretch stretch = { leader->now, leader->end };
	struct account *account = walk->account;

	chain_follow(&walk->chains, leader->follower, &stretch);
	leader->has_begun |= stretch.in_step;
	stretch.is_counted = leader->has_begun &&
			     (stretch.in_step || !account->by_steps || account->counts_gaps);
	walk->judge(walk->context, &stretch);
	if (leader->has_begun)
		account_add_stretch(account, &stretch);
	else
		shares_add(&account->before_steps, stretch.blame.kind, stretch.end - stretch.start);
	if (stretch.in_step)
		note_step(walk, leader, &stretch);
	leader->now = stretch.end;
}

static void sift_down(struct leader **heap, size_t count, size_t at)
{
	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		if (child + 1 < count && heap[child + 1]->now < heap[child]->now)
			child++;
		if (heap[at]->now <= heap[child]->now)
			return;

		struct leader *later = heap[at];

		heap[at] = heap[child];
		heap[child] = later;
	}
}

/* The leader that is furthest behind goes next, so that no thread is ever read backwards. */
static void walk_leaders(struct walk *walk, struct leader **heap, size_t count)
{
	for (size_t at = count; at--;)
		sift_down(heap, count, at);
	while (count) {
		followers_sweep(&walk->chains.followers, heap[0]->now);
		take_stretch(walk, heap[0]);
		if (heap[0]->now >= heap[0]->end)
			heap[0] = heap[--count];
		sift_down(heap, count, 0);
	}
}

int path_walk(struct summary *summary, stretch_judge *judge, void *context, struct account *account,
	      struct error *error)
{
	struct walk walk = { .account = account, judge, context };

	leaders_choose(summary, account);
	chains_init(&walk.chains, summary, account, error);

	struct leader *leaders = xcalloc(account->leaders.count + 1, sizeof(*leaders));
	struct leader **heap = xcalloc(account->leaders.count + 1, sizeof(struct leader *));
	size_t count = 0;
	/* Before one of few steps there may as well be the rest of a long one, begun unseen. */
	bool has_start_up = account->by_steps && summary->totals.steps.count >= FEW_STEPS;

	vec_for_each(id, &account->leaders) {
		struct follower *follower =
			followers_find(&walk.chains.followers, id->pid, id->tid);

		if (follower->thread->first_seen >= follower->thread->last_seen)
			continue;
		leaders[count] = (struct leader){ follower, follower->thread->first_seen,
						  follower->thread->last_seen, !has_start_up };
		heap[count] = &leaders[count];
		count++;
	}
	walk_leaders(&walk, heap, count);
	free(heap);
	free(leaders);
	account_finish(account);
	return chains_close(&walk.chains);
}
