/* From 3.12, sys.monitoring tells several tools of each call, on every thread. We are one. */
#include "agent/python_calls/calls.h"
#include "agent/python_calls/detour.h"
#include "agent/python_calls/layout.h"

#define NO_TOOL (-1)
#define FASTCALL 0x80

static py_fastcall on_enter, on_leave, on_call, on_call_end;

static const struct listener {
	struct py_method_def def;
	const char *events[4];
} listeners[] = {
	{ { "ebprof_enter", on_enter, FASTCALL }, { "PY_START", "PY_RESUME", "PY_THROW" } },
	{ { "ebprof_leave", on_leave, FASTCALL }, { "PY_RETURN", "PY_YIELD", "PY_UNWIND" } },
	{ { "ebprof_call", on_call, FASTCALL }, { "CALL" } },
	{ { "ebprof_call_end", on_call_end, FASTCALL }, { "C_RETURN", "C_RAISE" } },
};

/* 0 to 2 are for debuggers, coverage and profilers, which take them without asking. */
static const int spare_tools[] = { 4, 3, 5 };

/* The objects last as long as the interpreter: a callback may be running as it is removed. */
static struct monitoring {
	struct py_object *module, *events, *use_tool_id, *name, *callbacks[ARRAY_SIZE(listeners)];
	int tool;
	long active; /* our events, as sys.monitoring reports them */
} monitoring = { .tool = NO_TOOL };

static py_hook *their_hook;

/* Returns the number, or -1. */
static long take_number(struct py_object *result)
{
	long number = result ? py.PyLong_AsLong(result) : -1;

	py.Py_DecRef(result);
	py.PyErr_Clear();
	return number;
}

static bool succeeded(struct py_object *result)
{
	py.Py_DecRef(result);
	py.PyErr_Clear();
	return result;
}

#define ASK(...) py.PyObject_CallMethod(monitoring.module, __VA_ARGS__)

static bool find_objects(void)
{
	struct monitoring found = { py.PySys_GetObject("monitoring"), .tool = NO_TOOL };
	bool whole = found.module &&
		     (found.events = py.PyObject_GetAttrString(found.module, "events")) &&
		     (found.use_tool_id = py.PyObject_GetAttrString(found.module, "use_tool_id")) &&
		     (found.name = py.PyUnicode_FromString("ebprof"));

	for (size_t i = 0; whole && i < ARRAY_SIZE(listeners); i++)
		whole = (found.callbacks[i] =
				 py.PyCMethod_New(&listeners[i].def, NULL, NULL, NULL));
	py.PyErr_Clear();
	if (whole) {
		py.Py_IncRef(found.module);
		monitoring = found;
	}
	return whole;
}

/* Returns the events that they are for, or 0 if one was refused, as an audit hook can. */
static long set_callbacks(int tool, bool on)
{
	long all = 0;
	bool whole = true;

	for (size_t i = 0; i < ARRAY_SIZE(listeners); i++) {
		for (const char *const *name = listeners[i].events; *name; name++) {
			long event =
				take_number(py.PyObject_GetAttrString(monitoring.events, *name));

			whole &= succeeded(ASK("register_callback", "ilO", tool, event,
					       on ? monitoring.callbacks[i] : py.none));
			all |= event;
		}
	}
	return whole ? all : 0;
}

static bool tool_is_ours(void)
{
	struct py_object *name =
		monitoring.tool == NO_TOOL ? NULL : ASK("get_tool", "i", monitoring.tool);

	return succeeded(name) && name == monitoring.name;
}

static void free_tool(int tool)
{
	succeeded(ASK("set_events", "ii", tool, 0));
	set_callbacks(tool, false);
	succeeded(ASK("free_tool_id", "i", tool));
}

static void give_up_tool(void)
{
	if (tool_is_ours())
		free_tool(monitoring.tool);
	monitoring.tool = NO_TOOL;
}

static bool take_tool(int except)
{
	for (size_t i = 0; i < ARRAY_SIZE(spare_tools); i++) {
		int tool = spare_tools[i];

		if (tool == except || !succeeded(ASK("use_tool_id", "iO", tool, monitoring.name)))
			continue;

		long events = set_callbacks(tool, true);

		if (!events || !succeeded(ASK("set_events", "il", tool, events))) {
			free_tool(tool);
			calls_say(AGENT_FAILED, "it refuses sys.monitoring, as an audit hook can");
			return false;
		}
		monitoring.tool = tool;
		monitoring.active = take_number(ASK("get_events", "i", tool));
		return true;
	}
	calls_say(AGENT_FAILED, "it uses the tool ids 3 to 5 of sys.monitoring; leave one free");
	return false;
}

static bool install(bool afresh)
{
	if (!monitoring.module && !find_objects()) {
		calls_say(AGENT_FAILED, "it has removed or replaced sys.monitoring");
		return false;
	}
	if (monitoring.tool == NO_TOOL)
		return take_tool(NO_TOOL);
	if (tool_is_ours() &&
	    take_number(ASK("get_events", "i", monitoring.tool)) == monitoring.active)
		return true;
	calls_say(AGENT_PARTIAL,
		  "it switched off our tool in sys.monitoring for up to 100 ms; calls "
		  "are missing, and some may seem unfinished");
	give_up_tool();
	return take_tool(NO_TOOL);
}

static void remove_tool(bool release)
{
	if (release)
		give_up_tool();
	else
		monitoring = (struct monitoring){ .tool = NO_TOOL };
}

static struct py_object *none(void)
{
	py.Py_IncRef(py.none);
	return py.none;
}

/* The program can get hold of the callbacks, so they check what they are given. */
static struct py_object *on_enter(struct py_object *self, struct py_object *const *args,
				  ssize_t count)
{
	void *frame = py_current_frame(py.PyThreadState_Get());

	if (count && args[0]->type == py.PyCode_Type && calls_are_on(frame))
		spans_begin(calls.spans, name_of_code(args[0]), key_of_frame(frame), NO_FIELDS);
	return none();
}

static struct py_object *on_leave(struct py_object *self, struct py_object *const *args,
				  ssize_t count)
{
	if (calls_are_on(NULL))
		spans_end(calls.spans, key_of_frame(py_current_frame(py.PyThreadState_Get())));
	return none();
}

/* The arguments are the code, the place in it, the callable, and its first argument. */
static bool is_about_builtin(struct py_object *const *args, ssize_t count)
{
	return count == 4 && (py_is_builtin(args[2]) || args[2]->type == py.PyMethodDescr_Type);
}

static int skip_return(struct py_object *object, struct py_object *frame, int event, void *subject)
{
	PY_FIELD(py_hook *, py.PyThreadState_Get(), thread.profile_hook) = their_hook;
	return event > PY_EVENT_C_CALL ? 0 : their_hook(object, frame, event, subject);
}

static void shield_new_hook(struct py_thread *state, bool had_hook)
{
	py_hook **hook = &PY_FIELD(py_hook *, state, thread.profile_hook);

	if (!had_hook && *hook && *hook != skip_return) {
		their_hook = *hook;
		*hook = skip_return;
	}
}

/* The program is about to ask for a tool id, and would get an error if it were ours. */
static void make_way(struct py_object *wanted)
{
	int tool = monitoring.tool;

	py.Py_IncRef(wanted);
	if (take_number(wanted) != tool || tool == NO_TOOL)
		return;
	give_up_tool();
	take_tool(tool);
}

static struct py_object *on_call(struct py_object *self, struct py_object *const *args,
				 ssize_t count)
{
	if (!is_about_builtin(args, count) || !calls_are_on(NULL))
		return none();

	struct py_thread *state = py.PyThreadState_Get();
	bool may_set_hook = calls_begin_builtin(args[2], py_current_frame(state));

	if (args[2] == monitoring.use_tool_id)
		make_way(args[3]);
	else if (may_set_hook && py_is_builtin(args[2]))
		detour_next_call((struct py_builtin *)args[2], shield_new_hook,
				 PY_FIELD(void *, state, thread.profile_hook));
	return none();
}

static struct py_object *on_call_end(struct py_object *self, struct py_object *const *args,
				     ssize_t count)
{
	if (is_about_builtin(args, count) && calls_are_on(NULL))
		spans_end(calls.spans, key_of_builtin(py_current_frame(py.PyThreadState_Get())));
	return none();
}

const struct hooks monitoring_hooks = { install, remove_tool };
