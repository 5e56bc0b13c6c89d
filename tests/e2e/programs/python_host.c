/* Embeds the libpython that it is given, privately, and starts and ends it on request. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALL(type, function, ...) ((type(*)())dlsym(library, #function))(__VA_ARGS__)
#define PROFILE_FUNCTION (dlsym(library, "Py_Version") ? 8 : 7) /* in 3.11, or in 3.10 */
#define RAW_DOMAIN 0

static void *library;
static pthread_t main_thread;
static _Atomic enum {
	IDLE,
	ARMED,
	HELD
} trap;

/* Holds the next other thread that makes a thread state, as losing its CPU would. */
static void *trapped_calloc(void *context, size_t count, size_t size)
{
	if (trap == ARMED && !pthread_equal(pthread_self(), main_thread)) {
		trap = HELD;
		usleep(500000);
		trap = IDLE;
	}
	return calloc(count ?: 1, size ?: 1);
}

static void *trapped_malloc(void *context, size_t size)
{
	return trapped_calloc(context, 1, size);
}

static void wait_for_entering_thread(void)
{
	void *allocator[5];

	CALL(void, PyMem_GetAllocator, RAW_DOMAIN, allocator);
	allocator[1] = trapped_malloc;
	allocator[2] = trapped_calloc;
	CALL(void, PyMem_SetAllocator, RAW_DOMAIN, allocator);
	main_thread = pthread_self();
	for (trap = ARMED; trap == ARMED;)
		usleep(1000);
}

static int is_hooked(void)
{
	if (!dlsym(library, "PyEval_SetProfileAllThreads"))
		return CALL(void **, PyThreadState_Get)[PROFILE_FUNCTION] != NULL;
	CALL(int, PyRun_SimpleString, "import sys; sys.hooked = sys.monitoring.get_events(4)");
	return CALL(int, PyObject_IsTrue, CALL(void *, PySys_GetObject, "hooked"));
}

static void *call(void *when_hooked)
{
	int before = CALL(int, PyGILState_Ensure);

	while (when_hooked && !is_hooked()) {
		void *state = CALL(void *, PyEval_SaveThread);

		usleep(10000);
		CALL(void, PyEval_RestoreThread, state);
	}
	CALL(int, PyRun_SimpleString, "def called(): pass\ncalled()");
	CALL(void, PyGILState_Release, before);
	return NULL;
}

int main(int argc, char **argv)
{
	char line[64];
	void *state = NULL;
	pthread_t thread;

	library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
	if (!library)
		return 1;
	setlinebuf(stdout);
	for (puts("ready"); fgets(line, sizeof(line), stdin); puts(trap ? "too early" : "done")) {
		if (strstr(line, "initialize")) {
			CALL(void, Py_Initialize);
			state = CALL(void *, PyEval_SaveThread);
		} else if (strstr(line, "call_when_hooked")) {
			call(line);
		} else if (strstr(line, "thread")) {
			pthread_create(&thread, NULL, call, strstr(line, "lasting"));
			pthread_join(thread, NULL);
		} else {
			if (strstr(line, "as_one_enters"))
				wait_for_entering_thread();
			CALL(void, PyEval_RestoreThread, state);
			/* Until the agent is waiting for the GIL. */
			if (strstr(line, "as_one_waits"))
				usleep(300000);
			CALL(void, Py_Finalize);
		}
	}
	return 0;
}
