/*
 * What a rolling window must know about a source's records. A source needs no keeper if each of its
 * records stands alone. Check `size`, since a target can write what its agent sends.
 */
#pragma once

#include "rolling/cut.h"

/* Any may be NULL. */
struct keeper {
	/* As it leaves the window: keeps it, if later records will need it. */
	void (*retire)(void *self, struct past *past, const struct record_header *record,
		       size_t size);
	/* Gets the kept records and then the window's, and writes them. NULL copies them. */
	void (*cut)(void *self, struct cut *cut, const struct record_header *record, size_t size);
	void (*finish)(void *self, struct cut *cut);
	/* As it enters the window, if ebprof itself wrote it. */
	void (*arrive)(void *self, const struct record_header *record, size_t size);
	void *(*create)(void);
	void (*destroy)(void *self);
};

extern const struct keeper *const keepers[SOURCE_ID_LIMIT];
extern const struct keeper own_keeper, stacks_keeper, sleepers_keeper, flows_keeper,
	host_net_keeper, io_keeper, net_waits_keeper, gil_keeper, cupti_keeper, gpu_counters_keeper,
	spans_keeper;
