#include "inject/inject.h"

#include <errno.h>
#include <time.h>

#include "base/clock.h"
#include "base/units.h"
#include "inject/hold.h"
#include "inject/loading.h"
#include "inject/refusals.h"

#define FIRST_PAUSE_NS (200 * NS_PER_US)
#define LONGEST_PAUSE_NS (10 * NS_PER_MS)
/* More than all of an attempt's own limits. */
#define ATTEMPT_LIMIT_NS (10 * NS_PER_S)

struct injector {
	const struct injection *injection;
	struct injected *injected;
	struct error *error;
	uint64_t deadline;
	struct library library;
	struct program *program;
	bool program_is_current;
	struct placement placement;
	struct candidate thread;
	const char *obstacle; /* why the last thread would not do */
};

int inject_check(const struct injection *injection, struct error *error)
{
	struct program *program = program_new(injection->pid);
	int failure = refusals_check(injection->pid, error) ?: program_read(program, error);

	program_free(program);
	return failure == -EAGAIN ? 0 : failure;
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
			"may not be traced: a debugger has it, or the host forbids ptrace";
		failure = -EAGAIN;
	}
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
	char byte;

	if (injector->program_is_current && program_peek(program, program->debug_state, &byte, 1))
		return 0;

	int failure = program_read(program, injector->error)
			      ?: placement_find(program, &injector->placement, injector->error);

	injector->program_is_current = !failure;
	return failure;
}

static int try_thread(struct injector *injector, pid_t tid)
{
	int failure = -EAGAIN;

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

static int try_all_threads(struct injector *injector)
{
	pid_t pid = injector->injection->pid;
	pid_list tids = { 0 };
	int failure = refusals_check(pid, injector->error) ?: read_program(injector);

	if (failure)
		return failure;
	threads_rank(pid, &tids);
	failure = -EAGAIN;
	for (size_t i = 0; i < tids.count && failure == -EAGAIN && !(i && is_over(injector)); i++)
		failure = read_program(injector) ?: try_thread(injector, tids.items[i]);
	vec_free(&tids);
	if (failure == -EAGAIN && injector->program_is_current)
		error_set(
			injector->error, EAGAIN,
			"no thread of process %d came to a safe point within %s (the last one %s); "
			"record it again when it is at work",
			pid, format_duration(injector->injection->patience_ns).text,
			injector->obstacle);
	return failure;
}

int inject_call(const struct injection *injection, struct injected *injected, struct error *error)
{
	struct injector injector = { injection,
				     injected,
				     error,
				     clock_now() + injection->patience_ns,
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
