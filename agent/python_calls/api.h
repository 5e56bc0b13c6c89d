/* What recording calls uses of CPython. All in this folder needs the GIL, unless it says not. */
#pragma once

#include <sys/types.h>

#include "agent/feature.h"

/* The layouts that are the same in every release. */

struct py_object {
	ssize_t references;
	struct py_type *type;
};

struct py_type {
	struct py_object head;
	ssize_t size;
	const char *name;
};

typedef struct py_object *py_vectorcall(struct py_object *callable, struct py_object *const *args,
					size_t count, struct py_object *keywords);
typedef struct py_object *py_fastcall(struct py_object *self, struct py_object *const *args,
				      ssize_t count);

struct py_method_def {
	const char *name;
	py_fastcall *function;
	int flags;
	const char *doc;
};

struct py_builtin {
	struct py_object head;
	const struct py_method_def *def;
	struct py_object *self, *module, *weak_references;
	py_vectorcall *vectorcall;
};

struct py_method_descriptor {
	struct py_object head;
	struct py_type *owner;
	struct py_object *name, *qualified_name;
	const struct py_method_def *def;
};

enum py_event {
	PY_EVENT_CALL = 0,
	PY_EVENT_RETURN = 3,
	PY_EVENT_C_CALL = 4,
	PY_EVENT_C_EXCEPTION = 5,
	PY_EVENT_C_RETURN = 6,
};

typedef int py_hook(struct py_object *argument, struct py_object *frame, int event, void *subject);

struct py_thread;

extern struct py_api {
	struct py_type *PyCFunction_Type, *PyCMethod_Type, *PyMethodDescr_Type, *PyUnicode_Type,
		*PyCode_Type;
	struct py_object *none;

	int (*Py_AtExit)(void (*handler)(void));
	void (*Py_IncRef)(void *object);
	void (*Py_DecRef)(void *object); /* accepts NULL */
	void (*PyErr_Clear)(void);
	int (*PyGC_Disable)(void);
	int (*PyGC_Enable)(void);
	int (*PySys_SetObject)(const char *name, struct py_object *value);
	struct py_object *(*PySys_GetObject)(const char *name);
	struct py_object *(*PyObject_GetAttrString)(struct py_object *object, const char *name);
	struct py_object *(*PyObject_CallMethod)(struct py_object *object, const char *name,
						 const char *format, ...);
	struct py_object *(*make_call)(struct py_thread *thread, struct py_object *callable,
				       struct py_object *const *args, ssize_t count,
				       struct py_object *keywords);
	struct py_object *(*PyCMethod_New)(const struct py_method_def *def, void *self,
					   void *module, void *type);
	struct py_object *(*PyCode_NewEmpty)(const char *file, const char *name, int line);
	long (*PyLong_AsLong)(struct py_object *number);
	struct py_object *(*PyUnicode_FromString)(const char *text);
	struct py_object *(*PyUnicode_AsEncodedString)(struct py_object *text, const char *encoding,
						       const char *errors);
	const char *(*PyBytes_AsString)(struct py_object *bytes);
	void *(*PyType_GetSlot)(struct py_type *type, int slot);
	struct py_object *(*type_lookup)(struct py_type *type, struct py_object *name);
	void *(*PyInterpreterState_Main)(void);
	struct py_thread *(*PyInterpreterState_ThreadHead)(void *interpreter);
	struct py_thread *(*PyThreadState_Next)(struct py_thread *thread);
	struct py_thread *(*PyThreadState_Get)(void);
	uint64_t (*PyThreadState_GetID)(struct py_thread *thread);
	struct py_object *(*PyThreadState_GetFrame)(struct py_thread *thread);
	struct py_object *(*PyFrame_GetBack)(struct py_object *frame);
	struct py_object *(*PyFrame_GetCode)(struct py_object *frame);
} py;

/* Without the GIL. False after saying what is missing. */
bool py_look_up(void);

static inline bool py_is_builtin(const struct py_object *object)
{
	return object->type == py.PyCFunction_Type || object->type == py.PyCMethod_Type;
}

#define py_for_each_thread(thread)                                                   \
	for (struct py_thread * (thread) =                                           \
		     py.PyInterpreterState_ThreadHead(py.PyInterpreterState_Main()); \
	     (thread); (thread) = py.PyThreadState_Next(thread))

#define calls_say(...) agent_say(SOURCE_ID_PYTHON_CALLS, __VA_ARGS__)
