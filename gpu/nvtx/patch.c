#include "gpu/nvtx/patch.h"

#include <string.h>

#include "gpu/nvtx/guarded_write.h"
#include "target/process.h"

struct slot_change {
	const struct patch *patch;
	int slot;
};

enum table_state patch_read(const struct patch *patch, union table_image *live)
{
	uint64_t address = patch->bias + patch->table->address;
	uint32_t state;
	pid_t tid = patch->pid;

	/* The state first: NVTX sets it after the slots. */
	if (process_read_memory(tid, address, &state, sizeof(state)) &&
	    process_read_memory(tid = process_live_thread(tid), address, &state, sizeof(state)))
		return TABLE_ABSENT;
	if (process_read_memory(tid, address, live, sizeof(*live)) ||
	    !nvtx_table_matches(patch->table, patch->bias, live))
		return TABLE_ABSENT;
	if (state != NVTX_INIT_STATE_COMPLETE || live->globals.initState != state)
		return TABLE_FRESH;
	for (int slot = 0; slot < SLOT_COUNT; slot++)
		if (live->words[FIRST_SLOT + slot])
			return TABLE_FILLED;
	return TABLE_EMPTY;
}

void patch_plan(struct patch *patch, const struct landings *landings, const struct echoes *echoes)
{
	for_each_nvtx_call(call) {
		uint64_t *result = &patch->slots[call->landing];

		if (call == landings->spared)
			continue;
		patch->slots[call->slot] =
			patch->bias + nvtx_first_call(patch->table, call->landing);
		if (call->site.action == NVTX_PUSH || call->site.action == NVTX_POP)
			*result = patch->bias + landings->depth;
		else if (call->site.action == NVTX_START)
			*result = echoes->of_argument[call->site.has_domain]
					  ?: patch->bias + landings->zero;
	}
	patch->planned = true;
}

size_t patch_size(const struct patch *patch)
{
	size_t count = 0;

	for (int slot = 0; slot < SLOT_COUNT; slot++)
		count += patch->slots[slot] != 0;
	return count;
}

bool patch_echoes(const struct patch *patch, const struct landings *landings,
		  const struct nvtx_call *call)
{
	return call->site.action == NVTX_START &&
	       patch->slots[call->landing] != patch->bias + landings->zero;
}

bool patch_is_foreign(const struct patch *patch, const union table_image *live)
{
	for (int slot = 0; slot < SLOT_COUNT; slot++)
		if (live->words[FIRST_SLOT + slot] &&
		    live->words[FIRST_SLOT + slot] != patch->slots[slot])
			return true;
	return false;
}

bool patch_is_whole(const struct patch *patch, const union table_image *live)
{
	return memcmp(live->words + FIRST_SLOT, patch->slots, sizeof(patch->slots)) == 0;
}

static bool may_fill(const void *context)
{
	const struct slot_change *change = context;
	union table_image live;

	return patch_read(change->patch, &live) >= TABLE_EMPTY &&
	       !patch_is_foreign(change->patch, &live);
}

static bool may_empty(const void *context)
{
	const struct slot_change *change = context;
	union table_image live;

	return patch_read(change->patch, &live) == TABLE_FILLED &&
	       live.words[FIRST_SLOT + change->slot] == change->patch->slots[change->slot];
}

static int write_slot(const struct patch *patch, pid_t tid, int slot, bool fill)
{
	struct slot_change change = { patch, slot };

	if (!patch->slots[slot] || (!fill && !may_empty(&change)))
		return 0;
	return guarded_write(tid, patch->bias + nvtx_slot_address(patch->table, slot),
			     fill ? patch->slots[slot] : 0, fill ? may_fill : may_empty, &change);
}

int patch_apply(const struct patch *patch)
{
	pid_t tid = process_live_thread(patch->pid);
	int failure = 0;

	for_each_nvtx_call(call)
		failure = failure ?: write_slot(patch, tid, call->landing, true);
	for_each_nvtx_call(call)
		failure = failure ?: write_slot(patch, tid, call->slot, true);
	return failure;
}

int patch_undo(const struct patch *patch)
{
	pid_t tid = process_live_thread(patch->pid);
	int failure = 0;

	for (int i = NVTX_CALL_COUNT; i--;)
		failure = write_slot(patch, tid, nvtx_calls[i].slot, false) ?: failure;
	for_each_nvtx_call(call)
		failure = write_slot(patch, tid, call->landing, false) ?: failure;
	return failure;
}
