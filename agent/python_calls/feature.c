/* --python-calls: hooks the interpreter, and makes a span of each call. */
#include "agent/features.h"
#include "agent/python/interpreter.h"
#include "agent/python/job.h"
#include "agent/python_calls/calls.h"
#include "agent/python_calls/detour.h"
#include "agent/python_calls/layout.h"
#include "agent/python_calls/settings.h"
#include "agent/sending.h"
#include "timeline/vocabulary.h"

#define START_PATIENCE_TICKS 100
#define STOP_PATIENCE_TICKS 50
#define CHILD_PATIENCE_NS 1000000000
/* sitecustomize.py of the source sets this in `sys`, and waits until it is gone. */
#define WAITING_MARK "_ebprof_waiting"

struct calls calls;

/* Under the GIL. */
static struct {
	const struct hooks *hooks; /* NULL until this interpreter has been checked */
	bool installed, reconciling;
} python;

/* Between the agent's thread and the job. */
static _Atomic bool watched, refused, ever_on, was_awaited;
/* Until when a forked child may expect its own agent, or 0. */
static _Atomic uint64_t agent_due;
/* Counts down to saying that the first calls are missing, unless Python waited for us. */
static unsigned late_ticks;

static void uninstall(bool release)
{
	python.installed = false;
	calls.marker = 0;
	python.hooks->remove(release);
	detour_cancel(release);
	names_close(release);
}

/* A child that ends at once would take its calls with it. */
static void wait_for_own_agent(void)
{
	while (agent_now() < agent_due)
		sleep_one_tick();
}

bool calls_begin_builtin(struct py_object *callable, const void *frame)
{
	struct builtin_name found = name_of_builtin(callable);

	spans_begin(calls.spans, found.name, key_of_builtin(frame), NO_FIELDS);
	/* It is how the children of multiprocessing end. */
	if (found.kind == BUILTIN_EXIT) {
		wait_for_own_agent();
		agent_prepare_exit();
	}
	return found.kind == BUILTIN_MAY_SET_HOOK;
}

/* A program may start another interpreter afterwards. */
static void after_finalizing(void)
{
	uninstall(false);
	python.hooks = NULL;
	python.reconciling = false;
	watched = false;
	wait_for_own_agent();
}

static bool check_interpreter(void)
{
	if (!py_layout_choose()) {
		calls_say(AGENT_FAILED,
			  "its Python's objects are not laid out as those of CPython 3.%d; use a "
			  "plain build of a final release",
			  python_minor());
	} else if (py.Py_AtExit(after_finalizing)) {
		calls_say(AGENT_FAILED, "its Python has no room for another exit handler");
	} else {
		python.hooks = python_minor() < 12 ? &profile_hooks : &monitoring_hooks;
	}
	return python.hooks;
}

static bool install(const void *entered)
{
	if (!python.hooks && !check_interpreter())
		return false;
	python.installed = true;
	if (!names_open(calls.spans)) {
		calls_say(AGENT_FAILED, "it has no memory to spare");
		return false;
	}

	bool afresh = !spans_name_is_current(calls.spans, calls.marker);

	if (!python.hooks->install(afresh))
		return false;
	if (afresh) {
		calls.marker = spans_name(calls.spans, CAT_PYTHON, "", 0, NO_FIELDS);
		begin_open_calls(entered);
	}
	ever_on = true;
	return true;
}

/* An audit hook of the program's may run meanwhile, and let other threads come here. */
bool calls_reconcile(const void *entered)
{
	if (python.reconciling || !python_is_running())
		return false;
	python.reconciling = true;

	bool wanted = spans_are_on(calls.spans) && !refused, on = wanted && install(entered);

	if (wanted && !on)
		refused = true;
	if (!on && python.installed)
		uninstall(true);
	python.reconciling = false;
	return on;
}

/* Runs throughout, to put back what was displaced. */
static bool watch(void)
{
	bool on = calls_reconcile(NULL);

	if (py.PySys_GetObject(WAITING_MARK)) {
		was_awaited = true;
		py.PySys_SetObject(WAITING_MARK, NULL);
		py.PyErr_Clear();
	}
	return on || python.reconciling;
}

static struct python_job job = { watch };

static void mention_late_start(void)
{
	if (ever_on && !was_awaited)
		calls_say(AGENT_PARTIAL, "its first calls are missing: it was hooked only once the "
					 "agent was in, Python was running and the GIL was free");
}

static void tick(void)
{
	if (!watched)
		watched = python_job_post(&job);
	if (late_ticks && ever_on && !--late_ticks)
		mention_late_start();
	spans_tick(calls.spans);
}

static bool start(const void *settings, size_t size)
{
	const struct python_calls_settings *asked = settings;

	if (!python_find(SOURCE_ID_PYTHON_CALLS) || !py_look_up())
		return false;

	bool inherited = calls.spans && spans_are_on(calls.spans);
	struct spans *spans = spans_start(SOURCE_ID_PYTHON_CALLS);

	if (!spans)
		return false;
	calls.spans = spans;
	watched = refused = was_awaited = false;
	ever_on = inherited;
	late_ticks = 0;
	agent_due = 0;
	for (int waited = 0; waited < START_PATIENCE_TICKS && !ever_on && !refused; waited++) {
		tick();
		sleep_one_tick();
	}
	if (!inherited && (!ever_on || asked->window_is_open))
		late_ticks = START_PATIENCE_TICKS;
	if (refused)
		spans_flush(spans);
	return !refused;
}

static void flush(void)
{
	spans_flush(calls.spans);
	if (late_ticks)
		mention_late_start();
	if (!ever_on && !refused)
		calls_say(AGENT_PARTIAL,
			  python_is_running()
				  ? "no calls were recorded, as a thread held the GIL all the time"
				  : "no calls were recorded, as Python was not running in it");
}

static void stop(bool exiting)
{
	if (!exiting && python_job_post(&job))
		python_job_wait(&job, STOP_PATIENCE_TICKS);
}

/* The child has the hooks, and records until its own agent comes or they take themselves away. */
static void forked(void)
{
	python.reconciling = false;
	calls.marker = 0;
	agent_due = calls.spans && spans_are_on(calls.spans) ? agent_now() + CHILD_PATIENCE_NS : 0;
	spans_forked(calls.spans, true);
}

const struct feature python_calls_feature = {
	.source = SOURCE_ID_PYTHON_CALLS,
	.start = start,
	.tick = tick,
	.flush = flush,
	.stop = stop,
	.forked = forked,
};
