#include <pthread.h>

#include "agent/python/interpreter.h"
#include "agent/python_calls/layout.h"

#define PROBE_LINE 54321

static const struct py_layout layouts[] = {
	[10] = { { 112, 104, 40 }, { 44, 48, 24, 64, 56, 176, 0 }, 0, 0 },
	[11] = { { 128, 112, 72 }, { 44, 56, 0, 72, 64, 152, 160 }, 8, 0 },
	[12] = { { 128, 112, 68 }, { 44, 56, 0, 72, 64, 136, 144 }, 0, 24 },
	[13] = { { 128, 112, 68 }, { 60, 0, 72, 88, 80, 152, 160 }, 0, 24 },
	[14] = { { 128, 112, 68 }, { 60, 0, 72, 88, 80, 152, 160 }, 0, 24 },
};

struct py_layout py_layout;

static bool is_attribute(struct py_object *object, const char *name, const void *field)
{
	struct py_object *value = py.PyObject_GetAttrString(object, name);

	py.Py_DecRef(value);
	return value && value == field;
}

static bool code_fits(void)
{
	struct py_object *code = py.PyCode_NewEmpty("file", "name", PROBE_LINE);
	bool fits = code && PY_FIELD(int, code, code.first_line) == PROBE_LINE &&
		    is_attribute(code, "co_filename", PY_FIELD(void *, code, code.file)) &&
		    is_attribute(code, "co_name", PY_FIELD(void *, code, code.name));

	py.Py_DecRef(code);
	py.PyErr_Clear();
	return fits;
}

/* The other fields come before `pthread`, and would have moved it. */
static bool thread_fits(void)
{
	struct py_thread *state = py.PyThreadState_Get();

	return pthread_equal(PY_FIELD(pthread_t, state, thread.pthread), pthread_self()) &&
	       py_thread_is_ready(state) && !py_current_frame(state);
}

bool py_layout_choose(void)
{
	py_layout = layouts[python_minor()];
	return code_fits() && thread_fits();
}
