#include "agent/python/job.h"

#include <pthread.h>
#include <unistd.h>

#include "agent/loader.h"
#include "agent/python/interpreter.h"
#include "agent/sending.h"

#define REST_TICKS 10

static struct {
	void *(*PyInterpreterState_Main)(void);
	void *(*PyThreadState_New)(void *interpreter);
	void (*PyEval_RestoreThread)(void *state);
	void (*PyThreadState_Clear)(void *state);
	void (*PyThreadState_DeleteCurrent)(void);
	int (*PyGC_Disable)(void);
	int (*PyGC_Enable)(void);
	bool found;
} api;

static _Atomic unsigned visits;

#define FIND(function) (api.function = python_symbol(#function))

static bool find_api(void)
{
	api.found = api.found ||
		    (FIND(PyInterpreterState_Main) && FIND(PyThreadState_New) &&
		     FIND(PyEval_RestoreThread) && FIND(PyThreadState_Clear) &&
		     FIND(PyThreadState_DeleteCurrent) && FIND(PyGC_Disable) && FIND(PyGC_Enable));
	return api.found;
}

/*
 * This takes a lock without the GIL, and an older Python's forked child would wait for that lock
 * for ever. A newer one takes it before it forks, so there the fork must not wait for us.
 */
static void *new_thread_state(void)
{
	bool gated = python_minor() < 13;

	visits++;
	if (gated)
		loader_keep_forks_out();

	void *interpreter = python_is_running() ? api.PyInterpreterState_Main() : NULL;
	void *state = interpreter ? api.PyThreadState_New(interpreter) : NULL;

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

	/* Before 3.12 any allocation may collect, and run the program's finalizers on this thread.
	 */
	bool collecting = python_minor() < 12 && api.PyGC_Disable();
	unsigned asked = __atomic_load_n(&job->asked, __ATOMIC_SEQ_CST);
	bool again = job->run();

	if (collecting)
		api.PyGC_Enable();
	api.PyThreadState_Clear(state);
	__atomic_store_n(&job->served, asked, __ATOMIC_SEQ_CST);
	api.PyThreadState_DeleteCurrent();
	return again;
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

static void *serve(void *job)
{
	void *state;

	while ((state = new_thread_state())) {
		if (run_under_gil(job, state)) {
			for (int tick = 0; tick < REST_TICKS && !is_asked(job); tick++)
				sleep_one_tick();
			continue;
		}
		let_go(job);
		if (!is_asked(job) || !claim(job))
			return NULL;
	}
	let_go(job);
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
