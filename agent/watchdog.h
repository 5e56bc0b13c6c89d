/*
 * Guards a gate that makes a framework queue events in its own memory. The agent's thread drains
 * them, but it may be held up, as by another feature's slow start. So a thread of the watchdog's
 * own closes the gate. All calls are for the agent's thread.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* A static, with only `close_gates` set. It needs no care in a fork. */
struct watchdog {
	/*
	 * Called at most once, when a drain is overdue and the process grows, or long overdue.
	 * It must not wait for anything.
	 */
	void (*close_gates)(void);
	pthread_t thread;
	unsigned meals;
	bool fired, stopping;
};

/* False if no thread can be started. The gate must then stay closed. */
bool watchdog_start(struct watchdog *watchdog);
/* The queues were emptied just now. It is due at least ten times a second. */
void watchdog_feed(struct watchdog *watchdog);
bool watchdog_has_fired(const struct watchdog *watchdog);
void watchdog_stop(struct watchdog *watchdog);
