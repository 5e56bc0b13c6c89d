#include "analysis/path/thread_state.h"

#include "timeline/vocabulary.h"

struct state_names state_names_of(struct timeline *timeline)
{
	return (struct state_names){
		.running = timeline_intern(timeline, STATE_RUNNING),
		.runnable = timeline_intern(timeline, STATE_RUNNABLE),
		.blocked = timeline_intern(timeline, STATE_BLOCKED),
		.state = timeline_intern(timeline, KEY_STATE),
		.blocked_in = timeline_intern(timeline, KEY_BLOCKED_IN),
		.futex = timeline_intern(timeline, KEY_FUTEX),
		.throttled = timeline_intern(timeline, KEY_THROTTLED),
		.woken_by = timeline_intern(timeline, KEY_WOKEN_BY),
		.waker = timeline_intern(timeline, KEY_WAKER_TID),
		.preempted_by = timeline_intern(timeline, KEY_PREEMPTED_BY),
		.preempter = timeline_intern(timeline, KEY_PREEMPTER_TID),
	};
}

static inline bool says(const struct arg *arg, const char *text)
{
	return arg->type == ARG_TEXT && arg->text.length && arg->text.bytes[0] == text[0] &&
	       arg->text.length == strlen(text) &&
	       memcmp(arg->text.bytes, text, arg->text.length) == 0;
}

static enum blocked_in read_blocked_in(const struct arg *arg)
{
	static const char *const texts[] = {
		[IN_LOCK] = BLOCKED_IN_LOCK,   [IN_GIL] = BLOCKED_IN_GIL,
		[IN_FUTEX] = BLOCKED_IN_FUTEX, [IN_SLEEP] = BLOCKED_IN_SLEEP,
		[IN_POLL] = BLOCKED_IN_POLL,   [IN_ACCEPT] = BLOCKED_IN_ACCEPT,
		[IN_RECV] = BLOCKED_IN_RECV,   [IN_SEND] = BLOCKED_IN_SEND,
		[IN_PIPE] = BLOCKED_IN_PIPE,   [IN_FILE] = BLOCKED_IN_FILE,
		[IN_FAULT] = BLOCKED_IN_FAULT, [IN_CHILD] = BLOCKED_IN_CHILD,
	};

	for (enum blocked_in kind = IN_LOCK; kind < ARRAY_SIZE(texts); kind++)
		if (says(arg, texts[kind]))
			return kind;
	return IN_UNKNOWN;
}

static void read_arg(const struct state_names *names, const struct arg *arg,
		     struct thread_state *state)
{
	bool is_number = arg->type == ARG_UINT || arg->type == ARG_INT;

	if (arg->key == names->state && arg->type == ARG_TEXT && arg->text.length == 1)
		state->letter = arg->text.bytes[0];
	else if (arg->key == names->blocked_in)
		state->blocked_in = read_blocked_in(arg);
	else if (arg->key == names->futex && is_number)
		state->futex = (uint32_t)arg->u + 1;
	else if (arg->key == names->throttled)
		state->throttled = true;
	else if (arg->key == names->preempted_by)
		state->mover = MOVER_PREEMPTER;
	else if (arg->key == names->woken_by)
		state->mover = says(arg, "softirq")     ? MOVER_SOFTIRQ
			       : says(arg, "interrupt") ? MOVER_INTERRUPT
							: MOVER_THREAD;
	else if ((arg->key == names->waker || arg->key == names->preempter) && is_number)
		state->mover_tid = (uint32_t)arg->u;
}

struct thread_state thread_state_read(const struct state_names *names, const struct event *span)
{
	struct thread_state state = { span->start, span->start + span->duration,
				      .unfinished = span->unfinished };

	state.state = span->name == names->running    ? RUN_RUNNING
		      : span->name == names->runnable ? RUN_RUNNABLE
		      : span->name == names->blocked  ? RUN_BLOCKED
						      : RUN_UNMEASURED;
	if (state.state != RUN_RUNNING)
		for (uint32_t i = 0; i < span->arg_count; i++)
			read_arg(names, &span->args[i], &state);
	/* A softirq runs on top of whatever thread was there. */
	if (state.mover == MOVER_SOFTIRQ)
		state.mover_tid = 0;
	return state;
}

bool thread_state_is_held_up(const struct thread_state *state)
{
	enum blocked_in in = state->blocked_in;

	return state->letter == 'D' || in == IN_LOCK || in == IN_GIL || in == IN_SEND ||
	       in == IN_FILE || in == IN_FAULT;
}
