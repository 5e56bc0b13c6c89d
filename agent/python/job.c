#include "agent/python/job.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/loader.h"
#include "agent/python/interpreter.h"
#include "agent/sending.h"

#define REST_TICKS 10
#define ENTRY_PATIENCE_TICKS 500
/* From some release of 3.13, Python hangs such a thread, which cannot be told from a slow one. */
#define LEAVING_PATIENCE_TICKS (python_minor() < 13 ? 100 : 10)

static struct {
	void *(*PyInterpreterState_Main)(void);
	void *(*PyThreadState_New)(void *interpreter);
	void (*PyEval_RestoreThread)(void *state);
	void (*PyThreadState_Clear)(void *state);
	void (*PyThreadState_DeleteCurrent)(void);
	int (*PyGC_Disable)(void);
	int (*PyGC_Enable)(void);
	void *(*PyInterpreterState_GetDict)(void *interpreter);
	void *(*PyDict_GetItemString)(void *dict, const char *key);
	int (*PyDict_SetItemString)(void *dict, const char *key, void *value);
	void *(*PyCapsule_New)(void *pointer, const char *name, void (*destructor)(void *capsule));
	void *(*PyCapsule_GetPointer)(void *capsule, const char *name);
	void (*Py_DecRef)(void *object);
	void (*PyErr_Clear)(void);
	bool found;
} api;

static _Atomic unsigned visits;

#define FIND(function) (api.function = python_symbol(#function))

static bool find_api(void)
{
	api.found = api.found ||
		    (FIND(PyInterpreterState_Main) && FIND(PyThreadState_New) &&
		     FIND(PyEval_RestoreThread) && FIND(PyThreadState_Clear) &&
		     FIND(PyThreadState_DeleteCurrent) && FIND(PyGC_Disable) && FIND(PyGC_Enable) &&
		     FIND(PyInterpreterState_GetDict) && FIND(PyDict_GetItemString) &&
		     FIND(PyDict_SetItemString) && FIND(PyCapsule_New) &&
		     FIND(PyCapsule_GetPointer) && FIND(Py_DecRef) && FIND(PyErr_Clear));
	return api.found;
}

static bool claim(struct python_job *job)
{
	pid_t self = getpid();

	return __atomic_exchange_n(&job->thread_in, self, __ATOMIC_SEQ_CST) != self;
}

static void let_go(struct python_job *job)
{
	__atomic_store_n(&job->thread_in, 0, __ATOMIC_SEQ_CST);
}

/* So that a later interpreter gets another thread. */
static void lose_thread(void *lost)
{
	struct python_job *job = lost;

	if (atomic_exchange(&job->has_state_in, 0) == getpid())
		let_go(job);
}

/* Finalizing has begun, and the interpreter is freed once this returns. */
static void before_interpreter_ends(void *capsule)
{
	struct python_job *job = api.PyCapsule_GetPointer(capsule, NULL);
	pid_t self = getpid();

	if (python_is_running())
		return;
	for (int tick = 0; job->entering_in == self && tick < ENTRY_PATIENCE_TICKS; tick++)
		sleep_one_tick();
	/* One that still waited for the GIL when Python was initialized again would crash it. */
	for (int tick = 0; job->has_state_in == self && tick < LEAVING_PATIENCE_TICKS; tick++)
		sleep_one_tick();
	lose_thread(job);
}

/* The interpreter's own dict, which Python code cannot see, is cleared before it is freed. */
static void watch_for_end(struct python_job *job)
{
	void *dict = api.PyInterpreterState_GetDict(api.PyInterpreterState_Main());
	char key[32];

	snprintf(key, sizeof(key), "ebprof %p", (void *)job);
	if (!dict || api.PyDict_GetItemString(dict, key))
		return;

	void *capsule = api.PyCapsule_New(job, NULL, before_interpreter_ends);

	if (!capsule || api.PyDict_SetItemString(dict, key, capsule))
		api.PyErr_Clear();
	api.Py_DecRef(capsule);
}

/*
 * This takes a lock without the GIL, and an older Python's forked child would wait for that lock
 * for ever. A newer one takes it before it forks, so there the fork must not wait for us.
 */
static void *new_thread_state(struct python_job *job)
{
	bool gated = python_minor() < 13;

	visits++;
	if (gated)
		loader_keep_forks_out();
	job->entering_in = getpid();

	void *interpreter = python_is_running() ? api.PyInterpreterState_Main() : NULL;
	void *state = interpreter ? api.PyThreadState_New(interpreter) : NULL;

	/* Finalizing may have missed this state, and would not stop its thread. It frees it later.
	 */
	if (!python_is_running())
		state = NULL;
	job->has_state_in = state ? job->entering_in : 0;
	job->entering_in = 0;
	if (gated)
		loader_let_forks_in();
	return state;
}

static bool is_asked(const struct python_job *job)
{
	return __atomic_load_n(&job->asked, __ATOMIC_SEQ_CST) !=
	       __atomic_load_n(&job->served, __ATOMIC_SEQ_CST);
}

static bool run_under_gil(struct python_job *job, void *state)
{
	api.PyEval_RestoreThread(state);

	/* Before 3.12 any allocation may collect, and run the program's finalizers here. */
	bool collecting = python_minor() < 12 && api.PyGC_Disable();
	unsigned asked = __atomic_load_n(&job->asked, __ATOMIC_SEQ_CST);

	watch_for_end(job);

	bool again = job->run();

	if (collecting)
		api.PyGC_Enable();
	api.PyThreadState_Clear(state);
	__atomic_store_n(&job->served, asked, __ATOMIC_SEQ_CST);
	job->has_state_in = 0;
	api.PyThreadState_DeleteCurrent();
	return again;
}

static void visit_while_asked(struct python_job *job)
{
	void *state;

	while ((state = new_thread_state(job))) {
		if (run_under_gil(job, state)) {
			for (int tick = 0; tick < REST_TICKS && !is_asked(job); tick++)
				sleep_one_tick();
			continue;
		}
		let_go(job);
		if (!is_asked(job) || !claim(job))
			return;
	}
	let_go(job);
}

static void *serve(void *job)
{
	pthread_cleanup_push(lose_thread, job);
	visit_while_asked(job);
	pthread_cleanup_pop(false);
	return NULL;
}

bool python_job_post(struct python_job *job)
{
	pthread_t thread;

	__atomic_add_fetch(&job->asked, 1, __ATOMIC_SEQ_CST);
	if (!python_is_running() || !find_api())
		return false;
	if (!claim(job))
		return true;
	if (pthread_create(&thread, NULL, serve, job)) {
		let_go(job);
		return false;
	}
	pthread_detach(thread);
	return true;
}

unsigned python_job_visits(void)
{
	return visits;
}

bool python_job_wait(const struct python_job *job, unsigned ticks)
{
	for (; ticks && is_asked(job) && python_is_running(); ticks--)
		sleep_one_tick();
	return !is_asked(job);
}
