#include "analysis/compare/sleeps.h"

#include <sys/param.h>

void sleeps_open(struct sleeps *sleeps, struct timeline *timeline, const track_id *states)
{
	*sleeps = (struct sleeps){ .ended = !states };
	if (states) {
		sleeps->cursor = timeline_cursor_open(timeline, *states);
		sleeps->names = state_names_of(timeline);
	}
}

static struct sleep_time with_state(const struct sleeps *sleeps, uint64_t time)
{
	const struct thread_state *state = &sleeps->state;
	enum blocked_in in = state->blocked_in;
	struct sleep_time sum = sleeps->before;

	if (time <= state->start)
		return sum;

	uint64_t ns = MIN(time, state->end) - state->start;

	if (state->state == RUN_RUNNABLE && !state->throttled)
		sum.queued_ns += ns;
	if (state->state != RUN_BLOCKED || thread_state_is_held_up(state))
		return sum;
	sum.idle_ns += ns;
	if (in == IN_FUTEX || in == IN_POLL || in == IN_ACCEPT || in == IN_PIPE)
		sum.on_call_ns += ns;
	return sum;
}

struct sleep_time sleeps_until(struct sleeps *sleeps, uint64_t time)
{
	while (!sleeps->ended && sleeps->state.end < time) {
		const struct event *span = timeline_cursor_next(sleeps->cursor);

		sleeps->ended = !span;
		if (span) {
			sleeps->before = with_state(sleeps, time);
			sleeps->state = thread_state_read(&sleeps->names, span);
		}
	}
	return with_state(sleeps, time);
}

int sleeps_close(struct sleeps *sleeps, struct error *error)
{
	return timeline_cursor_close(sleeps->cursor, error);
}
