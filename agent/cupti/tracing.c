/* The feature that traces work on GPUs. docs/gpu-activity.md gives the reasons for its rules. */
#include "agent/cupti/buffers.h"
#include "agent/cupti/calls.h"
#include "agent/cupti/facts.h"
#include "agent/cupti/sharing.h"
#include "agent/cupti/subscription.h"
#include "agent/features.h"
#include "agent/sending.h"
#include "bpf/cupti.h"

#define TICKS_BETWEEN_FLUSHES 10
#define TICKS_BETWEEN_CLOCKS 5
#define DETACH_WAIT_TICKS 15
/* Before it, finalizing crashes a program with graphs, and we cannot know that it has none. */
#define FIRST_VERSION_TO_FINALIZE 1206
#define KIND_COUNT (sizeof(kinds) / sizeof(*kinds))
/* PyTorch's profiler uses the first three, and turns them off. It would leave the last on. */
#define COMMON_KINDS 3

static const uint32_t kinds[] = { CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
				  CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMCPY2 };

static size_t enabled;
static unsigned ticks;
static bool yielded;

static void explain(int result)
{
	const char *name = cupti_result_name(result);

	if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
		cupti_say(AGENT_FAILED,
			  "another profiler or a debugger is using CUPTI in it, such "
			  "as Nsight or the framework's own; record without that one");
	else if (result == CUPTI_ERROR_NOT_COMPATIBLE)
		cupti_say(AGENT_FAILED,
			  "CUPTI did not start (%s), as when other profilers share it; record "
			  "without them",
			  name);
	else if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)
		cupti_say(AGENT_FAILED,
			  "the driver lets only administrators profile; give the target "
			  "CAP_SYS_ADMIN, or load it with NVreg_RestrictProfilingToAdminUsers=0");
	else
		cupti_say(
			AGENT_FAILED,
			"CUPTI %u.%u did not start (%s); use one that is no newer than the driver "
			"and no older than the GPU",
			cupti.library->version / 100, cupti.library->version % 100, name);
}

static int enable_kinds(void)
{
	int result = CUPTI_SUCCESS;

	while (enabled < KIND_COUNT && !(result = cupti.cuptiActivityEnable(kinds[enabled])))
		enabled++;
	sharing_note_kinds();
	return result;
}

static void keep_kinds(size_t count)
{
	while (enabled > count)
		cupti.cuptiActivityDisable(kinds[--enabled]);
	sharing_note_kinds();
}

static int begin_tracing(void *subscriber)
{
	int result = sharing_begin();

	if (result)
		return result;
	facts_begin();
	facts_send_clocks();
	/* The calls first, so that all work has its call. */
	return calls_begin(subscriber) ?: enable_kinds();
}

/* A CUPTI that failed to start is neither flushed nor finalized: 12.9 crashes in that. */
static bool attach(void)
{
	void *subscriber;
	int result = subscription_open(&subscriber);

	if (!result && (result = begin_tracing(subscriber))) {
		bool had_begun = enabled;

		keep_kinds(0);
		if (had_begun)
			buffers_drain();
		sharing_end();
		subscription_drop();
	}
	if (result)
		explain(result);
	return !result;
}

static bool start(const void *settings, size_t size)
{
	const struct cupti_library *library = cupti_acquire(SOURCE_ID_CUPTI, settings);

	if (!library)
		return false;

	struct cupti_started started = { agent_now(), .version = library->version };

	enabled = ticks = 0;
	yielded = false;
	if (!cupti_look_up(library) || !attach()) {
		cupti_release();
		return false;
	}
	started.ready = agent_now();
	cupti_send(CUPTI_RECORD_STARTED, &started, sizeof(started));
	facts_send_devices();
	facts_send_clocks();
	return true;
}

static bool yield_to_rival(void)
{
	if (yielded || !sharing_has_rival())
		return yielded;
	yielded = true;
	keep_kinds(sharing_rival_gets_records() ? COMMON_KINDS : 0);
	sharing_end();
	buffers_abandon();
	subscription_drop();
	cupti_say(AGENT_PARTIAL, "the program's own profiler was using CUPTI, and was left to it; "
				 "GPU work from then on is missing");
	return true;
}

static void tick(void)
{
	if (yield_to_rival())
		return;
	if (++ticks % TICKS_BETWEEN_FLUSHES == 0)
		buffers_flush();
	if (ticks % TICKS_BETWEEN_CLOCKS == 0)
		facts_send_clocks();
}

static void flush(void)
{
	if (yield_to_rival())
		return;
	facts_send_clocks();
	buffers_flush();
	keep_kinds(0);
	if (!buffers_drain()) {
		cupti_say(AGENT_PARTIAL, "CUPTI did not hand over its last records");
		/* Most likely it gave them to someone else. */
		sharing_note_rival();
		buffers_abandon();
	}
	facts_send_clocks();
}

/* NULL if it can be finalized. */
static const char *reason_to_stay(void)
{
	if (yielded || sharing_others_depend_on_it())
		return "the program may be using it too";
	if (cupti.library->version < FIRST_VERSION_TO_FINALIZE)
		return "detaching one older than 12.6 can crash CUDA graphs";
	return NULL;
}

static void say_it_stays(const char *reason)
{
	cupti_say(AGENT_WARNING,
		  "CUPTI is idle but stays attached, because %s; launches may be slower until the "
		  "process ends",
		  reason);
}

static void report_detachment(void)
{
	for (int i = 0; i < DETACH_WAIT_TICKS && subscription_detachment() == DETACH_WAITING; i++)
		sleep_one_tick();
	if (subscription_detachment() == DETACH_GIVEN_UP)
		say_it_stays("it could not be detached safely");
	else if (subscription_detachment() == DETACH_WAITING)
		cupti_say(AGENT_NOTE,
			  "CUPTI detaches later, if %d s of CUDA calls offer a safe moment",
			  DETACH_PATIENCE_S);
}

static void stop(bool exiting)
{
	const char *reason = reason_to_stay();

	if (!yielded)
		sharing_end();
	if (exiting || reason)
		subscription_drop();
	else
		subscription_detach_later();
	cupti_release();
	if (exiting || (yielded && enabled))
		return;
	if (reason)
		say_it_stays(reason);
	else
		report_detachment();
}

static void forked(void)
{
	cupti.forked = cupti.library;
}

const struct feature cupti_feature = { SOURCE_ID_CUPTI, start, tick, flush, stop, forked };
