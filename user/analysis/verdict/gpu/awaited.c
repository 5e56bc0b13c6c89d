/*
 * Finds the work that a process's host waited for, going back in time: from a wait to the piece
 * that ended it, and from each piece to the one that held it up, until one that only its launch
 * did.
 */
#include <sys/param.h>

#include "analysis/verdict/gpu/inquiry.h"

/* An idle GPU takes up to this long to start on a launch. */
#define LAUNCH_LATENCY (25 * NS_PER_US)
/* A piece that starts this soon after the last on its stream waited for nothing else. */
#define BACK_TO_BACK (10 * NS_PER_US)
/* How far the GPU's clock may put the end of work after the end of the wait for it. */
#define CLOCK_ERROR (50 * NS_PER_US)
/* With fewer pieces queued, a slow launch was not held by a full queue. CUDA's holds about 1,000.
 */
#define DEEP_QUEUE 128

struct retracing {
	struct inquiry *inquiry;
	const struct process *process;
	struct sorter_reader reader;
	struct piece piece; /* the latest to end of those that are left */
	uint64_t now;       /* all that is later has been settled */
	uint64_t passed;
	uint64_t launches[DEEP_QUEUE]; /* a ring: when the pieces that were passed were launched */
};

static void pass_piece(struct retracing *state)
{
	state->launches[state->passed++ % DEEP_QUEUE] = state->piece.launched;
	sorter_next(&state->reader);
}

/* Gives the time from `start` on to `piece`. */
static void claim(struct retracing *state, struct piece piece, uint64_t start, uint32_t waiter)
{
	piece.start = start;
	piece.end = MIN(piece.end, state->now);
	piece.waiter = waiter;
	put_piece(state->inquiry, AWAITED, state->process->place, &piece);
	state->now = MIN(state->now, start);
}

/* Leaves the reader at what ended last before `piece` could start, and says whether that held it.
 */
static bool find_holder(struct retracing *state, const struct piece *piece)
{
	uint64_t latest = piece->previous_end + BACK_TO_BACK >= piece->start ? piece->previous_end
									     : piece->start;

	while (state->reader.valid && state->piece.end > latest)
		pass_piece(state);
	if (!state->reader.valid)
		return false;
	return piece->launcher ? state->piece.end > piece->launched + LAUNCH_LATENCY
			       : state->piece.end + QUEUED_GAP >= piece->start;
}

static void follow(struct retracing *state, uint32_t waiter)
{
	uint64_t next_launch = UINT64_MAX / 2;

	for (bool was_held = true; was_held;) {
		struct piece piece = state->piece;

		claim(state, piece, piece.start, waiter);
		pass_piece(state);
		if (piece.is_declared)
			return;

		/* Its call had returned, and so was not what delayed it. */
		bool was_queued =
			next_launch > piece.launched && next_launch + QUEUED_GAP < piece.start;

		was_held = find_holder(state, &piece);
		next_launch = piece.launcher ? piece.launched : next_launch;

		uint64_t ready = was_held ? state->piece.end : MIN(next_launch, piece.start);
		bool is_prompt = ready + QUEUED_GAP >= piece.start;

		piece.end = piece.start;
		if (!is_prompt && was_queued) {
			/* Behind work that was not traced, as that from before the recording. */
			piece.class = COMPUTE;
			piece.name = piece.scope = 0;
		} else if (piece.class != HOST_COPY) {
			piece.class = HANDOVER;
		}
		/* A gap is a launch's only if one was seen. The CPU may take long to stage a copy.
		 */
		if (is_prompt ? piece.launcher != 0
			      : was_queued || (piece.class == HOST_COPY && !was_held))
			claim(state, piece, ready, waiter);
		state->now = MIN(state->now, ready);
	}
}

static bool queue_was_deep(const struct retracing *state, uint64_t time)
{
	return state->passed >= DEEP_QUEUE && state->launches[state->passed % DEEP_QUEUE] < time;
}

static void retrace_wait(struct retracing *state, const struct call *wait)
{
	const struct piece *piece = &state->piece;
	uint64_t latest = wait->end + MIN(CLOCK_ERROR, (wait->end - wait->start) / 4);

	while (state->reader.valid && piece->end > wait->start &&
	       (piece->end > latest || (piece->is_declared && piece->launcher != wait->tid) ||
		(piece->launched > wait->start && piece->launcher != wait->tid)))
		pass_piece(state);
	if (!state->reader.valid || piece->end <= wait->start)
		return;
	if ((wait->role == CALL_LAUNCH || wait->role == CALL_COLLECTIVE) &&
	    !queue_was_deep(state, wait->start))
		return;
	state->now = wait->end;
	follow(state, (uint32_t)wait->tid);
}

void gpu_find_awaited(struct inquiry *inquiry, const struct process *process)
{
	struct retracing state = { inquiry, process, .now = inquiry->summary->info->end };
	const struct piece *last = &state.piece;
	struct sorter_reader waits;
	struct call wait;

	sorter_open(&state.reader, &inquiry->sorter, (struct queue){ ENDS, process->place },
		    &state.piece, sizeof(state.piece));
	sorter_open(&waits, &inquiry->sorter, (struct queue){ WAITS, process->place }, &wait,
		    sizeof(wait));
	/* A GPU that is still behind at the end will be waited for. */
	if (state.reader.valid && last->end + QUEUED_GAP >= state.now &&
	    last->previous_end > last->launched + LAUNCH_LATENCY &&
	    last->previous_end + QUEUED_GAP >= last->start &&
	    (last->launcher ? gpu_is_driver(inquiry, process, (uint32_t)last->launcher)
			    : process->is_traced && process->launches))
		follow(&state, (uint32_t)last->launcher);
	for (; waits.valid && state.reader.valid; sorter_next(&waits))
		if (wait.end <= state.now && gpu_is_driver(inquiry, process, (uint32_t)wait.tid))
			retrace_wait(&state, &wait);
	sorter_close(&waits);
	sorter_close(&state.reader);
}
