/*
 * Before 3.12 a thread has one profile hook: a C function, and an object that sys.getprofile
 * returns. Ours takes the function's place and calls it, and the object is left alone.
 */
#include "agent/python/interpreter.h"
#include "agent/python/job.h"
#include "agent/python_calls/calls.h"
#include "agent/python_calls/detour.h"
#include "agent/python_calls/layout.h"

#define HOOK_OF(state) PY_FIELD(py_hook *, state, thread.profile_hook)
#define KINDS 8

/* One of ours for each of the program's, so a thread needs no state. The first is for none. */
static py_hook *theirs[KINDS];
static py_hook *const ours[KINDS];
/* The thread whose next event is the return from the builtin that gave it a hook. */
static struct py_thread *unannounced;
/* Thread states are numbered. This is the newest that was hooked, or 0 while nothing is. */
static uint64_t newest_id;
static unsigned visits;

/* KINDS if it is not in the list. */
static int index_in(py_hook *const list[KINDS], py_hook *hook)
{
	int kind = 0;

	while (kind < KINDS && list[kind] != hook)
		kind++;
	return kind;
}

static bool is_hooked(struct py_thread *state)
{
	return index_in(ours, HOOK_OF(state)) < KINDS;
}

/* As PyEval_SetProfile does, which would run audit hooks and drop the object. */
static void set_hook(struct py_thread *state, py_hook *hook)
{
	void *c_frame = PY_FIELD(void *, state, thread.c_frame);
	bool on = !PY_FIELD(int, state, thread.in_hook) &&
		  (hook || PY_FIELD(void *, state, thread.trace_hook));

	HOOK_OF(state) = hook;
	if (python_minor() == 10)
		*(int *)c_frame = on;
	else
		*(uint8_t *)c_frame = on ? UINT8_MAX : 0;
}

static void hook_thread(struct py_thread *state)
{
	if (is_hooked(state))
		return;

	int kind = index_in(theirs, HOOK_OF(state));

	for (int spare = 1; kind == KINDS && spare < KINDS; spare++)
		if (!theirs[spare])
			theirs[kind = spare] = HOOK_OF(state);
	if (kind < KINDS)
		set_hook(state, ours[kind]);
	else
		calls_say(AGENT_PARTIAL, "it has too many kinds of profile hook; the calls of a "
					 "thread are missing");
}

static void unhook_thread(struct py_thread *state)
{
	if (is_hooked(state))
		set_hook(state, theirs[index_in(ours, HOOK_OF(state))]);
}

static void hook_all_threads(void)
{
	uint64_t known = newest_id, newcomers = 0;
	unsigned visits_before = visits;

	py_for_each_thread(state) {
		if (!py_thread_is_ready(state))
			return;

		uint64_t id = py.PyThreadState_GetID(state);

		if (known && !is_hooked(state) && py_current_frame(state))
			calls_say(AGENT_PARTIAL,
				  id > known
					  ? "a thread that C code started was found late, and "
					    "its first calls are missing; Python 3.12 avoids this"
					  : "an extension displaced the hook for up to 100 ms; "
					    "calls are missing, and some may seem unfinished");
		hook_thread(state);
		newcomers += id > known;
		newest_id = id > newest_id ? id : newest_id;
	}
	visits = python_job_visits();
	/* Ids that were skipped. One visit is ours, but another feature's would skip one too. */
	if (known && newest_id - known > newcomers && visits - visits_before <= 1)
		calls_say(AGENT_LIMITED, "threads that C code started entered Python briefly, and "
					 "their calls are missing; Python 3.12 avoids this");
}

/* A forked child has lost thread states, which must not pass for ones that came and went. */
static bool install(bool afresh)
{
	if (afresh)
		newest_id = 0;
	hook_all_threads();
	return true;
}

static void unhook_all_threads(bool release)
{
	/* For what it has to say about the last moments. */
	if (release)
		hook_all_threads();
	newest_id = 0;
	unannounced = NULL;
	if (!release)
		return;
	py_for_each_thread(state)
		unhook_thread(state);
}

static void come_back(struct py_thread *state, bool had_hook)
{
	if (!newest_id)
		return;
	hook_thread(state);
	unannounced = had_hook || !is_hooked(state) ? NULL : state;
}

static void begin_code(struct py_object *frame)
{
	struct py_object *code = py.PyFrame_GetCode(frame);

	spans_begin(calls.spans, name_of_code(code), key_of_frame(frame), NO_FIELDS);
	py.Py_DecRef(code);
}

/* Python puts a new thread's state first in the list, and it cannot run before this returns. */
static void end_builtin(struct py_object *frame)
{
	spans_end(calls.spans, key_of_builtin(frame));
	if (!is_hooked(py.PyInterpreterState_ThreadHead(py.PyInterpreterState_Main())))
		hook_all_threads();
}

static int on_event(py_hook *next, struct py_object *object, struct py_object *frame, int event,
		    void *subject)
{
	const void *entered = event == PY_EVENT_CALL ? frame : NULL;

	if (unannounced) {
		if (unannounced == py.PyThreadState_Get() && event > PY_EVENT_C_CALL)
			next = NULL;
		unannounced = NULL;
	}

	bool on = calls_are_on(entered);

	/* The list of threads was changing as they were unhooked, or an extension has put it back.
	 */
	if (!on && !newest_id)
		unhook_thread(py.PyThreadState_Get());
	if (on && event == PY_EVENT_RETURN)
		spans_end(calls.spans, key_of_frame(frame));
	else if (on && event > PY_EVENT_C_CALL)
		end_builtin(frame);
	if (next) {
		int failure = next(object, frame, event, subject);

		/* A hook that fails is removed, and the call is not made. Any may drop the GIL. */
		if (newest_id)
			hook_thread(py.PyThreadState_Get());
		if (failure)
			return failure;
		on = calls_are_on(entered);
	}
	if (on && event == PY_EVENT_CALL)
		begin_code(frame);
	else if (on && event == PY_EVENT_C_CALL && py_is_builtin(subject) &&
		 calls_begin_builtin(subject, frame))
		detour_next_call(subject, come_back, HOOK_OF(py.PyThreadState_Get()) != ours[0]);
	return 0;
}

#define HOOK(kind)                                                                           \
	static int hook_##kind(struct py_object *object, struct py_object *frame, int event, \
			       void *subject)                                                \
	{                                                                                    \
		return on_event(theirs[kind], object, frame, event, subject);                \
	}

HOOK(0)
HOOK(1)
HOOK(2)
HOOK(3)
HOOK(4)
HOOK(5)
HOOK(6)
HOOK(7)

static py_hook *const ours[KINDS] = {
	hook_0, hook_1, hook_2, hook_3, hook_4, hook_5, hook_6, hook_7
};

const struct hooks profile_hooks = { install, unhook_all_threads };
