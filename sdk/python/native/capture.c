/* <ebprof/capture.h> for _capture.py, which sees that only one thread uses a Capture at a time. */
#include "native.h"

#include <ebprof/capture.h>

struct capture {
	PyObject_HEAD
	struct ebprof_capture state;
};

/* Runs Python's signal handlers, so that Ctrl-C ends a wait. */
static int has_raised(void)
{
	PyGILState_STATE gil = PyGILState_Ensure();
	int failure = PyErr_CheckSignals();

	PyGILState_Release(gil);
	return failure;
}

static PyObject *outcome(const struct ebprof_capture *state)
{
	if (PyErr_Occurred())
		return NULL;
	return Py_BuildValue("yyy", state->folder, state->error, state->warnings);
}

static PyObject *start(PyObject *self, PyObject *args)
{
	struct ebprof_capture *state = &((struct capture *)self)->state;
	struct ebprof_capture_options options;
	const char *logdir, **words;
	PyObject *arguments;

	if (!PyArg_ParseTuple(args, "yyyO!", &logdir, &options.program, &options.server,
			      &PyTuple_Type, &arguments))
		return NULL;
	options.arguments = words = PyMem_Calloc(PyTuple_GET_SIZE(arguments) + 1, sizeof(*words));
	if (!words)
		return PyErr_NoMemory();
	for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arguments); i++)
		if (!PyArg_Parse(PyTuple_GET_ITEM(arguments, i), "y", &words[i]))
			break;
	if (!PyErr_Occurred()) {
		PyThreadState *thread = PyEval_SaveThread();

		ebprof_driver_start(state, logdir, &options, has_raised);
		PyEval_RestoreThread(thread);
	}
	PyMem_Free(words);
	return outcome(state);
}

static PyObject *stop(PyObject *self, PyObject *unused)
{
	struct ebprof_capture *state = &((struct capture *)self)->state;
	PyThreadState *thread = PyEval_SaveThread();

	state->warnings[0] = '\0';
	ebprof_driver_stop(state, has_raised);
	PyEval_RestoreThread(thread);
	return outcome(state);
}

static void destroy(PyObject *self)
{
	ebprof_driver_close(&((struct capture *)self)->state);
	PyObject_Free(self);
}

static PyMethodDef methods[] = {
	{ "start", start, METH_VARARGS },
	{ "stop", stop, METH_NOARGS },
	{ 0 },
};

PyTypeObject capture_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) },
	.tp_name = "ebprof._native.Capture",
	.tp_basicsize = sizeof(struct capture),
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_new = PyType_GenericNew,
	.tp_dealloc = destroy,
	.tp_methods = methods,
};
