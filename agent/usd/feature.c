/* Opens USD's gate, but only once no event of ours can reach USD's queues. */
#include "agent/features.h"
#include "agent/sending.h"
#include "agent/usd/gate.h"
#include "agent/usd/hooks.h"
#include "agent/usd/setter.h"
#include "agent/usd/slots.h"

/* For threads that are between the gate and the call behind it. */
#define GRACE_TICKS 3

static struct spans *spans;
static bool holding, traced_itself;

static void wait_for_passing_threads(void)
{
	for (int tick = 0; tick < GRACE_TICKS; tick++)
		sleep_one_tick();
}

/* A scope that began under our gate may end at any later time, so that hook stays. */
static void remove_hooks(void)
{
	if (setter_restore())
		slots_restore(gate_was_ever_ours());
}

static const char *place_hooks(void)
{
	int *gate = setter_find_gate();

	if (!gate)
		return "its SetEnabled is not as ebprof knows it, or another tool has changed it";
	gate_locate(gate);
	if (!usd_hooks_prepare(spans))
		return "the process has no thread-specific key to spare";
	if (!slots_divert())
		return "the process may not change its offset tables";
	if (!slots_own(HOOKED_OWN_QUEUE) || !slots_own(HOOKED_SET_ENABLED))
		return "it calls its own functions directly, as -Bsymbolic makes it";
	if (!setter_divert(slots_own(HOOKED_SET_ENABLED)))
		return "the process may not make code writable";
	return NULL;
}

static void extend(const void *settings, size_t size)
{
	agent_say(SOURCE_ID_USD, AGENT_PARTIAL, "it has several copies of USD; one is recorded");
}

static bool start(const void *settings, size_t size)
{
	const char *problem = usd_library_open(settings);

	if (!problem) {
		struct spans *started = spans_start(SOURCE_ID_USD);

		if (!started)
			return false;
		spans = started;
		usd_library_share_clock(spans);
		if ((problem = place_hooks())) {
			remove_hooks();
			spans_flush(spans);
		}
	}
	if (problem) {
		agent_say(SOURCE_ID_USD, AGENT_FAILED, "USD's trace library is left alone: %s",
			  problem);
		return false;
	}
	if (size > sizeof(struct usd_settings))
		extend(NULL, 0);
	/* A thread may still be in the old SetEnabled. */
	sleep_one_tick();
	gate_hold();
	holding = true;
	traced_itself = gate_is_wanted_by_program();
	if (traced_itself)
		agent_say(SOURCE_ID_USD, AGENT_NOTE,
			  "its own tracing is on, so ebprof only listens");
	return true;
}

static void release(void)
{
	if (holding)
		gate_release();
	holding = false;
}

static void tick(void)
{
	if (holding && !slots_divert()) {
		release();
		agent_say(SOURCE_ID_USD, AGENT_PARTIAL,
			  "it loaded a library whose calls cannot be kept out of USD's queues, so "
			  "the gate was closed");
	}
	spans_tick(spans);
}

static void flush(void)
{
	release();
	if (!traced_itself && gate_is_wanted_by_program())
		agent_say(
			SOURCE_ID_USD, AGENT_WARNING,
			"it switched USD's tracing on during the recording, and that stays on; if "
			"it only put back what it had read, switch it off, or its memory will "
			"grow");
	spans_flush(spans);
}

static void stop(bool exiting)
{
	if (exiting)
		return;
	wait_for_passing_threads();
	gate_disown();
	remove_hooks();
}

static void forked(void)
{
	holding = false;
	gate_forked();
	spans_forked(spans, false);
}

const struct feature usd_feature = {
	.source = SOURCE_ID_USD,
	.start = start,
	.extend = extend,
	.tick = tick,
	.flush = flush,
	.stop = stop,
	.forked = forked,
};
