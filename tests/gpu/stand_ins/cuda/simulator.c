/* The simulated GPU: initialisation, the way in and out of a call, and the queues. */
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#include "driver.h"

#define QUEUE_DELAY_NS 5000
#define RECENT_WORK 8192

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
__thread CUcontext current_context;

static const struct sim_tool *_Atomic current_tool;
static _Atomic pid_t initialised_by;
static _Atomic uint64_t kernel_ns[SIM_MAX_DEVICES];
static struct sim_work recent[RECENT_WORK];
static size_t work_count;

void sim_set_tool(const struct sim_tool *tool)
{
	current_tool = tool;
}

bool sim_initialised(void)
{
	return initialised_by == getpid();
}

int sim_device_count(void)
{
	return sim_setting("SIM_DEVICES", 2);
}

uint64_t sim_kernel_ns(int device)
{
	return kernel_ns[device];
}

void sim_visit_recent_work(void (*visit)(const struct sim_work *work, void *context), void *context)
{
	pthread_mutex_lock(&driver_lock);
	for (size_t i = 0; i < work_count && i < RECENT_WORK; i++)
		visit(&recent[i], context);
	pthread_mutex_unlock(&driver_lock);
}

uint64_t sim_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

void sim_sleep_until(uint64_t time)
{
	struct timespec until = { time / 1000000000, time % 1000000000 };

	if (sim_setting("SIM_SPINS", 0)) {
		while (sim_now() < time)
			;
		return;
	}
	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
		;
}

long sim_setting(const char *variable, long fallback)
{
	const char *value = getenv(variable);

	return value ? atol(value) : fallback;
}

void sim_breach(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("breach of the calling rules: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	abort();
}

static void *handle_events(void *unused)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	if (sim_setting("SIM_EVENTS_BY_EPOLL", 0)) {
		epoll_wait(epoll_create1(EPOLL_CLOEXEC), &(struct epoll_event){ 0 }, 1, -1);
		sim_breach("the driver's thread was interrupted");
	}
	for (;;)
		pause();
	return NULL;
}

/* Like the real one, it starts a thread with a name of this form, and is lost to a forked child. */
CUresult cuInit(unsigned flags)
{
	pid_t nobody = 0;
	pthread_t thread;

	if (__atomic_compare_exchange_n((pid_t *)&initialised_by, &nobody, getpid(), false,
					__ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
		pthread_create(&thread, NULL, handle_events, NULL);
		pthread_setname_np(thread, "cuda00001400006");
	}
	return sim_initialised() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDriverGetVersion(int *version)
{
	*version = sim_setting("SIM_DRIVER_VERSION", CUDA_VERSION);
	return CUDA_SUCCESS;
}

CUresult call_enter(struct call *call, const char *name, uint32_t id, bool needs_context)
{
	*call = (struct call){ .shown = { .name = name, .id = id, .context = current_context } };
	if (!sim_initialised())
		return call->shown.result = CUDA_ERROR_NOT_INITIALIZED;
	call->tool = current_tool;
	if (call->tool)
		call->tool->enter(&call->shown);
	if (needs_context && !current_context)
		call->shown.result = CUDA_ERROR_INVALID_CONTEXT;
	return call->shown.result;
}

CUresult call_leave(struct call *call, CUresult result)
{
	call->shown.result = result;
	if (call->tool)
		call->tool->leave(&call->shown);
	return result;
}

CUstream stream_or_default(CUstream stream)
{
	return (uintptr_t)stream > (uintptr_t)CU_STREAM_PER_THREAD
		       ? stream
		       : &current_context->default_stream;
}

static void wait_for_room(void)
{
	size_t depth = sim_setting("SIM_QUEUE_DEPTH", 0);

	if (depth && work_count >= depth)
		sim_sleep_until(recent[(work_count - depth) % RECENT_WORK].end);
}

uint64_t queue_work(struct call *call, CUstream stream, struct sim_work work)
{
	wait_for_room();

	uint64_t soonest = sim_now() + QUEUE_DELAY_NS;

	stream = stream_or_default(stream);
	if (stream->capture) {
		stream->capture->nodes[stream->capture->count++] = work;
		return 0;
	}
	work.device = stream->context->device;
	work.context = stream->context->id;
	work.stream = stream->id;
	pthread_mutex_lock(&driver_lock);
	work.start = stream->idle_at > soonest ? stream->idle_at : soonest;
	stream->idle_at = work.end = work.start + work.duration;
	if (stream->context->idle_at < work.end)
		stream->context->idle_at = work.end;
	recent[work_count++ % RECENT_WORK] = work;
	pthread_mutex_unlock(&driver_lock);
	if (work.kind == SIM_KERNEL)
		kernel_ns[work.device] += work.duration;
	if (call->tool)
		call->tool->queued(&call->shown, &work);
	return work.end;
}
