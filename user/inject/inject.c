#include "inject/inject.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "base/units.h"
#include "inject/hold.h"
#include "inject/loading.h"
#include "inject/refusals.h"
#include "inject/safe_point.h"
#include "inject/seccomp.h"

#define FIRST_PAUSE_NS (200 * NS_PER_US)
#define LONGEST_PAUSE_NS (10 * NS_PER_MS)
/* More than all of an attempt's own limits. */
#define ATTEMPT_LIMIT_NS (10 * NS_PER_S)

struct injector {
	const struct injection *injection;
	struct injected *injected;
	struct error *error;
	uint64_t deadline, choosy_until;
	struct library library;
	struct program *program;
	bool program_is_current, saw_unknown_code;
	struct placement placement;
	struct candidate thread;
	const char *obstacle;  /* why the last thread would not do; any remedy follows a ";" */
	const char *last_hope; /* the same, at the end of the last whole round */
	enum stack_end stack;
	struct user_regs_struct registers; /* from which that was followed */
};

int inject_check(const struct injection *injection, struct error *error)
{
	struct program *program = program_new(injection->pid);
	int failure = refusals_check(injection->pid, error) ?: program_read(program, error);

	program_free(program);
	return failure == -EAGAIN ? 0 : failure;
}

static int check_held_thread(struct injector *injector, struct hold *hold)
{
	bool may_restart = true;
	int failure = hold->filtered ? seccomp_check(injector->injection, injector->program,
						     hold->tid, &may_restart, injector->error)
				     : 0;

	if (!may_restart)
		hold_avoid_restart_call(hold);
	/* It may have called exec since it was read. From here on, the tracer is told of one. */
	if (!program_is_run_by(injector->program, hold->tid))
		return -EAGAIN;
	if (failure)
		return failure;

	struct objection objection =
		safe_point_judge(injector->program, hold->tid, &hold->registers);

	injector->obstacle = objection.reason ?: injector->obstacle;
	injector->stack = objection.stack;
	injector->registers = hold->registers;
	return objection.reason ? -EAGAIN : 0;
}

/* Runs in the tracer. -EAGAIN: another thread or moment may do. */
static int attempt(void *context)
{
	struct injector *injector = context;
	struct injected *injected = injector->injected;
	struct hold hold;
	pid_t loading;
	int failure = hold_take(&hold, injector->program, &injector->thread);

	if (failure == -EPERM) {
		injector->obstacle =
			"may not be traced: a debugger has it, or the host forbids ptrace; check "
			"kernel.yama.ptrace_scope and that ebprof has CAP_SYS_PTRACE";
		failure = -EAGAIN;
	}
	failure = failure ?: check_held_thread(injector, &hold);
	if (!failure)
		failure =
			hold_start_loading(&hold, &injector->placement, &loading, injector->error);
	hold_release(&hold);
	if (hold.held_ns > injected->held_ns)
		injected->held_ns = hold.held_ns;
	if (failure)
		return failure;
	failure = loading_serve(injector->injection, &injector->library, injector->program, loading,
				injector->placement.stub, injected, injector->error);
	/* It has ended, which the next round finds, or it runs another program now. */
	return failure == -ESRCH ? -EAGAIN : failure;
}

static bool is_over(const struct injector *injector)
{
	const bool *cancelled = injector->injection->cancelled;

	return clock_now() >= injector->deadline ||
	       (cancelled && __atomic_load_n(cancelled, __ATOMIC_RELAXED));
}

static int read_program(struct injector *injector)
{
	struct program *program = injector->program;

	if (injector->program_is_current &&
	    program_is_run_by(program, process_live_thread(program->pid)))
		return 0;

	int failure = program_read(program, injector->error)
			      ?: placement_find(program, &injector->placement, injector->error);

	injector->program_is_current = !failure;
	if (failure)
		return failure;
	/* Every stack has these, so most threads need to be stopped only once. */
	program_study(program, &program->libc);
	program_study(program, &program->files.items[0]);
	return 0;
}

static int try_thread_once(struct injector *injector, pid_t tid)
{
	int failure = -EAGAIN;

	injector->stack = STACK_WHOLE;
	if (thread_consider(tid, &injector->thread, &injector->obstacle))
		failure = tracer_run(attempt, injector,
				     injector->injection->patience_ns + ATTEMPT_LIMIT_NS);
	thread_forget(&injector->thread);
	if (failure == -ECHILD)
		return error_set(injector->error, ECHILD,
				 "ebprof's helper for process %d could not start or finish; check "
				 "ulimit -u",
				 injector->injection->pid);
	return failure;
}

static int try_thread(struct injector *injector, pid_t tid)
{
	int failure = try_thread_once(injector, tid);

	if (injector->stack == STACK_UNREAD_FILE) {
		safe_point_prepare(injector->program, &injector->registers);
		failure = try_thread_once(injector, tid);
	}
	injector->saw_unknown_code |= injector->stack == STACK_UNKNOWN_CODE;
	return failure;
}

static void explain_obstacle(const struct injector *injector)
{
	const char *obstacle = injector->obstacle, *remedy = strchrnul(obstacle, ';');
	/* The recording may end before the patience does. */
	uint64_t patience = injector->injection->patience_ns;
	uint64_t tried = MIN(clock_now() - (injector->deadline - patience), patience);

	error_set(injector->error, EAGAIN,
		  "no thread of process %d came to a safe point within %s (the last one %.*s)%s",
		  injector->injection->pid, format_duration(tried).text, (int)(remedy - obstacle),
		  obstacle, *remedy ? remedy : "; record it again when it is at work");
}

static int try_all_threads(struct injector *injector)
{
	pid_t pid = injector->injection->pid;
	pid_list tids = { 0 };
	size_t tried = 0;
	int failure = refusals_check(pid, injector->error) ?: read_program(injector);

	if (failure)
		return failure;
	threads_rank(pid, clock_now() < injector->choosy_until, &tids);
	failure = -EAGAIN;
	for (; tried < tids.count && failure == -EAGAIN && !(tried && is_over(injector)); tried++)
		failure = read_program(injector) ?: try_thread(injector, tids.items[tried]);
	/* The deadline cuts the last round short, before the threads that were the last hope. */
	if (tried == tids.count)
		injector->last_hope = injector->obstacle;
	else if (injector->last_hope)
		injector->obstacle = injector->last_hope;
	vec_free(&tids);
	if (failure == -EAGAIN && injector->program_is_current)
		explain_obstacle(injector);
	if (injector->saw_unknown_code)
		injector->program_is_current = injector->saw_unknown_code = false;
	return failure;
}

int inject_call(const struct injection *injection, struct injected *injected, struct error *error)
{
	struct injector injector = { injection,
				     injected,
				     error,
				     clock_now() + injection->patience_ns,
				     clock_now() + MIN(injection->patience_ns / 5, NS_PER_S),
				     .program = program_new(injection->pid),
				     .obstacle = "did not stop in time" };
	uint64_t pause = FIRST_PAUSE_NS;
	int failure = library_describe(injection, &injector.library, error);

	*injected = (struct injected){ 0 };
	while (!failure && (failure = try_all_threads(&injector)) == -EAGAIN &&
	       !is_over(&injector)) {
		nanosleep(&(struct timespec){ 0, (long)pause }, NULL);
		pause += pause < LONGEST_PAUSE_NS ? pause / 16 : 0;
		failure = 0;
	}
	program_free(injector.program);
	return failure == -EAGAIN ? -ETIMEDOUT : failure;
}
