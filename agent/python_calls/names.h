/* The names of spans, remembered for the functions that were called lately. */
#pragma once

#include "agent/python_calls/api.h"
#include "agent/spans/spans.h"

/* False if there is no memory. The other calls are for use between these two. */
bool names_open(struct spans *spans);
/* Without `release` it needs no GIL, and leaves the objects of a finalized Python alone. */
void names_close(bool release);

span_name name_of_code(struct py_object *code);

enum builtin_kind {
	BUILTIN_PLAIN,
	BUILTIN_MAY_SET_HOOK, /* by the sound of it, such as setprofile or enable */
	BUILTIN_EXIT,         /* os._exit */
};

struct builtin_name {
	span_name name;
	enum builtin_kind kind;
};

/* For a builtin function or a method descriptor. The names are cProfile's. */
struct builtin_name name_of_builtin(struct py_object *callable);
