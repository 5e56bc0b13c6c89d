#include "agent/usd/gate.h"

#include <pthread.h>

#include "agent/usd/library.h"

/* A scope that outlasts this many periods of ours is given to the program. */
#define PERIODS 256
#define NOT_ENDED UINT64_MAX

struct period {
	_Atomic uint64_t start, end;
};

static struct {
	pthread_mutex_t lock; /* for changes; readers take none */
	int *place;
	bool held;
	_Atomic bool wanted;
	_Atomic uint64_t period_count;
	struct period periods[PERIODS];
} gate = { PTHREAD_MUTEX_INITIALIZER };

static struct period *period(uint64_t number)
{
	return &gate.periods[number % PERIODS];
}

bool gate_was_ours(uint64_t tick)
{
	uint64_t count = gate.period_count;

	for (uint64_t back = 1; back <= count && back < PERIODS; back++)
		if (tick >= period(count - back)->start)
			return tick < period(count - back)->end;
	return false;
}

bool gate_is_ours(void)
{
	return period(gate.period_count - 1)->end == NOT_ENDED;
}

bool gate_was_ever_ours(void)
{
	return gate.period_count;
}

bool gate_is_wanted_by_program(void)
{
	return gate.wanted;
}

static void end_period(void)
{
	if (gate_is_ours())
		period(gate.period_count - 1)->end = usd.now();
}

static void apply(void)
{
	if (gate.wanted) {
		end_period();
	} else if (gate.held && !gate_is_ours()) {
		period(gate.period_count)->start = usd.now();
		period(gate.period_count)->end = NOT_ENDED;
		gate.period_count++;
	}
	__atomic_store_n(gate.place, gate.wanted || gate.held, __ATOMIC_SEQ_CST);
}

void gate_locate(int *place)
{
	gate.place = place;
}

void gate_set_for_program(void *collector, bool on)
{
	pthread_mutex_lock(&gate.lock);
	gate.wanted = on;
	apply();
	pthread_mutex_unlock(&gate.lock);
}

void gate_hold(void)
{
	pthread_mutex_lock(&gate.lock);
	gate.wanted = __atomic_load_n(gate.place, __ATOMIC_SEQ_CST);
	gate.held = true;
	apply();
	pthread_mutex_unlock(&gate.lock);
}

void gate_release(void)
{
	pthread_mutex_lock(&gate.lock);
	/* Closed first: a fork may come between the two. */
	__atomic_store_n(gate.place, gate.wanted, __ATOMIC_SEQ_CST);
	__atomic_store_n(&gate.held, false, __ATOMIC_SEQ_CST);
	pthread_mutex_unlock(&gate.lock);
}

void gate_disown(void)
{
	pthread_mutex_lock(&gate.lock);
	end_period();
	pthread_mutex_unlock(&gate.lock);
}

void gate_forked(void)
{
	gate.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	if (gate.held)
		*gate.place = gate.wanted;
	gate.held = false;
	end_period();
}
