/* Holds the gate of each TraceMe recorder open, for as long as nobody else wants it. */
#include <errno.h>
#include <pthread.h>

#include "agent/features.h"
#include "agent/traceme/libraries.h"
#include "agent/traceme/python_switch.h"
#include "agent/traceme/queues.h"
#include "agent/watchdog.h"
#include "bpf/traceme.h"

/* At this level nothing is recorded, but nobody else can start. */
#define LEVEL_HELD 0
/* The default of both frameworks' profilers. */
#define LEVEL_OPEN 2
#define MAX_GATES 16
#define TICKS_PER_DRAIN 5
/* A plugin's profiler may be made some time before it is started. */
#define DRAINS_TO_STAY_AWAY 4
#define MAX_DRAIN_BYTES (64UL << 20)
#define TICKS_FOR_PYTHON 20

#define SAY(remark, ...) agent_say(SOURCE_ID_TRACEME, remark, __VA_ARGS__)

struct gate {
	struct queues queues; /* first, so that it leads to the gate */
	bool is_wanted, is_held, is_unknown;
	unsigned drains_away;
};

static void close_in_haste(void);

/* The lock is for the framework's threads, which come when its profiler starts. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gate gates[MAX_GATES];
static _Atomic size_t gate_count;
static struct watchdog watchdog = { close_in_haste };
static unsigned ticks;
static bool is_watched, has_given_up;

#define for_each_gate(each) \
	for (struct gate * (each) = gates; (each) < gates + gate_count; (each)++)

static int *level_of(const struct gate *gate)
{
	return queues_symbol(&gate->queues, TRACEME_GATE);
}

static bool change_level(const struct gate *gate, int from, int to)
{
	return __atomic_compare_exchange_n(level_of(gate), &from, to, false, __ATOMIC_SEQ_CST,
					   __ATOMIC_SEQ_CST);
}

static bool is_held(const struct gate *gate)
{
	return __atomic_load_n(&gate->is_held, __ATOMIC_SEQ_CST);
}

static void set_held(struct gate *gate, bool held)
{
	__atomic_store_n(&gate->is_held, held, __ATOMIC_SEQ_CST);
}

/* It needs no lock, and ends a drain that cannot catch up. */
static void stop_recording(const struct gate *gate)
{
	if (is_held(gate))
		change_level(gate, LEVEL_OPEN, LEVEL_HELD);
}

static void close_in_haste(void)
{
	for_each_gate(gate)
		stop_recording(gate);
}

static bool is_tensorflow(const struct gate *gate)
{
	return gate->queues.settings.kind == TRACEME_IN_TENSORFLOW;
}

static void let_go(struct gate *gate)
{
	if (is_tensorflow(gate))
		python_switch_off();
	set_held(gate, false);
}

/* Returns about how many bytes were left to drain. */
static size_t release(struct gate *gate)
{
	if (!is_held(gate))
		return 0;
	stop_recording(gate);

	size_t bytes = queues_drain(&gate->queues, true);

	change_level(gate, LEVEL_HELD, TRACEME_CLOSED);
	let_go(gate);
	return bytes;
}

static void make_way(struct queues *queues)
{
	struct gate *gate = (struct gate *)queues;
	int saved = errno;

	stop_recording(gate);
	pthread_mutex_lock(&lock);
	if (is_held(gate))
		SAY(AGENT_PARTIAL,
		    "ebprof made way for the profiler of %s, and listened to that; events "
		    "around its start and its end are missing",
		    queues->settings.library);
	release(gate);
	gate->drains_away = DRAINS_TO_STAY_AWAY;
	pthread_mutex_unlock(&lock);
	errno = saved;
}

static bool has_session(const struct gate *gate)
{
	for_each_gate(other) {
		const int *session = queues_symbol(&other->queues, TRACEME_SESSION);

		if ((other == gate || gate->queues.settings.kind == TRACEME_IN_PLUGIN) &&
		    __atomic_load_n(session, __ATOMIC_SEQ_CST))
			return true;
	}
	return false;
}

static void try_to_open(struct gate *gate)
{
	const struct traceme_settings *settings = &gate->queues.settings;

	if (has_session(gate) || *level_of(gate) != TRACEME_CLOSED)
		return;
	/* First, or a child that is forked just now would keep the gate. */
	set_held(gate, true);
	if (!change_level(gate, TRACEME_CLOSED, LEVEL_HELD)) {
		set_held(gate, false);
		return;
	}
	gate->is_unknown = gate->is_unknown || !queues_begin(&gate->queues);
	if (gate->is_unknown) {
		change_level(gate, LEVEL_HELD, TRACEME_CLOSED);
		set_held(gate, false);
		gate->is_wanted = false;
		SAY(AGENT_FAILED,
		    "%s lays out its events in a way that ebprof does not know; use the "
		    "framework's own profiler, or a newer ebprof",
		    settings->library);
		return;
	}
	gate->queues.opened = agent_now();
	change_level(gate, LEVEL_HELD, LEVEL_OPEN);
	if (watchdog_has_fired(&watchdog))
		stop_recording(gate);
}

static size_t release_all(void)
{
	size_t bytes = 0;

	close_in_haste();
	for_each_gate(gate)
		bytes += release(gate);
	return bytes;
}

static void end_all(void)
{
	release_all();
	for_each_gate(gate)
		gate->is_wanted = false;
}

static void give_up(void)
{
	end_all();
	has_given_up = true;
	SAY(AGENT_PARTIAL, "it was stopped early, to keep the process from growing: events came "
			   "faster than the agent could drain them; give the job more CPU time");
}

static void answer_watchdog(void)
{
	if (has_given_up || !watchdog_has_fired(&watchdog))
		return;
	if (release_all() > MAX_DRAIN_BYTES / 2) {
		give_up();
		return;
	}
	SAY(AGENT_PARTIAL, "it was paused for a while, because the agent was held up");
	watchdog_stop(&watchdog);
	is_watched = watchdog_start(&watchdog);
	if (!is_watched)
		give_up();
}

static void tend_gate(struct gate *gate)
{
	if (!is_held(gate)) {
		if (gate->drains_away)
			gate->drains_away--;
		else if (gate->is_wanted)
			try_to_open(gate);
	} else if (__atomic_load_n(level_of(gate), __ATOMIC_SEQ_CST) == TRACEME_CLOSED) {
		let_go(gate);
		gate->is_wanted = false;
		SAY(AGENT_PARTIAL, "the program itself stopped the recorder of %s",
		    gate->queues.settings.library);
	} else if (queues_drain(&gate->queues, false) > MAX_DRAIN_BYTES) {
		give_up();
	}
	if (is_held(gate) && is_tensorflow(gate))
		python_switch_on();
}

static void tend_all(void)
{
	/* Without the lock, which a thread that is in the loader may want. */
	for_each_gate(gate)
		if (gate->is_wanted && is_tensorflow(gate))
			python_switch_find(queues_symbol(&gate->queues, TRACEME_SESSION));
	pthread_mutex_lock(&lock);
	answer_watchdog();
	for_each_gate(gate)
		tend_gate(gate);
	watchdog_feed(&watchdog);
	pthread_mutex_unlock(&lock);
}

static void tick(void)
{
	if (++ticks % TICKS_PER_DRAIN == 0)
		tend_all();
	python_switch_settle(0);
}

/* Without the lock: the framework holds one of its own while it calls make_way. */
static struct gate *find_or_add_gate(const struct traceme_settings *settings)
{
	for_each_gate(gate)
		if (gate->queues.settings.load_bias == settings->load_bias)
			return gate;
	if (gate_count == MAX_GATES ||
	    !hold_library_at(settings->load_bias, settings->dynamic_section))
		return NULL;

	struct gate *gate = &gates[gate_count];

	gate->queues.settings = *settings;
	gate_count++;
	queues_watch_profiler(&gate->queues, make_way);
	return gate;
}

static void extend(const void *list, size_t size)
{
	const struct traceme_settings *settings = list;

	for (; size >= sizeof(*settings) && !has_given_up; settings++, size -= sizeof(*settings)) {
		struct gate *gate = find_or_add_gate(settings);

		if (!gate) {
			SAY(AGENT_FAILED, "the loader does not list %s, so it was left alone",
			    settings->library);
			continue;
		}
		pthread_mutex_lock(&lock);
		gate->is_wanted = true;
		gate->drains_away = 0;
		pthread_mutex_unlock(&lock);
	}
	tend_all();
}

static bool start(const void *list, size_t size)
{
	const struct traceme_settings *settings = list;

	/* Before the watchdog runs, since a library may take long to load. */
	for (size_t i = 0; i < size / sizeof(*settings); i++)
		find_or_add_gate(&settings[i]);
	has_given_up = false;
	is_watched = watchdog_start(&watchdog);
	if (!is_watched) {
		SAY(AGENT_FAILED, "it cannot start a thread; raise its limit on threads");
		return false;
	}
	extend(list, size);
	python_switch_settle(TICKS_FOR_PYTHON);
	for_each_gate(gate)
		if (gate->is_wanted)
			return true;
	watchdog_stop(&watchdog);
	return false;
}

static void flush(void)
{
	close_in_haste();
	pthread_mutex_lock(&lock);
	answer_watchdog();
	end_all();
	pthread_mutex_unlock(&lock);
}

static void stop(bool exiting)
{
	if (is_watched)
		watchdog_stop(&watchdog);
	if (!exiting)
		python_switch_settle(TICKS_FOR_PYTHON);
}

static void forked(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	for_each_gate(gate) {
		if (gate->is_held)
			*level_of(gate) = TRACEME_CLOSED;
		let_go(gate);
		gate->is_wanted = false;
	}
}

const struct feature traceme_feature = {
	.source = SOURCE_ID_TRACEME,
	.start = start,
	.tick = tick,
	.flush = flush,
	.stop = stop,
	.forked = forked,
	.extend = extend,
};
