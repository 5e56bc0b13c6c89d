#include "agent/python_calls/detour.h"

#define COUNT_MASK (SIZE_MAX >> 1)

static struct detour {
	struct py_builtin *builtin;
	py_vectorcall *original;
	detour_handler *after;
	bool had_hook;
} pending;

void detour_cancel(bool release)
{
	struct py_builtin *builtin = pending.builtin;

	pending.builtin = NULL;
	if (builtin && release) {
		builtin->vectorcall = pending.original;
		py.Py_DecRef(builtin);
	}
}

static struct py_object *call_and_return(struct py_object *builtin, struct py_object *const *args,
					 size_t count, struct py_object *keywords)
{
	struct detour taken = pending;
	struct py_thread *thread = py.PyThreadState_Get();

	detour_cancel(true);

	struct py_object *result = taken.original
					   ? taken.original(builtin, args, count, keywords)
					   : py.make_call(thread, builtin, args,
							  (ssize_t)(count & COUNT_MASK), keywords);

	taken.after(thread, taken.had_hook);
	return result;
}

void detour_next_call(struct py_builtin *builtin, detour_handler *after, bool had_hook)
{
	detour_cancel(true);
	py.Py_IncRef(builtin);
	pending = (struct detour){ builtin, builtin->vectorcall, after, had_hook };
	builtin->vectorcall = call_and_return;
}
