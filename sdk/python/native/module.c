/*
 * The functions of ebprof._native. Each checks its arguments whether or not ebprof is attached, so
 * that attaching can never bring an exception.
 */
#include "native.h"

#include <math.h>

struct signature {
	const char *function;
	Py_ssize_t count;
	const char *names[2];
	bool takes_keywords;
};

struct call {
	struct description description;
	PyObject *first[2];
	PyObject *rest[EBPROF_MAX_ARGS + 2];
};

PyObject *import_from(const char *module_name, const char *name)
{
	PyObject *module = PyImport_ImportModule(module_name);
	PyObject *value = module ? PyObject_GetAttrString(module, name) : NULL;

	Py_XDECREF(module);
	return value;
}

/* Finds the parameters that were given by name, and takes them out of the event's arguments. */
__attribute__((cold)) static bool parse_slowly(const struct signature *signature,
					       PyObject *const *args, Py_ssize_t count,
					       struct call *call)
{
	PyObject *keys = call->description.keys;
	Py_ssize_t key_count = keys ? PyTuple_GET_SIZE(keys) : 0, found = count;

	if (count > signature->count || key_count > (Py_ssize_t)Py_ARRAY_LENGTH(call->rest))
		return false;
	for (Py_ssize_t i = 0; i < count; i++)
		call->first[i] = args[i];
	for (Py_ssize_t k = 0; k < key_count; k++) {
		call->rest[k] = args[count + k];
		for (Py_ssize_t i = count; i < signature->count; i++) {
			if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keys, k),
							     signature->names[i]) != 0)
				continue;
			call->first[i] = args[count + k];
			call->rest[k] = NULL;
			found++;
		}
	}
	call->description.values = call->rest;
	return found == signature->count &&
	       (signature->takes_keywords || count + key_count == found);
}

static inline __attribute__((always_inline)) bool parse(const struct signature *signature,
							PyObject *const *args, Py_ssize_t count,
							PyObject *keys, struct call *call)
{
	call->description = (struct description){ .keys = keys, .values = args + count };
	call->first[0] = call->first[1] = Py_None;
	if (count == signature->count && (!keys || signature->takes_keywords)) {
		call->first[0] = args[0];
		call->first[1] = args[count - 1];
	} else if (!parse_slowly(signature, args, count, call)) {
		PyErr_Format(PyExc_TypeError, "the call must be %s(%s%s%s%s)", signature->function,
			     signature->names[0], signature->count > 1 ? ", " : "",
			     signature->names[1] ?: "",
			     signature->takes_keywords ? ", **args" : "");
		return false;
	}
	call->description.name = call->first[0];
	if (PyUnicode_Check(call->first[0]))
		return true;
	PyErr_Format(PyExc_TypeError, "the %s in %s(\"...\") must be a str, not %s",
		     signature->names[0], signature->function, Py_TYPE(call->first[0])->tp_name);
	return false;
}

static PyObject *refuse_number(const char *wanted, PyObject *value)
{
	return PyErr_Format(PyExc_TypeError,
			    "%s, not %s; ebprof never reads a tensor, since that would wait for "
			    "its device, so convert one yourself",
			    wanted, Py_TYPE(value)->tp_name);
}

static PyObject *scope(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys)
{
	static const struct signature signature = { "scope", 1, { "name" }, true };
	struct call call;

	return parse(&signature, args, count, keys, &call) ? scope_new(&call.description) : NULL;
}

static PyObject *step(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys)
{
	static const struct signature signature = { "step", 2, { "name", "n" }, true };
	struct call call;

	if (!parse(&signature, args, count, keys, &call))
		return NULL;
	if (!PyLong_Check(call.first[1]) && !is_numpy(call.first[1], "numpy.integer"))
		return refuse_number("a step's number must be an int", call.first[1]);
	call.description.number = call.first[1];
	return scope_new(&call.description);
}

static PyObject *instant(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys)
{
	static const struct signature signature = { "instant", 1, { "name" }, true };
	struct event event;
	struct call call;

	if (!parse(&signature, args, count, keys, &call))
		return NULL;
	if (ebprof_enabled()) {
		if (event_fill(&event, &call.description) != 0)
			return NULL;
		ebprof_instant("scope", event.name, event.args, event.arg_count);
		event_release(&event);
	}
	Py_RETURN_NONE;
}

static PyObject *counter(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys)
{
	static const struct signature signature = { "counter", 2, { "name", "value" } };
	struct event event;
	struct call call;

	if (!parse(&signature, args, count, keys, &call))
		return NULL;

	PyObject *value = call.first[1];

	if (!PyLong_Check(value) && !PyFloat_Check(value) && !is_numpy(value, "numpy.integer") &&
	    !is_numpy(value, "numpy.floating"))
		return refuse_number("a counter's value must be an int or a float", value);
	if (!ebprof_enabled())
		Py_RETURN_NONE;

	double number = PyLong_Check(value) ? PyLong_AsDouble(value) : PyFloat_AsDouble(value);

	if (PyErr_Occurred()) {
		if (forgive_exception() != 0)
			return NULL;
		number = NAN;
	}
	if (event_fill(&event, &call.description) != 0)
		return NULL;
	ebprof_counter(event.name, number);
	event_release(&event);
	Py_RETURN_NONE;
}

static PyObject *store_metadata(PyObject *module, PyObject *args)
{
	struct description key = { 0 }, value = { 0 };
	struct event key_text, value_text;

	if (!PyArg_ParseTuple(args, "UU:metadata", &key.name, &value.name))
		return NULL;
	/* With no arguments these cannot fail. */
	event_fill(&key_text, &key);
	event_fill(&value_text, &value);

	int stored = ebprof_metadata(key_text.name, value_text.name);

	event_release(&key_text);
	event_release(&value_text);
	return PyBool_FromLong(stored);
}

static PyObject *enabled(PyObject *module, PyObject *unused)
{
	return Py_NewRef(ebprof_enabled() ? Py_True : Py_False);
}

static PyMethodDef functions[] = {
	{ "scope", AS_METHOD(scope), METH_FASTCALL | METH_KEYWORDS,
	  "scope($module, /, name, **args)\n--\n\n"
	  "A span, for a `with` block or as a function's decorator." },
	{ "step", AS_METHOD(step), METH_FASTCALL | METH_KEYWORDS,
	  "step($module, /, name, n, **args)\n--\n\n"
	  "A scope that is iteration `n` of the job. Step times and the verdict come from these." },
	{ "instant", AS_METHOD(instant), METH_FASTCALL | METH_KEYWORDS,
	  "instant($module, /, name, **args)\n--\n\nMarks this moment." },
	{ "counter", AS_METHOD(counter), METH_FASTCALL | METH_KEYWORDS,
	  "counter($module, /, name, value)\n--\n\nA sample of one of the process's values." },
	{ "enabled", enabled, METH_NOARGS,
	  "enabled($module, /)\n--\n\n"
	  "Whether ebprof is attached: a guard for work that only describes an event." },
	{ "store_metadata", store_metadata, METH_VARARGS },
	{ 0 },
};

static PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "ebprof._native",
	.m_size = -1,
	.m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	if (event_init() != 0 || scope_init() != 0)
		return NULL;

	PyObject *module = PyModule_Create(&definition);

	if (module && (PyModule_AddType(module, &scope_type) != 0 ||
		       PyModule_AddType(module, &capture_type) != 0))
		Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
	if (module)
		PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
	return module;
}
