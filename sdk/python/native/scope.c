/*
 * What scope() and step() return. One may be in many blocks at once, in any thread or task, and
 * ebprof may attach or leave between a block's start and its end.
 */
#include "native.h"

#include <frameobject.h>
#include <stddef.h>

#define CAN_SUSPEND (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)

/* A block that began while ebprof was recording. */
struct entry {
	struct entry *next;
	struct ebprof_span span;
	const void *frame, *thread; /* only compared */
	bool is_async;
};

static PyObject *may_interleave, *helper_names;
static struct spares spares[EBPROF_MAX_ARGS]; /* by their count of values */

static int begin_span(struct scope *scope, bool is_async, struct ebprof_span *span)
{
	struct description description = { scope->name, scope->number, scope->keys, scope->values };
	const char *category = scope->number ? "step" : "scope";
	struct event event;

	if (event_fill(&event, &description) != 0)
		return -1;
	*span = is_async ? ebprof_begin_async(category, event.name, event.args, event.arg_count)
			 : ebprof_begin(category, event.name, event.args, event.arg_count);
	event_release(&event);
	return 0;
}

/* Whether other code may run on this thread before the block ends. -1 on failure. */
static int is_async(PyFrameObject *frame)
{
	if (!frame)
		return 0;

	PyCodeObject *code = PyFrame_GetCode(frame);
	bool is_plain =
		!(code->co_flags & CAN_SUSPEND) && PySet_Contains(helper_names, code->co_name) == 0;

	Py_DECREF(code);
	if (is_plain)
		return 0;

	PyObject *answer = PyObject_CallOneArg(may_interleave, (PyObject *)frame);
	int result = answer ? answer == Py_True : forgive_exception() ?: 1;

	Py_XDECREF(answer);
	return result;
}

/* Leaves `*result` NULL if there is no memory. */
__attribute__((noinline)) static int begin_entry(struct scope *scope, struct entry **result)
{
	PyFrameObject *frame = PyEval_GetFrame();
	struct entry entry = { .frame = frame, .thread = PyThreadState_Get() };
	int answer = is_async(frame);

	entry.is_async = answer > 0;
	if (answer < 0 || begin_span(scope, entry.is_async, &entry.span) != 0)
		return -1;
	*result = PyMem_Malloc(sizeof(entry));
	if (*result)
		**result = entry;
	else
		ebprof_end(entry.span);
	return 0;
}

static PyObject *enter(struct scope *scope)
{
	struct entry *entry = NULL;

	if (ebprof_enabled() && begin_entry(scope, &entry) != 0)
		return NULL;
	Py_BEGIN_CRITICAL_SECTION(scope);
	if (entry) {
		entry->next = scope->entries;
		scope->entries = entry;
	} else {
		scope->unrecorded++;
	}
	Py_END_CRITICAL_SECTION();
	Py_RETURN_NONE;
}

/*
 * A `with` ends in the frame in which it began. A helper such as ExitStack does not, and gets the
 * thread's latest block. NULL if the block that ends has no entry.
 */
static struct entry **find_entry(struct scope *scope, const void *frame)
{
	const void *thread = PyThreadState_Get();
	struct entry **latest = NULL;

	for (struct entry **link = &scope->entries; *link; link = &(*link)->next) {
		if ((*link)->frame == frame && ((*link)->thread == thread || (*link)->is_async))
			return link;
		if (!latest && (*link)->thread == thread)
			latest = link;
	}
	if (scope->unrecorded)
		return NULL;
	return latest ?: &scope->entries;
}

static PyObject *leave(struct scope *scope)
{
	struct entry *entry = NULL;
	/* Before the list is walked, since making a frame object can run a finalizer. */
	const void *frame =
		__atomic_load_n(&scope->entries, __ATOMIC_RELAXED) ? PyEval_GetFrame() : NULL;

	Py_BEGIN_CRITICAL_SECTION(scope);

	struct entry **link = scope->entries ? find_entry(scope, frame) : NULL;

	if (link) {
		entry = *link;
		*link = entry->next;
	} else if (scope->unrecorded) {
		scope->unrecorded--;
	}
	Py_END_CRITICAL_SECTION();
	if (entry) {
		ebprof_end(entry->span);
		PyMem_Free(entry);
	}
	Py_RETURN_NONE;
}

static PyObject *call(PyObject *self, PyObject *const *args, size_t count, PyObject *keys)
{
	if (PyVectorcall_NARGS(count) != 1 || (keys && PyTuple_GET_SIZE(keys)))
		return PyErr_Format(PyExc_TypeError, "a scope decorates one function");

	/* Not as this module is imported, since that one imports it. */
	PyObject *decorate = import_from("ebprof._decorating", "decorate");
	PyObject *wrapper =
		decorate ? PyObject_CallFunctionObjArgs(decorate, self, args[0], NULL) : NULL;

	Py_XDECREF(decorate);
	return wrapper;
}

PyObject *scope_new(const struct description *description)
{
	Py_ssize_t count = description->keys ? PyTuple_GET_SIZE(description->keys) : 0;
	struct scope *scope =
		count < EBPROF_MAX_ARGS ? spares_take(&spares[count], &scope_type) : NULL;

	if (!scope && !(scope = PyObject_GC_NewVar(struct scope, &scope_type, count)))
		return NULL;
	scope->decorate = call;
	scope->name = Py_NewRef(description->name);
	scope->number = Py_XNewRef(description->number);
	scope->keys = Py_XNewRef(description->keys);
	scope->is_tracked = false;
	scope->unrecorded = 0;
	scope->entries = NULL;
	for (Py_ssize_t i = 0; i < count; i++) {
		PyObject *value = scope->values[i] = Py_XNewRef(description->values[i]);

		scope->is_tracked |= value && PyType_IS_GC(Py_TYPE(value));
	}
	/* With only numbers and text it cannot be part of a cycle. */
	if (scope->is_tracked)
		PyObject_GC_Track(scope);
	return (PyObject *)scope;
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
	for (Py_ssize_t i = 0; i < Py_SIZE(self); i++)
		Py_VISIT(((struct scope *)self)->values[i]);
	return 0;
}

static void destroy(PyObject *self)
{
	struct scope *scope = (struct scope *)self;

	if (scope->is_tracked)
		PyObject_GC_UnTrack(self);
	for (struct entry *entry; (entry = scope->entries); PyMem_Free(entry))
		scope->entries = entry->next;
	for (Py_ssize_t i = 0; i < Py_SIZE(self); i++)
		Py_XDECREF(scope->values[i]);
	Py_DECREF(scope->name);
	Py_XDECREF(scope->number);
	Py_XDECREF(scope->keys);
	if (Py_SIZE(self) >= EBPROF_MAX_ARGS || !spares_keep(&spares[Py_SIZE(self)], self))
		PyObject_GC_Del(self);
}

static PyObject *arguments_of(const struct scope *scope)
{
	PyObject *args = PyDict_New();

	for (Py_ssize_t i = 0; args && i < Py_SIZE(scope); i++)
		if (scope->values[i] &&
		    PyDict_SetItem(args, PyTuple_GET_ITEM(scope->keys, i), scope->values[i]) != 0)
			Py_CLEAR(args);
	return args;
}

/* An object that keeps a scope can still be copied, and sent to a worker. */
static PyObject *reduce(PyObject *self, PyObject *unused)
{
	const struct scope *scope = (const struct scope *)self;
	PyObject *remake = import_from("ebprof", "_remake_scope");

	if (!remake)
		return NULL;
	return Py_BuildValue("N(OON)", remake, scope->name, scope->number ?: Py_None,
			     arguments_of(scope));
}

static PyObject *copy(PyObject *self, PyObject *unused)
{
	const struct scope *scope = (const struct scope *)self;

	return scope_new(
		&(struct description){ scope->name, scope->number, scope->keys, scope->values });
}

static PyObject *represent(PyObject *self)
{
	const struct scope *scope = (const struct scope *)self;

	return PyUnicode_FromFormat("<ebprof.%s %R>", scope->number ? "step" : "scope",
				    scope->name);
}

static PyMethodDef methods[] = {
	{ "__copy__", copy, METH_NOARGS },
	{ "__reduce__", reduce, METH_NOARGS },
	{ 0 },
};

PyTypeObject scope_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) },
	.tp_name = "ebprof.Scope",
	.tp_doc = "What scope() and step() return: a context manager and a decorator.",
	.tp_basicsize = sizeof(struct scope),
	.tp_itemsize = sizeof(PyObject *),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
	.tp_vectorcall_offset = offsetof(struct scope, decorate),
	.tp_call = PyVectorcall_Call,
	.tp_traverse = traverse,
	.tp_dealloc = destroy,
	.tp_repr = represent,
	.tp_methods = methods,
};

int scope_init(void)
{
	may_interleave = import_from("ebprof._blocks", "may_interleave");
	helper_names = may_interleave ? import_from("ebprof._blocks", "HELPER_NAMES") : NULL;
	if (!helper_names || PyType_Ready(&scope_type) != 0)
		return -1;
	return method_add("__enter__", enter, 0) ?: method_add("__exit__", leave, 3);
}
