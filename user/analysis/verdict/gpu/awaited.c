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
/* With fewer pieces queued, a slow launch was not held by CUDA's queue of about 1,000. */
#define DEEP_QUEUE 128
/* Staging pageable memory takes no longer than this, or than so many times the copy itself. */
#define STAGING_START NS_PER_MS
#define STAGING_RATIO 20
#define RECENT_CALLS 8
#define NEVER (UINT64_MAX / 2)

struct retracing {
	struct inquiry *inquiry;
	const struct process *process;
	struct sorter_reader reader;
	struct piece piece; /* the latest to end of those that are left */
	uint64_t now;       /* all that is later has been settled */
	uint64_t passed;
	uint64_t launches[DEEP_QUEUE]; /* a ring: when the pieces that were passed were launched */
	uint64_t call_count, calls[RECENT_CALLS]; /* the same, for those that were followed */
};

static void pass_piece(struct retracing *state)
{
	state->launches[state->passed++ % DEEP_QUEUE] = state->piece.launched;
	sorter_next(&state->reader);
}

/* Gives the time from `start` on to `piece`. */
static void claim(struct retracing *state, struct piece piece, uint64_t start,
		  const struct call *wait)
{
	piece.start = start;
	piece.end = MIN(piece.end, state->now);
	piece.waiter = wait->tid;
	put_piece(state->inquiry, AWAITED, state->process->place, &piece);
	state->now = MIN(state->now, start);
}

/*
 * Leaves the reader at what ended last before `piece` could start, and says whether that held it.
 * `queued` is a time by which it had been launched.
 */
static bool find_holder(struct retracing *state, const struct piece *piece, uint64_t queued)
{
	uint64_t latest = piece->previous_end + BACK_TO_BACK >= piece->start ? piece->previous_end
									     : piece->start;

	while (state->reader.valid && state->piece.end > latest)
		pass_piece(state);
	if (!state->reader.valid)
		return false;
	return piece->launcher ? state->piece.end > piece->launched + LAUNCH_LATENCY
			       : state->piece.end + QUEUED_GAP >= MIN(piece->start, queued);
}

/* The earliest known time by which the call for `piece` had returned, as another had begun. */
static uint64_t queued_by(const struct retracing *state, const struct piece *piece,
			  const struct call *wait)
{
	uint64_t time = NEVER;

	if (wait->start > piece->launched && (!piece->launcher || piece->launcher == wait->tid))
		time = wait->start;
	for (size_t i = 0; i < RECENT_CALLS; i++)
		if (state->calls[i] > piece->launched)
			time = MIN(time, state->calls[i]);
	return time;
}

/* All of a graph's work has one call, which is kept once. */
static void note_call(struct retracing *state, const struct piece *piece)
{
	for (size_t i = 0; i < RECENT_CALLS; i++)
		if (state->calls[i] == piece->launched)
			return;
	state->calls[state->call_count++ % RECENT_CALLS] = piece->launched;
}

static void follow(struct retracing *state, const struct call *wait)
{
	uint64_t next_launch = NEVER;

	for (bool was_held = true; was_held;) {
		struct piece piece = state->piece;

		claim(state, piece, piece.start, wait);
		pass_piece(state);
		if (piece.is_declared)
			return;

		uint64_t queued = queued_by(state, &piece, wait);

		note_call(state, &piece);
		was_held = find_holder(state, &piece, queued);
		next_launch = piece.launcher ? piece.launched : MIN(next_launch, queued);

		uint64_t ready = was_held ? state->piece.end : MIN(next_launch, piece.start);
		bool is_prompt = ready + QUEUED_GAP >= piece.start;
		bool is_copy = piece.class == HOST_COPY;
		/* Its call was not what delayed it: that had returned, or had little to stage. */
		bool was_queued = queued + QUEUED_GAP < piece.start ||
				  (is_copy && ready + STAGING_START < piece.start &&
				   (piece.start - ready) / STAGING_RATIO > piece.end - piece.start);

		piece.end = piece.start;
		if (!is_prompt && was_queued) {
			/* Behind work that was not traced, as that from before the recording. */
			piece.class = COMPUTE;
			piece.name = piece.scope = 0;
		} else if (!is_copy) {
			piece.class = HANDOVER;
		}
		/* A gap is a launch's only if one was seen. */
		if (is_prompt ? piece.launcher != 0 : was_queued || (is_copy && !was_held))
			claim(state, piece, ready, wait);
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
	follow(state, wait);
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
		follow(&state, &(struct call){ .tid = last->launcher });
	for (; waits.valid && state.reader.valid; sorter_next(&waits))
		if (wait.end <= state.now && gpu_is_driver(inquiry, process, (uint32_t)wait.tid))
			retrace_wait(&state, &wait);
	sorter_close(&waits);
	sorter_close(&state.reader);
}
