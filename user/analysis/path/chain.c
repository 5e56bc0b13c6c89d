#include "analysis/path/chain.h"

#include "base/strings.h"
#include "timeline/vocabulary.h"

/* Only a deadlock, or damaged data, makes a longer chain. */
#define MAX_LINKS 16
#define MAX_LOCK_FUTEXES (1U << 16)
/* An idle CPU can take this long to wake, which is a cost of the sleep and no sign of a rival. */
#define WAKING_NS 200000
/* A helper that is preempted on its way to sleep needs no waking, so it keeps its name a while. */
#define HELPER_ROUNDS 8

void chains_init(struct chains *chains, struct summary *summary, const struct account *account,
		 struct error *error)
{
	*chains = (struct chains){ .lock_futexes = TABLE_OF(uint32_t[2], bool),
				   .recv = timeline_intern(summary->timeline, BLOCKED_IN_RECV),
				   .send = timeline_intern(summary->timeline, BLOCKED_IN_SEND),
				   .poll = timeline_intern(summary->timeline, BLOCKED_IN_POLL) };
	followers_init(&chains->followers, summary, account, error);
}

int chains_close(struct chains *chains)
{
	table_free(&chains->lock_futexes);
	return followers_close(&chains->followers);
}

static bool begins(const struct chains *chains, name_id name, const char *start)
{
	const char *text = timeline_text(chains->followers.summary->timeline, name);

	return name && starts_with(text, start);
}

static enum mover mover_of(const struct follower *sleeper)
{
	return sleeper->next.start == sleeper->state.end ? sleeper->next.mover : MOVER_UNKNOWN;
}

static uint32_t waker_of(const struct follower *sleeper)
{
	if (sleeper->state.unfinished)
		return sleeper->thread->stacks.last.waits_for;
	return mover_of(sleeper) == MOVER_THREAD ? sleeper->next.mover_tid : 0;
}

/* Python's locks, its queues and all condition variables make the same system call. */
static bool sleeps_on_lock(struct chains *chains, const struct follower *sleeper, uint64_t now)
{
	const struct thread_state *state = &sleeper->state;
	uint32_t key[] = { sleeper->thread->pid, state->futex };
	name_id reason = sleeper->wait_reason;

	if (state->blocked_in == IN_LOCK)
		return true;
	if (reason) {
		bool is_lock = begins(chains, reason, "a mutex") ||
			       begins(chains, reason, "a lock") ||
			       begins(chains, reason, "a read-write lock") ||
			       (begins(chains, reason, "a Python lock") &&
				sleeper->asleep->in_python && !sleeper->asleep->awaits_news);

		if (is_lock && state->futex && chains->lock_futexes.count < MAX_LOCK_FUTEXES)
			table_put(&chains->lock_futexes, key);
		if (is_lock || !begins(chains, reason, "a futex"))
			return is_lock;
	}
	if (!state->futex)
		return false;
	if (table_get(&chains->lock_futexes, key))
		return true;
	/* Those who wait for a queue are not those who fill it. A pool's barrier looks the same. */
	return sleeper->is_python && !sleeper->on_cpu->in_pool &&
	       now >= sleeper->spans.operator_end &&
	       followers_has_slept_on(&chains->followers, waker_of(sleeper), state->futex);
}

static struct link link_of_wait(const struct chains *chains, const struct open_spans *spans)
{
	if (spans->wait_kind == WAIT_ON_GIL)
		return (struct link){ ACTIVITY_GIL, 0, spans->gil_holder };
	if (spans->wait_kind == WAIT_ON_SOCKET)
		return (struct link){ begins(chains, spans->wait.call, "accept") ? ACTIVITY_WAITING
										 : ACTIVITY_SOCKET,
				      spans->wait.name };
	return (struct link){ spans->wait_kind == WAIT_ON_FILE ? ACTIVITY_FILE : ACTIVITY_PAGE_IN,
			      spans->wait.name };
}

static name_id name_of_stranger(const struct chains *chains, uint32_t tid)
{
	return !tid || followers_is_recorded(&chains->followers, tid)
		       ? 0
		       : followers_name_of(&chains->followers, tid);
}

static struct link link_of_sleep(struct chains *chains, const struct follower *sleeper,
				 uint64_t now)
{
	const struct thread_state *state = &sleeper->state;
	enum blocked_in in = state->blocked_in;
	enum mover mover = mover_of(sleeper);
	uint32_t waker = waker_of(sleeper);

	if (state->letter == 'T' || state->letter == 't')
		return (struct link){ ACTIVITY_STOPPED };
	if (open_spans_has_wait(&sleeper->spans, now))
		return link_of_wait(chains, &sleeper->spans);
	if (in == IN_GIL)
		return (struct link){ ACTIVITY_GIL, 0, waker };
	if (in == IN_FAULT)
		return (struct link){ ACTIVITY_PAGE_IN };
	if (in == IN_RECV || in == IN_SEND || (in == IN_POLL && mover == MOVER_SOFTIRQ))
		return (struct link){ ACTIVITY_SOCKET };
	if (sleeps_on_lock(chains, sleeper, now))
		return (struct link){ ACTIVITY_LOCK, name_of_stranger(chains, waker), waker };
	/* If one of the job's threads ends such a sleep, it was for a lock in the kernel. */
	if (in == IN_FILE || (in == IN_UNKNOWN && state->letter == 'D' &&
			      !followers_is_recorded(&chains->followers, waker)))
		return (struct link){ ACTIVITY_FILE };
	if (in == IN_SLEEP || mover == MOVER_INTERRUPT || mover == MOVER_SOFTIRQ)
		return (struct link){ ACTIVITY_SLEEP };
	if (waker && !followers_is_recorded(&chains->followers, waker))
		return (struct link){ ACTIVITY_OTHER_PROCESS,
				      followers_name_of(&chains->followers, waker) };
	return (struct link){ ACTIVITY_WAITING, sleeper->wait_reason, waker };
}

static bool is_waking(const struct follower *thread)
{
	const struct thread_state *state = &thread->state;
	enum activity slept = thread->last_sleep.activity;

	return state->start == thread->last_sleep_end && state->end - state->start <= WAKING_NS &&
	       slept != ACTIVITY_WAITING && slept != ACTIVITY_OTHER_PROCESS;
}

/*
 * A sample speaks only for the part of the loop that it fell in. The next one may well be from
 * between the steps or from a fetch, so until it is reached the last of this part stands.
 */
static const struct stack_traits *work_of(struct follower *thread, bool in_step, bool fetches)
{
	struct stack_traits *work = &thread->last_work[in_step][fetches];

	if (thread->is_sampled)
		*work = *thread->on_cpu;
	return work;
}

static struct link link_of(struct chains *chains, struct follower *thread,
			   const struct stack_traits *work, uint64_t now)
{
	const struct thread_state *state = &thread->state;

	if (state->state == RUN_RUNNING)
		return (struct link){ work->handles_faults ? ACTIVITY_FAULTING : ACTIVITY_RUNNING };
	if (state->state == RUN_BLOCKED) {
		thread->last_sleep = link_of_sleep(chains, thread, now);
		thread->last_sleep_end = state->end;
		return thread->last_sleep;
	}
	if (state->throttled)
		return (struct link){ ACTIVITY_THROTTLED };
	/* It wakes only to ask for the GIL again, so a free CPU would not help it. */
	if (open_spans_has_wait(&thread->spans, now) &&
	    (state->state == RUN_UNMEASURED || thread->spans.wait_kind == WAIT_ON_GIL))
		return link_of_wait(chains, &thread->spans);
	if (state->state == RUN_UNMEASURED)
		return (struct link){ ACTIVITY_UNMEASURED };
	if (state->mover != MOVER_PREEMPTER && is_waking(thread))
		return (struct link){ thread->last_sleep.activity, thread->last_sleep.subject };
	if (state->mover != MOVER_PREEMPTER)
		return (struct link){ ACTIVITY_QUEUED };
	if (followers_is_recorded(&chains->followers, state->mover_tid))
		return (struct link){ ACTIVITY_CROWDED };
	return (struct link){ ACTIVITY_PREEMPTED,
			      followers_name_of(&chains->followers, state->mover_tid) };
}

static enum verdict_kind kind_of(enum activity activity, bool makes_input)
{
	switch (activity) {
	case ACTIVITY_RUNNING:
		return makes_input ? VERDICT_INPUT_PIPELINE : VERDICT_CPU_COMPUTE;
	case ACTIVITY_CROWDED:
		return makes_input ? VERDICT_INPUT_PIPELINE : VERDICT_CPU_CONTENTION;
	case ACTIVITY_SLEEP:
	case ACTIVITY_OTHER_PROCESS:
	case ACTIVITY_WAITING:
		return makes_input ? VERDICT_INPUT_PIPELINE : VERDICT_IDLE;
	case ACTIVITY_UNMEASURED:
		return makes_input ? VERDICT_INPUT_PIPELINE : VERDICT_UNKNOWN;
	case ACTIVITY_PREEMPTED:
	case ACTIVITY_QUEUED:
		return VERDICT_CPU_CONTENTION;
	case ACTIVITY_THROTTLED:
		return VERDICT_CPU_THROTTLED;
	case ACTIVITY_FAULTING:
	case ACTIVITY_PAGE_IN:
		return VERDICT_PAGE_FAULTS;
	case ACTIVITY_LOCK:
		return VERDICT_LOCK_WAIT;
	case ACTIVITY_GIL:
		return VERDICT_GIL;
	case ACTIVITY_FILE:
		return VERDICT_DISK_IO;
	case ACTIVITY_STOPPED:
		return VERDICT_IDLE;
	default:
		return VERDICT_UNKNOWN;
	}
}

/* Outside a step, a thread that has little to do may as well be waiting for a timer's tick. */
static bool may_be_starved(const struct chains *chains, const struct follower *leader,
			   const struct follower *thread, enum activity activity)
{
	enum blocked_in in = thread->state.blocked_in;

	return !leader->state.unfinished &&
	       leader->thread->running_ns >= chains->followers.summary->duration_ns / 20 &&
	       (activity == ACTIVITY_RUNNING || in == IN_SLEEP ||
		(activity == ACTIVITY_OTHER_PROCESS && in == IN_PIPE));
}

/* A round is a step, or outside one the time since the leader's last wait. */
static bool is_helper(struct follower *thread, uint64_t round_start)
{
	if (thread->last_dispatch >= round_start && thread->last_dispatch)
		thread->rounds_as_helper = HELPER_ROUNDS;
	else if (thread->rounds_as_helper && thread->last_round != round_start)
		thread->rounds_as_helper--;
	thread->last_round = round_start;
	return thread->rounds_as_helper || !round_start;
}

/*
 * A helper is set to work within the round that waits for it. A producer was at work already, and
 * runs no operators of the model. A process that writes to a pipe is taken for a producer.
 */
static bool is_producer(const struct chains *chains, const struct follower *leader,
			struct follower *thread, enum activity activity, uint64_t now)
{
	enum blocked_in in = thread->state.blocked_in;
	bool in_step = now < leader->spans.step.end;

	if (leader->state.state != RUN_BLOCKED || now < leader->spans.operator_end ||
	    (!in_step && !may_be_starved(chains, leader, thread, activity)))
		return false;
	if (activity == ACTIVITY_OTHER_PROCESS && (in == IN_PIPE || in == IN_POLL))
		return true;
	if (thread == leader || thread->has_steps || activity == ACTIVITY_UNMEASURED ||
	    is_helper(thread, in_step ? leader->spans.step.start : leader->last_handover))
		return false;
	return thread->thread->pid != leader->thread->pid ||
	       (!thread->on_cpu->in_pool && now >= thread->spans.operator_end);
}

static struct socket_sleep socket_sleep_of(const struct chains *chains,
					   const struct follower *thread, uint64_t now)
{
	const struct thread_state *state = &thread->state;
	uint64_t length = state->state == RUN_BLOCKED ? state->end - state->start : 0;
	struct socket_sleep sleep = thread->spans.wait;

	if (!open_spans_has_wait(&thread->spans, now))
		sleep = (struct socket_sleep){ .call = state->blocked_in == IN_RECV ? chains->recv
						       : state->blocked_in == IN_SEND
							       ? chains->send
							       : chains->poll,
					       .start = state->start,
					       .duration = length };
	sleep.sleep_ns = length;
	return sleep;
}

static struct thread_id id_of(const struct follower *thread)
{
	return (struct thread_id){ thread->thread->pid, thread->thread->tid };
}

static struct blame blame_of(const struct follower *thread, const struct stack_traits *work,
			     struct link link, bool makes_input)
{
	enum run_state state = thread->state.state;
	bool just_woke =
		link.activity == ACTIVITY_QUEUED && thread->state.start == thread->last_sleep_end;

	return (struct blame){ .kind = kind_of(link.activity, makes_input),
			       .activity = link.activity,
			       .thread = id_of(thread),
			       .subject = link.subject,
			       .scope = thread->scope,
			       .function = state == RUN_RUNNING   ? work->function
					   : state == RUN_BLOCKED ? thread->asleep->function
								  : 0,
			       .other_activity = just_woke ? thread->last_sleep.activity : 0,
			       .makes_input = makes_input };
}

/* A worker process takes as long over its batch whichever of its threads has the GIL. */
static bool is_workers_own_gil(const struct chains *chains, const struct follower *leader,
			       struct follower *thread, bool fetches, uint64_t now)
{
	return thread->thread->pid != leader->thread->pid &&
	       (fetches || is_producer(chains, leader, thread, ACTIVITY_RUNNING, now));
}

void chain_follow(struct chains *chains, struct follower *leader, struct stretch *stretch)
{
	uint64_t now = stretch->start;
	struct follower *thread = leader;
	bool fetches = false, blamed = false;

	stretch->leader = id_of(leader);
	for (int links = 1; thread; links++) {
		follower_advance(&chains->followers, thread, now, &stretch->end);
		stretch->in_step = now < leader->spans.step.end;
		stretch->in_operator = now < leader->spans.operator_end;
		if (links > 1 && links - 2 < (int)ARRAY_SIZE(stretch->awaited))
			stretch->awaited[links - 2] = thread->thread->tid;
		fetches |= now < thread->spans.fetch_end;

		const struct stack_traits *work = work_of(thread, stretch->in_step, fetches);
		struct link link = link_of(chains, thread, work, now);
		struct follower *awaited =
			link.awaited && links < MAX_LINKS
				? followers_find_tid(&chains->followers, link.awaited)
				: NULL;

		/* The rest of such a chain only says what the holder was doing. */
		if (blamed) {
			stretch->blame.other = id_of(thread);
			stretch->blame.other_activity = link.activity;
			thread = awaited == leader ? NULL : awaited;
			continue;
		}
		if (!stretch->gpu_call.name && now < thread->spans.gpu_call.end) {
			stretch->gpu_call = thread->spans.gpu_call;
			stretch->gpu_caller = id_of(thread);
		}
		if (awaited && link.activity == ACTIVITY_GIL)
			blamed = !is_workers_own_gil(chains, leader, thread, fetches, now);
		else
			blamed = !awaited || link.activity != ACTIVITY_WAITING;
		if (blamed)
			stretch->blame = blame_of(
				thread, work, link,
				fetches || is_producer(chains, leader, thread, link.activity, now));
		stretch->is_handover = link.activity == ACTIVITY_QUEUED &&
				       thread->state.end - thread->state.start <= WAKING_NS;
		if (link.activity == ACTIVITY_SOCKET) {
			if (thread->state.state != RUN_RUNNABLE)
				thread->last_socket = socket_sleep_of(chains, thread, now);
			stretch->socket = thread->last_socket;
		}
		thread = awaited;
	}
}
