/* Decides whether a stretch of the critical path is a GPU's, and which of its verdicts. */
#include <sys/param.h>

#include "analysis/verdict/gpu/inquiry.h"

/* What a call may take, with the waking of its thread, beyond the work that it waits for. */
#define CALL_OVERHEAD (200 * NS_PER_US)
/* NCCL only queues a collective. A call that takes longer is meeting its peers. */
#define SLOW_NCCL_CALL NS_PER_MS
/* How long after the work a wait by other means, such as polling, may end. */
#define POLL_DELAY NS_PER_MS
/* A GPU that ends work this long after its launch is not short of launches. */
#define BACKLOG NS_PER_MS

struct hearing {
	struct inquiry *inquiry;
	struct stretch *stretch;
	struct process *process;
	uint64_t host_end;   /* the stretch's, as it came */
	enum call_role role; /* CALL_OTHER if no call of this process is open */
};

static void feed_open(struct inquiry *inquiry, struct feed *feed, struct queue queue)
{
	if (!feed->is_open)
		sorter_open(&feed->reader, &inquiry->sorter, queue, &feed->piece,
			    sizeof(feed->piece));
	feed->is_open = true;
}

void feed_close(struct feed *feed)
{
	if (feed->is_open)
		sorter_close(&feed->reader);
	feed->is_open = false;
}

static const struct piece *feed_peek(const struct hearing *hearing, struct feed *feed,
				     struct queue queue)
{
	feed_open(hearing->inquiry, feed, queue);
	while (feed->reader.valid && feed->piece.end <= hearing->stretch->start)
		sorter_next(&feed->reader);
	return feed->reader.valid ? &feed->piece : NULL;
}

/* The piece that holds the stretch's start, or NULL. It ends the stretch where that changes. */
static const struct piece *feed_at(const struct hearing *hearing, struct feed *feed,
				   struct queue queue)
{
	struct stretch *stretch = hearing->stretch;
	const struct piece *next = feed_peek(hearing, feed, queue);
	bool has_begun = next && next->start <= stretch->start;

	if (next)
		stretch->end = MIN(stretch->end, has_begun ? next->end : next->start);
	return has_begun ? next : NULL;
}

static const struct piece *running_on(const struct hearing *hearing, struct worker *worker)
{
	return feed_at(hearing, &worker->cover, (struct queue){ COVER, worker->place });
}

static const struct piece *running(const struct hearing *hearing)
{
	const struct piece *top = NULL;

	vec_for_each(worker, &hearing->process->workers) {
		const struct piece *piece = running_on(hearing, *worker);

		if (piece && (!top || piece->class < top->class))
			top = piece;
	}
	return top;
}

static void blame_work(const struct hearing *hearing, const struct piece *piece,
		       struct device *device)
{
	struct inquiry *inquiry = hearing->inquiry;
	struct stretch *stretch = hearing->stretch;
	enum verdict_kind kind = VERDICT_GPU_LAUNCH;

	if (piece->class == COMPUTE) {
		kind = gpu_is_throttled(device, stretch->start, &stretch->end)
			       ? VERDICT_GPU_THROTTLED
			       : VERDICT_GPU_COMPUTE;
	} else if (piece->class == HOST_COPY) {
		kind = device->link_is_to_blame ? VERDICT_PCIE_LINK : VERDICT_PCIE_TRANSFER;
	} else if (piece->class == COLLECTIVE && stretch->start < piece->arrival) {
		kind = VERDICT_STRAGGLER;
		stretch->end = MIN(stretch->end, piece->arrival);
	} else if (piece->class == COLLECTIVE) {
		kind = VERDICT_COLLECTIVE;
	}
	inquiry->ruling.device = device;
	stretch->blame = (struct blame){ kind, ACTIVITY_GPU, stretch->leader, (name_id)piece->name,
					 (name_id)piece->scope ?: stretch->blame.scope };
}

/* Whatever runs beside compute on its GPU is hidden. */
static void blame_traced(const struct hearing *hearing, const struct piece *piece)
{
	struct worker *worker = hearing->inquiry->workers.items[piece->worker];
	const struct piece *top = running_on(hearing, worker);
	bool is_hidden = top && piece->class != COMPUTE &&
			 (top->class == COMPUTE || piece->class == HANDOVER);

	blame_work(hearing, is_hidden ? top : piece, worker->device);
}

static void blame_guess(const struct hearing *hearing, const struct piece *piece)
{
	hearing->inquiry->ruling.is_guess = true;
	blame_work(hearing, piece, hearing->process->device);
}

static struct caller *caller_of(const struct hearing *hearing, uint64_t tid)
{
	return table_get(&hearing->inquiry->callers,
			 (uint32_t[]){ hearing->process->pid, (uint32_t)tid });
}

static bool is_leader(const struct hearing *hearing, uint64_t tid)
{
	const struct caller *caller = caller_of(hearing, tid);

	return caller && caller->is_leader;
}

/* One leader's wait says nothing of another's time. */
static bool concerns(const struct hearing *hearing, const struct piece *piece)
{
	const struct stretch *stretch = hearing->stretch;
	uint64_t waiter = piece->waiter;

	if (waiter == stretch->gpu_caller.tid && stretch->gpu_call.name)
		return true;
	return hearing->process->pid == stretch->leader.pid &&
	       (waiter == stretch->leader.tid || waiter == stretch->blame.thread.tid ||
		piece->launcher == stretch->leader.tid || !is_leader(hearing, waiter));
}

/* Whether the host has no cause of its own to name. */
static bool is_plain(const struct blame *blame)
{
	return blame->activity == ACTIVITY_RUNNING || blame->activity == ACTIVITY_UNMEASURED ||
	       blame->activity == ACTIVITY_SLEEP || blame->activity == ACTIVITY_WAITING ||
	       blame->activity == ACTIVITY_OTHER_PROCESS;
}

/* A declared span may be the host's own work, whose waits say more than the span does. */
static bool stands(const struct hearing *hearing, const struct piece *piece)
{
	return !piece->is_declared || is_plain(&hearing->stretch->blame);
}

/* A thread that was woken and lacks a CPU, or is stopped, is no longer waiting for its GPU. */
static bool can_be_waiting(const struct blame *blame)
{
	return blame->activity != ACTIVITY_QUEUED && blame->activity != ACTIVITY_STOPPED;
}

static bool is_in_wait(const struct hearing *hearing)
{
	const struct open_call *call = &hearing->stretch->gpu_call;
	enum call_role role = hearing->role;

	return role == CALL_SYNC || role == CALL_COPY ||
	       ((role == CALL_ASYNC_COPY || role == CALL_FREE) &&
		gpu_call_may_have_waited(role, call->end - call->start));
}

/* Polls and callbacks are not traced. A sleep that does not outlast the work is taken for one. */
static bool sleeps_for_work(const struct hearing *hearing, const struct piece *piece)
{
	const struct blame *blame = &hearing->stretch->blame;
	struct worker *worker = hearing->inquiry->workers.items[piece->worker];

	if ((blame->activity != ACTIVITY_SLEEP && blame->activity != ACTIVITY_WAITING) ||
	    blame->thread.pid != hearing->process->pid)
		return false;

	const struct piece *burst =
		feed_peek(hearing, &worker->bursts, (struct queue){ BURSTS, worker->place });

	return burst &&
	       hearing->host_end <=
		       burst->end + MAX(POLL_DELAY, (burst->end - burst->start) / 10) &&
	       (blame->kind == VERDICT_IDLE || hearing->host_end >= burst->end);
}

static const struct piece *guessed(const struct hearing *hearing)
{
	struct process *process = hearing->process;
	const struct stretch *stretch = hearing->stretch;
	const struct piece *guess =
		feed_at(hearing, &process->guesses, (struct queue){ GUESSES, process->place });

	if (guess && concerns(hearing, guess))
		return guess;
	if (hearing->role == CALL_OTHER)
		return NULL;
	guess = feed_at(hearing, &process->side_guesses,
			(struct queue){ SIDE_GUESSES, process->place });
	return guess && guess->waiter == stretch->gpu_caller.tid ? guess : NULL;
}

static bool is_dispatching(const struct hearing *hearing)
{
	struct process *process = hearing->process;
	struct stretch *stretch = hearing->stretch;
	struct feed *runs = &process->runs;

	feed_open(hearing->inquiry, runs, (struct queue){ RUNS, process->place });
	for (; runs->reader.valid && runs->piece.start <= stretch->start;
	     sorter_next(&runs->reader)) {
		struct caller *caller = caller_of(hearing, runs->piece.launcher);

		caller->run_until = runs->piece.end;
		if (!caller->is_leader)
			process->helpers_run_until =
				MAX(process->helpers_run_until, runs->piece.end);
	}
	if (runs->reader.valid)
		stretch->end = MIN(stretch->end, runs->piece.start);

	const struct caller *caller = caller_of(hearing, stretch->blame.thread.tid);
	uint64_t until = caller ? caller->run_until : 0;

	/* With no thread states, nothing else leads from a step to its backward thread. */
	if (stretch->blame.kind == VERDICT_UNKNOWN &&
	    stretch->blame.activity == ACTIVITY_UNMEASURED)
		until = MAX(until, process->helpers_run_until);
	if (until > stretch->start)
		stretch->end = MIN(stretch->end, until);
	return until > stretch->start;
}

/* HANDOVER unless the host's part of the open call is itself a transfer or a collective. */
static enum work_class class_of_call(const struct hearing *hearing)
{
	const struct open_call *call = &hearing->stretch->gpu_call;
	uint64_t ns = call->end - call->start;
	enum call_role role = hearing->role;

	if (role == CALL_DECLARED)
		return call->category == hearing->inquiry->collective_category ? COLLECTIVE
									       : HOST_COPY;
	if (role == CALL_COLLECTIVE && ns >= SLOW_NCCL_CALL)
		return COLLECTIVE;
	/* The CPU moves pageable memory to or from a pinned buffer. */
	return (role == CALL_COPY || role == CALL_ASYNC_COPY) && hearing->process->is_traced &&
			       gpu_call_may_have_waited(role, ns)
		       ? HOST_COPY
		       : HANDOVER;
}

/* `top` is the work that runs meanwhile, if the host is in a run of launches. */
static void blame_launching(const struct hearing *hearing, const struct piece *top)
{
	struct ruling *ruling = &hearing->inquiry->ruling;
	struct process *process = hearing->process;
	const struct piece *slow = feed_at(hearing, &process->slow_calls,
					   (struct queue){ SLOW_CALLS, process->place });

	if (!process->is_traced && gpu_is_saturated(process->device)) {
		blame_guess(hearing, &(struct piece){ .class = COMPUTE });
	} else if (process->is_traced && top && !slow && top->end > top->launched + BACKLOG) {
		ruling->is_unawaited = true;
		blame_traced(hearing, top);
	} else {
		ruling->device = process->device;
		ruling->is_guess = !process->is_traced;
		if (slow)
			ruling->slow_call = (struct open_call){ (name_id)slow->name, 0, slow->start,
								slow->end };
		hearing->stretch->blame.kind = VERDICT_GPU_LAUNCH;
		hearing->stretch->blame.makes_input = false;
	}
}

/* For time in which no work is known to be waited for. */
static bool settle_host(const struct hearing *hearing, const struct piece *top)
{
	struct stretch *stretch = hearing->stretch;
	const struct blame *blame = &stretch->blame;
	const struct open_call *call = &stretch->gpu_call;
	enum call_role role = hearing->role;
	enum work_class class = class_of_call(hearing);
	bool waits = role != CALL_FREE && is_in_wait(hearing);

	if (!is_plain(blame))
		return false;
	if (class != HANDOVER) {
		blame_work(hearing, &(struct piece){ .class = class, .name = call->name },
			   hearing->process->device);
	} else if (waits && call->end - stretch->start > CALL_OVERHEAD &&
		   stretch->end - stretch->start > QUEUED_GAP) {
		blame_guess(hearing, &(struct piece){ .class = COMPUTE });
	} else if ((blame->activity == ACTIVITY_RUNNING ||
		    blame->activity == ACTIVITY_UNMEASURED) &&
		   is_dispatching(hearing)) {
		blame_launching(hearing, top);
	} else if (waits || role == CALL_LAUNCH || role == CALL_ASYNC_COPY ||
		   role == CALL_COLLECTIVE) {
		blame_launching(hearing, NULL);
	} else {
		hearing->inquiry->ruling.slow_call = *call;
		return false;
	}
	return true;
}

/* As in a TPU's trace, which has neither the threads' states nor their waits. */
static bool is_all_that_is_known(const struct hearing *hearing, const struct piece *piece)
{
	hearing->inquiry->ruling.is_presumed =
		hearing->stretch->blame.activity == ACTIVITY_UNMEASURED &&
		!hearing->process->synchronises &&
		(piece->previous_end > piece->launched + QUEUED_GAP || !is_dispatching(hearing));
	return hearing->inquiry->ruling.is_presumed;
}

static bool is_waited_for(const struct hearing *hearing, const struct piece *piece, bool is_guessed)
{
	if (hearing->role == CALL_DECLARED)
		return stands(hearing, piece);
	return !piece->is_declared &&
	       (is_guessed || is_in_wait(hearing) || sleeps_for_work(hearing, piece) ||
		is_all_that_is_known(hearing, piece));
}

static bool settle_in(struct hearing *hearing, const struct piece *top)
{
	struct process *process = hearing->process;
	const struct piece *awaited =
		feed_at(hearing, &process->awaited, (struct queue){ AWAITED, process->place });

	if (awaited && concerns(hearing, awaited) && stands(hearing, awaited)) {
		blame_traced(hearing, awaited);
		return true;
	}
	if (!can_be_waiting(&hearing->stretch->blame))
		return false;

	const struct piece *guess = process->is_traced ? NULL : guessed(hearing);

	if (top && is_waited_for(hearing, top, guess != NULL))
		blame_traced(hearing, top);
	else if (guess)
		blame_guess(hearing, guess);
	else
		return settle_host(hearing, top);
	return true;
}

static bool hear(struct inquiry *inquiry, struct stretch *stretch, uint32_t pid, uint64_t host_end)
{
	struct process **process = table_get(&inquiry->processes, &pid);
	const struct open_call *call = &stretch->gpu_call;

	if (!process)
		return false;

	struct hearing hearing = { inquiry, stretch, *process, host_end,
				   call->name && stretch->gpu_caller.pid == pid
					   ? gpu_call_role(inquiry, call->name, call->category)
					   : CALL_OTHER };
	const struct piece *top = running(&hearing);

	if (pid == stretch->leader.pid) {
		inquiry->ruling.knows_work = (*process)->is_traced || (*process)->declares_kernels;
		inquiry->ruling.is_busy = top != NULL;
	}
	return settle_in(&hearing, top);
}

void gpu_settle(void *self, struct stretch *stretch)
{
	struct inquiry *inquiry = self;
	uint64_t host_end = stretch->end;

	inquiry->ruling = (struct ruling){ 0 };
	if (inquiry->failure || hear(inquiry, stretch, stretch->leader.pid, host_end))
		return;
	if (stretch->gpu_call.name && stretch->gpu_caller.pid != stretch->leader.pid)
		hear(inquiry, stretch, stretch->gpu_caller.pid, host_end);
}
