/*
 * Points the slots of one loaded table at their landings, and back. Only a table that has started
 * and found no tool is written, since NVTX never touches that again. The words go in one at a time,
 * and the program is sound with any number of them in place.
 */
#pragma once

#include "gpu/nvtx/landings.h"

struct patch {
	pid_t pid;
	const struct nvtx_table *table;
	uint64_t bias;
	uint64_t slots[SLOT_COUNT]; /* as they are to be; all 0 until patch_plan */
	bool planned;
};

enum table_state {
	TABLE_ABSENT, /* unloaded, or not yet relocated */
	TABLE_FRESH,  /* its first call has not finished */
	TABLE_EMPTY,
	TABLE_FILLED, /* by a tool, or by ebprof */
};

enum table_state patch_read(const struct patch *patch, union table_image *live);
/* The echoes are the process's addresses. */
void patch_plan(struct patch *patch, const struct landings *landings, const struct echoes *echoes);
size_t patch_size(const struct patch *patch);
/* Whether a start returns its argument, which then identifies the range at its end. */
bool patch_echoes(const struct patch *patch, const struct landings *landings,
		  const struct nvtx_call *call);

/* Whether a slot holds something that the plan would not put there. */
bool patch_is_foreign(const struct patch *patch, const union table_image *live);
bool patch_is_whole(const struct patch *patch, const union table_image *live);

/* -ECANCELED if the table went away or changed hands meanwhile. */
int patch_apply(const struct patch *patch);
/* Empties the slots that hold what the plan puts there. */
int patch_undo(const struct patch *patch);
