/*
 * Gets control as a builtin returns that may have set the thread's profile hook. That hook could
 * displace ours. And because of us it would hear of this return, whose call it never saw.
 */
#pragma once

#include "agent/python_calls/api.h"

typedef void detour_handler(struct py_thread *thread, bool had_hook);

/* For the call that is about to be made, and no other. The handler must leave exceptions alone. */
void detour_next_call(struct py_builtin *builtin, detour_handler *after, bool had_hook);
/* Without `release` it needs no GIL, and leaves the objects of a finalized Python alone. */
void detour_cancel(bool release);
