/* The few fields that the C API does not reach, and whose place depends on the release. */
#pragma once

#include "agent/python_calls/api.h"

/* Offsets. One that a release lacks, or does not need, is 0. */
struct py_layout {
	struct {
		uint16_t name, file, first_line;
	} code;
	struct {
		uint16_t in_hook, c_frame, frame, trace_hook, profile_hook, pthread, tid;
	} thread;
	uint16_t frame_in_c_frame, frame_in_object;
};

extern struct py_layout py_layout;

#define PY_FIELD(type, object, field) (*(typeof(type) *)((char *)(object) + py_layout.field))

/* Chooses the release's layout, and tries it on new objects. False if they do not fit it. */
bool py_layout_choose(void);

/* The interpreter's record of the innermost call: before 3.11 a frame object. It may be NULL. */
static inline void *py_current_frame(struct py_thread *state)
{
	if (py_layout.thread.frame)
		return PY_FIELD(void *, state, thread.frame);
	return PY_FIELD(void *, PY_FIELD(void *, state, thread.c_frame), frame_in_c_frame);
}

/* Another thread may be adding its state, for which it needs no GIL. */
static inline bool py_thread_is_ready(struct py_thread *state)
{
	return !py_layout.thread.c_frame || PY_FIELD(void *, state, thread.c_frame);
}
