/* What the files of ebprof._native share. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ebprof/trace.h>
#include <stdbool.h>

#ifndef Py_BEGIN_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* A call's name and arguments, as borrowed Python objects. */
struct description {
	PyObject *name;
	PyObject *number;        /* a step's, or NULL */
	PyObject *keys;          /* a tuple, or NULL */
	PyObject *const *values; /* one for each key; NULL for a key that is no argument */
};

/* The same for <ebprof/trace.h>, with the objects that own its text. */
struct event {
	const char *name;
	struct ebprof_arg args[EBPROF_MAX_ARGS];
	unsigned arg_count, held_count;
	PyObject *held[3 * EBPROF_MAX_ARGS + 1];
};

/* Objects of one size that have died, kept so that the next need not be allocated. */
struct spares {
	unsigned count;
	void *objects[8];
};

/* False if the object is to be freed. It is the GIL that guards them. */
static inline bool spares_keep(struct spares *spares, void *object)
{
#ifndef Py_GIL_DISABLED
	if (spares->count < Py_ARRAY_LENGTH(spares->objects)) {
		spares->objects[spares->count++] = object;
		return true;
	}
#endif
	return false;
}

static inline void *spares_take(struct spares *spares, PyTypeObject *type)
{
	return spares->count ? PyObject_Init(spares->objects[--spares->count], type) : NULL;
}

/* module.c */
PyObject *import_from(const char *module_name, const char *name);

/* event.c. Only a signal handler's exception, or one such as SystemExit, makes these fail. */
int event_init(void);
int event_fill(struct event *event, const struct description *description);
void event_release(struct event *event);
int forgive_exception(void);
bool is_numpy(PyObject *value, const char *type_name);

/* scope.c */
struct scope {
	PyObject_VAR_HEAD
	vectorcallfunc decorate;
	PyObject *name, *number, *keys;
	bool is_tracked;
	Py_ssize_t unrecorded; /* blocks that it is in, and that have no entry */
	struct entry *entries; /* for the others, the latest first */
	PyObject *values[];
};

extern PyTypeObject scope_type;
int scope_init(void);
PyObject *scope_new(const struct description *description);

/* method.c: __enter__ and __exit__, without the cost of binding an ordinary method. */
typedef PyObject *scope_method(struct scope *scope);
int method_add(const char *name, scope_method *run, Py_ssize_t arg_count);

/* capture.c */
extern PyTypeObject capture_type;
