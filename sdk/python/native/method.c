/*
 * Before Python 3.14, `with` binds __enter__ and __exit__ each time. Ordinary methods would be two
 * objects for the garbage collector, which costs about a tenth of an unrecorded block.
 */
#include "native.h"

#include <stddef.h>

struct method {
	PyObject_HEAD
	vectorcallfunc call;
	scope_method *run;
	Py_ssize_t arg_count;
	struct scope *scope; /* NULL in the class */
};

static PyTypeObject unbound_type, bound_type;
static struct spares spares;

static PyObject *call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keys)
{
	const struct method *method = (const struct method *)self;
	Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
	struct scope *scope = method->scope;

	if (!scope && count && Py_IS_TYPE(args[0], &scope_type)) {
		scope = (struct scope *)args[0];
		count--;
	}
	if (!scope || count != method->arg_count || (keys && PyTuple_GET_SIZE(keys)))
		return PyErr_Format(PyExc_TypeError, "this takes a scope and %zd more arguments",
				    method->arg_count);
	return method->run(scope);
}

static PyObject *new_method(scope_method *run, Py_ssize_t arg_count, PyObject *scope)
{
	PyTypeObject *type = scope ? &bound_type : &unbound_type;
	struct method *method = spares_take(&spares, type) ?: PyObject_New(struct method, type);

	if (!method)
		return NULL;
	method->call = call;
	method->run = run;
	method->arg_count = arg_count;
	method->scope = (struct scope *)Py_XNewRef(scope);
	return (PyObject *)method;
}

static PyObject *bind(PyObject *self, PyObject *scope, PyObject *type)
{
	const struct method *method = (const struct method *)self;

	if (!scope)
		return Py_NewRef(self);
	if (!Py_IS_TYPE(scope, &scope_type) || ((struct scope *)scope)->is_tracked)
		return PyMethod_New(self, scope);
	return new_method(method->run, method->arg_count, scope);
}

static void destroy(PyObject *self)
{
	Py_XDECREF(((struct method *)self)->scope);
	if (!spares_keep(&spares, self))
		PyObject_Free(self);
}

#define METHOD_TYPE(name, flags)                                                             \
	.ob_base = { PyObject_HEAD_INIT(NULL) }, .tp_name = (name),                          \
	.tp_basicsize = sizeof(struct method),                                               \
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | (flags),               \
	.tp_vectorcall_offset = offsetof(struct method, call), .tp_call = PyVectorcall_Call, \
	.tp_dealloc = destroy

static PyTypeObject unbound_type = {
	METHOD_TYPE("ebprof.method", Py_TPFLAGS_METHOD_DESCRIPTOR),
	.tp_descr_get = bind,
};
static PyTypeObject bound_type = { METHOD_TYPE("ebprof.bound_method", 0) };

int method_add(const char *name, scope_method *run, Py_ssize_t arg_count)
{
	if (PyType_Ready(&unbound_type) != 0 || PyType_Ready(&bound_type) != 0)
		return -1;

	PyObject *method = new_method(run, arg_count, NULL);
	int failure = method ? PyDict_SetItemString(scope_type.tp_dict, name, method) : -1;

	Py_XDECREF(method);
	PyType_Modified(&scope_type);
	return failure;
}
