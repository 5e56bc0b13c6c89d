/* The queues of one copy of TraceMe's recorder. Only whoever holds its gate may empty them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "agent/traceme/settings.h"

/* It lives as long as the process, since the framework keeps a pointer to it. */
struct queues {
	struct traceme_settings settings;
	uint64_t opened; /* when the gate was; the caller sets it */
	bool is_checked, hashes_threads;
	bool *keeps_dead_threads; /* the registry's own flag, or NULL */
	void (*before_profiler)(struct queues *queues);
};

static inline void *queues_symbol(const struct queues *queues, enum traceme_symbol symbol)
{
	uint64_t address = queues->settings.symbols[symbol];

	return address ? (void *)(queues->settings.load_bias + address) : NULL;
}

/* From now on, this is called just before the framework's own profiler starts. Call it once. */
void queues_watch_profiler(struct queues *queues, void (*before_profiler)(struct queues *queues));

/* Empties them, with nothing being recorded. False if an event of ours does not come back whole. */
bool queues_begin(struct queues *queues);
/* Sends their events to ebprof, and returns about how many bytes those took. */
size_t queues_drain(struct queues *queues, bool is_last);
