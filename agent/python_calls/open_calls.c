/* The calls that began before the recording. A blocked thread may show no others. */
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/python_calls/calls.h"
#include "agent/python_calls/layout.h"

#define MAX_DEPTH 4096
#define CLOCK_KIND_BITS 3

struct open_call {
	span_name name;
	uint64_t key;
};

/* A thread that was cancelled leaves its state behind, while its pthread_t is unmapped. */
static bool is_mapped(pthread_t thread)
{
	return syscall(SYS_futex, thread, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ 0 }) == 0 ||
	       errno != EFAULT;
}

/* 0 if it has ended. 3.10 does not keep the id, but a thread's clock is made from it. */
static uint32_t tid_of(struct py_thread *state)
{
	pthread_t thread = PY_FIELD(pthread_t, state, thread.pthread);
	clockid_t clock;

	if (pthread_equal(thread, pthread_self()))
		return syscall(SYS_gettid);
	if (py_layout.thread.tid)
		return PY_FIELD(unsigned long, state, thread.tid);
	if (!thread || !is_mapped(thread) || pthread_getcpuclockid(thread, &clock))
		return 0;
	return ~(clock >> CLOCK_KIND_BITS);
}

/* Innermost first. */
static size_t list_calls(struct py_thread *state, const void *except, struct open_call *list)
{
	struct py_object *frame = py.PyThreadState_GetFrame(state);
	size_t count = 0;

	while (frame && count < MAX_DEPTH) {
		struct py_object *code = py.PyFrame_GetCode(frame);
		struct py_object *caller = py.PyFrame_GetBack(frame);
		void *known_as = py_layout.frame_in_object
					 ? PY_FIELD(void *, frame, frame_in_object)
					 : frame;

		if (known_as != except)
			list[count++] =
				(struct open_call){ name_of_code(code), key_of_frame(known_as) };
		py.Py_DecRef(code);
		py.Py_DecRef(frame);
		frame = caller;
	}
	py.Py_DecRef(frame);
	py.PyErr_Clear();
	return count;
}

void begin_open_calls(const void *except_frame)
{
	struct open_call *list = malloc(MAX_DEPTH * sizeof(*list));
	/* A finalizer could drop the GIL, and the threads would move on. */
	bool collecting = py.PyGC_Disable();
	int saved = errno;

	py_for_each_thread(state) {
		if (!list || !py_thread_is_ready(state) || !py_current_frame(state))
			continue;
		/* Its innermost frames are the hook's, whose ends nobody is told of. */
		if (PY_FIELD(int, state, thread.in_hook) && state != py.PyThreadState_Get()) {
			calls_say(AGENT_NOTE, "a thread was inside the program's own hook at the "
					      "start, so the calls that it had open are left out");
			continue;
		}

		uint32_t tid = tid_of(state);

		for (size_t i = tid ? list_calls(state, except_frame, list) : 0; i--;)
			spans_begin_earlier(calls.spans, list[i].name, list[i].key, tid);
	}
	if (collecting)
		py.PyGC_Enable();
	free(list);
	errno = saved;
}
