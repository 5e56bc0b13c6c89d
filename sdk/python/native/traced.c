/* A decorated function. Like functools.lru_cache's, it binds as a method and pickles by name. */
#include "native.h"

#include <stddef.h>

struct traced {
	PyObject_HEAD
	vectorcallfunc call;
	struct scope *scope;
	PyObject *function, *attributes, *weak_references;
};

static PyObject *call(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
	const struct traced *traced = (const struct traced *)self;
	struct ebprof_span span = { 0 };

	if (ebprof_enabled() && scope_begin_span(traced->scope, false, &span) != 0)
		return NULL;

	PyObject *result = PyObject_Vectorcall(traced->function, args, count, keys);

	ebprof_end(span);
	return result;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	PyObject *scope, *function;

	if (!PyArg_ParseTuple(args, "O!O", &scope_type, &scope, &function))
		return NULL;

	struct traced *traced = (struct traced *)type->tp_alloc(type, 0);

	if (!traced)
		return NULL;
	traced->call = call;
	traced->scope = (struct scope *)Py_NewRef(scope);
	traced->function = Py_NewRef(function);
	return (PyObject *)traced;
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
	const struct traced *traced = (const struct traced *)self;

	Py_VISIT(traced->scope);
	Py_VISIT(traced->function);
	Py_VISIT(traced->attributes);
	return 0;
}

static void destroy(PyObject *self)
{
	struct traced *traced = (struct traced *)self;

	PyObject_GC_UnTrack(self);
	PyObject_ClearWeakRefs(self);
	Py_DECREF(traced->scope);
	Py_DECREF(traced->function);
	Py_XDECREF(traced->attributes);
	PyObject_GC_Del(self);
}

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *type)
{
	return instance ? PyMethod_New(self, instance) : Py_NewRef(self);
}

/* Such as __code__ and __defaults__, which frameworks look at. */
static PyObject *get_attribute(PyObject *self, PyObject *name)
{
	PyObject *value = PyObject_GenericGetAttr(self, name);

	if (value || !PyErr_ExceptionMatches(PyExc_AttributeError))
		return value;
	PyErr_Clear();
	return PyObject_GetAttr(((struct traced *)self)->function, name);
}

static PyObject *represent(PyObject *self)
{
	const struct traced *traced = (const struct traced *)self;

	return PyUnicode_FromFormat("<%R in %R>", traced->function, traced->scope);
}

static PyObject *reduce(PyObject *self, PyObject *unused)
{
	const struct traced *traced = (const struct traced *)self;
	PyObject *helper = import_from("ebprof._decorating", "reduce");
	PyObject *result = helper ? PyObject_CallFunctionObjArgs(helper, self, traced->scope,
								 traced->function, NULL)
				  : NULL;

	Py_XDECREF(helper);
	return result;
}

static PyMethodDef methods[] = { { "__reduce__", reduce, METH_NOARGS }, { 0 } };
static PyGetSetDef properties[] = {
	{ "__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict },
	{ 0 },
};

PyTypeObject traced_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) },
	.tp_name = "ebprof.traced_function",
	.tp_basicsize = sizeof(struct traced),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
		    Py_TPFLAGS_METHOD_DESCRIPTOR,
	.tp_vectorcall_offset = offsetof(struct traced, call),
	.tp_dictoffset = offsetof(struct traced, attributes),
	.tp_weaklistoffset = offsetof(struct traced, weak_references),
	.tp_call = PyVectorcall_Call,
	.tp_new = create,
	.tp_traverse = traverse,
	.tp_dealloc = destroy,
	.tp_descr_get = bind,
	.tp_getattro = get_attribute,
	.tp_repr = represent,
	.tp_methods = methods,
	.tp_getset = properties,
};
