/* Turns Python values into arguments. It is reached only while ebprof records. */
#include "native.h"

/* Past the longest that an event keeps, so that the header still marks the cut. */
#define ENOUGH_TEXT 1001

static PyObject *describe, *is_from_signal_handler, *nul, *spelt_nul;

int event_init(void)
{
	describe = import_from("ebprof._values", "describe");
	is_from_signal_handler =
		describe ? import_from("ebprof._values", "is_from_signal_handler") : NULL;
	nul = is_from_signal_handler ? PyUnicode_FromOrdinal(0) : NULL;
	spelt_nul = nul ? PyUnicode_FromString("\\x00") : NULL;
	return spelt_nul ? 0 : -1;
}

/* A program must not fail only because it is being recorded. */
int forgive_exception(void)
{
	PyObject *type, *error, *traceback;

	if (!PyErr_ExceptionMatches(PyExc_Exception))
		return -1;
	PyErr_Fetch(&type, &error, &traceback);
	PyErr_NormalizeException(&type, &error, &traceback);
	PyException_SetTraceback(error, traceback ?: Py_None);

	PyObject *answer = PyObject_CallOneArg(is_from_signal_handler, error);
	bool is_programs = answer == Py_True;

	Py_XDECREF(answer);
	if (!answer && !PyErr_ExceptionMatches(PyExc_Exception)) {
		Py_DECREF(type);
		Py_DECREF(error);
		Py_XDECREF(traceback);
		return -1;
	}
	PyErr_Restore(type, error, traceback);
	if (is_programs)
		return -1;
	PyErr_Clear();
	return 0;
}

bool is_numpy(PyObject *value, const char *type_name)
{
	for (const PyTypeObject *type = Py_TYPE(value); type; type = type->tp_base)
		if (strcmp(type->tp_name, type_name) == 0)
			return true;
	return false;
}

static PyObject *encode(PyObject *text)
{
	PyObject *start = PyUnicode_Substring(text, 0, ENOUGH_TEXT);
	PyObject *clean = start ? PyUnicode_Replace(start, nul, spelt_nul, -1) : NULL;
	PyObject *bytes =
		clean ? PyUnicode_AsEncodedString(clean, "utf-8", "backslashreplace") : NULL;

	Py_XDECREF(start);
	Py_XDECREF(clean);
	return bytes;
}

static const char *take_text(struct event *event, PyObject *text)
{
	size_t length = (size_t)PyUnicode_GET_LENGTH(text);

	if (PyUnicode_IS_COMPACT_ASCII(text) &&
	    !memchr(PyUnicode_DATA(text), 0, Py_MIN(length, ENOUGH_TEXT)))
		return PyUnicode_DATA(text);

	PyObject *bytes = encode(text);

	if (!bytes) {
		PyErr_Clear();
		return "<no memory>";
	}
	event->held[event->held_count++] = bytes;
	return PyBytes_AS_STRING(bytes);
}

static bool take_integer(const char *key, PyObject *value, struct ebprof_arg *arg)
{
	int overflow;

	*arg = ebprof_int(key, PyLong_AsLongLongAndOverflow(value, &overflow));
	if (overflow <= 0)
		return !overflow;
	*arg = ebprof_uint(key, PyLong_AsUnsignedLongLong(value));
	if (!PyErr_Occurred())
		return true;
	PyErr_Clear();
	return false;
}

/* False if it is not of a kind that an event has. No code of a subclass is run. */
static bool take_plain(struct event *event, const char *key, PyObject *value,
		       struct ebprof_arg *arg)
{
	if (PyBool_Check(value))
		*arg = ebprof_bool(key, value == Py_True);
	else if (PyLong_Check(value))
		return take_integer(key, value, arg);
	else if (PyUnicode_Check(value))
		*arg = ebprof_text(key, take_text(event, value));
	else if (PyFloat_Check(value))
		*arg = ebprof_double(key, PyFloat_AS_DOUBLE(value));
	else
		return false;
	return true;
}

static int take_arg(struct event *event, const char *key, PyObject *value)
{
	struct ebprof_arg *arg = &event->args[event->arg_count++];

	if (take_plain(event, key, value, arg))
		return 0;

	PyObject *plain = PyObject_CallOneArg(describe, value);

	if (plain)
		event->held[event->held_count++] = plain;
	else if (forgive_exception() != 0)
		return -1;
	if (!plain || !take_plain(event, key, plain, arg))
		*arg = ebprof_text(key, "<unknown>");
	return 0;
}

int event_fill(struct event *event, const struct description *description)
{
	Py_ssize_t count = description->keys ? PyTuple_GET_SIZE(description->keys) : 0;
	int failure = 0;

	event->arg_count = event->held_count = 0;
	event->name = take_text(event, description->name);
	if (description->number)
		failure = take_arg(event, "step_num", description->number);
	for (Py_ssize_t i = 0; i < count && event->arg_count < EBPROF_MAX_ARGS && !failure; i++)
		if (description->values[i])
			failure = take_arg(event,
					   take_text(event, PyTuple_GET_ITEM(description->keys, i)),
					   description->values[i]);
	if (failure)
		event_release(event);
	return failure;
}

void event_release(struct event *event)
{
	while (event->held_count)
		Py_DECREF(event->held[--event->held_count]);
}
