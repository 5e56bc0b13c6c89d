/* Attaching and detaching, versions and the clock. */
#include "tool.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FIRST_API_TO_KEEP_GRAPHS 24 /* 12.6 */

static const struct sim_tool tool = { callbacks_enter, activity_queued, callbacks_leave };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool attached, destroyed, settled;
static _Atomic pid_t owner;
static uint64_t loaded_at, wall_at_load;
static _Atomic int64_t step;
static _Atomic uint64_t stepped_at;

__attribute__((constructor)) static void start_clock(void)
{
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	loaded_at = sim_now();
	wall_at_load = wall.tv_sec * 1000000000ULL + wall.tv_nsec;
}

uint64_t clock_stamp(uint64_t time)
{
	int64_t since = time - loaded_at;
	bool stepped = time >= stepped_at || !SETTING(STAMP_AT_ONCE);

	return wall_at_load + since + since * SETTING(DRIFT_PPM) / 1000000 + (stepped ? step : 0);
}

void clock_settle(void)
{
	settled = true;
}

long sim_cupti_step_clock(long ms)
{
	stepped_at = sim_now();
	step = ms * 1000000;
	return 0;
}

void tool_check_caller(const char *function)
{
	if (owner && owner != getpid())
		sim_breach("%s in a forked child", function);
	if (destroyed)
		sim_breach("%s after CUPTI's exit handler", function);
}

static void destroy(void)
{
	destroyed = true;
}

CUptiResult tool_attach(const char *function)
{
	tool_check_caller(function);
	if (SETTING(START_ERROR))
		return SETTING(START_ERROR);
	pthread_mutex_lock(&lock);
	if (!owner) {
		atexit(destroy);
		usleep(SETTING(START_MS) * 1000);
		tool_check_caller(function);
		owner = getpid();
		activity_start();
	}
	attached = true;
	sim_set_tool(&tool);
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

bool tool_is_attached(void)
{
	return attached;
}

long sim_cupti_attached(long unused)
{
	return attached;
}

CUptiResult cuptiFinalize(void)
{
	tool_check_caller(__func__);
	if (!attached)
		sim_breach("finalized a CUPTI that had not started");
	if (CUPTI_API_VERSION < FIRST_API_TO_KEEP_GRAPHS && sim_graph_count())
		sim_breach("finalized under a CUDA graph, before 12.6");
	callbacks_check_finalize();
	activity_finalize();
	sim_set_tool(NULL);
	attached = false;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
	*version = SETTING(API_VERSION) ?: CUPTI_API_VERSION;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
	tool_check_caller(__func__);
	if (settled || !SETTING(UNSETTLED))
		*timestamp = clock_stamp(sim_now());
	else
		*timestamp = SETTING(UNSETTLED) == 1 ? 0 : sim_now();
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType *type)
{
	*type = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
#define NAMED(name) result == (name) ? #name:
	*text = NAMED(CUPTI_ERROR_INVALID_PARAMETER) NAMED(CUPTI_ERROR_INVALID_OPERATION)
		NAMED(CUPTI_ERROR_INVALID_KIND) NAMED(CUPTI_ERROR_NOT_COMPATIBLE)
			NAMED(CUPTI_ERROR_NOT_INITIALIZED) NAMED(CUPTI_ERROR_NOT_SUPPORTED)
				NAMED(CUPTI_ERROR_UNKNOWN) NULL;
	return *text ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
