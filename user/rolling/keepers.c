/* The table of keepers, and those whose only job is to keep names. */
#include <string.h>

#include "bpf/funcs.h"
#include "bpf/gpu_calls.h"
#include "bpf/scope_calls.h"
#include "bpf/scopes.h"
#include "bpf/traceme.h"
#include "bpf/tracepoints.h"
#include "bpf/usdt.h"
#include "gpu/nvml/records.h"
#include "rolling/keeper.h"
#include "sources/plugins/records.h"

/* It has the open scopes, and shows that nothing is missing between it and the next. */
static void keep_piece(struct past *past, const struct scopes_piece *piece, size_t size)
{
	struct past_key key = key_of(&piece->header, piece->pid, piece->buffer);
	const struct scopes_piece *old = past_find(past, key, NULL);

	if (old && old->header.time > piece->header.time)
		return;
	/* Its thread is then looked up, and so is not brought back if it has ended. */
	past_keep(past, key, WHILE_ALIVE(piece->pid), &piece->header, size)->tid = 0;
}

static void retire_scopes(void *self, struct past *past, const struct record_header *record,
			  size_t size)
{
	const struct scopes_root_record *root = (const void *)record;
	const struct scopes_metadata_record *metadata = (const void *)record;
	bool is_drops = record->kind == SCOPES_DROPPED || record->kind == SCOPES_DROPPED_BEFORE;

	if (record->kind == SCOPES_PIECE && size >= sizeof(struct scopes_piece)) {
		keep_piece(past, (const void *)record, size);
	} else if (is_drops && size >= sizeof(*root)) {
		struct past_key key = { record->source, SCOPES_DROPPED_BEFORE, root->pid,
					root->root };

		past_keep(past, key, WHILE_ALIVE(root->pid), record, size)->kind = key.kind;
	} else if (record->kind == SCOPES_METADATA && size >= sizeof(*metadata)) {
		char name[sizeof(metadata->key) + 1] = "";

		memcpy(name, metadata->key, sizeof(metadata->key));
		past_keep(past, key_of(record, metadata->pid, hash_of_text(name, 0)),
			  WHILE_ALIVE(metadata->pid), record, size);
	}
}

static void cut_scopes(void *self, struct cut *cut, const struct record_header *record, size_t size)
{
	bool is_earlier = record->time <= cut->start && cut->start > cut->origin;
	struct record_header *copy = cut_copy(cut, record, size);

	if (is_earlier && record->kind == SCOPES_DROPPED)
		copy->kind = SCOPES_DROPPED_BEFORE;
}

static void retire_probe(void *self, struct past *past, const struct record_header *record,
			 size_t size)
{
	if (record->source == SOURCE_ID_FUNCS
		    ? record->kind == FUNCS_NAME || record->kind == FUNCS_TRAITS
		    : record->kind == (record->source == SOURCE_ID_USDT ? USDT_SITE
									: SCOPE_CALL_BEGIN_SITE))
		past_keep(past, key_of_content(record, size), FOR_EVER, record, size);
}

static void retire_tracepoint(void *self, struct past *past, const struct record_header *record,
			      size_t size)
{
	if (record->kind == TRACEPOINT_POINTER)
		past_keep(past, key_of_content(record, size), WHILE_ROOM, record, size);
	else if (record->kind != TRACEPOINT_HIT)
		past_add(past, FOR_EVER, record, size);
}

static void retire_gpu_call(void *self, struct past *past, const struct record_header *record,
			    size_t size)
{
	const struct gpu_kernel_name *name = (const void *)record;
	const struct gpu_call *call = (const void *)record;

	if (record->kind == GPU_CALLS_FUNCTION)
		past_keep(past, key_of_content(record, size), FOR_EVER, record, size);
	else if (record->kind == GPU_CALLS_HANDLES_LOST)
		past_keep(past, key_of(record, 0, 0), FOR_EVER, record, size);
	else if (record->kind == GPU_CALLS_KERNEL_NAME && size >= sizeof(*name))
		past_keep(past, key_of(record, name->pid, name->handle), WHILE_ALIVE(name->pid),
			  record, size);
	else if (record->kind == GPU_CALLS_RETURNED && size >= sizeof(*call) &&
		 call->changes_handles)
		past_add(past, WHILE_ALIVE(call->pid), record, size);
}

static void retire_health(void *self, struct past *past, const struct record_header *record,
			  size_t size)
{
	const struct health_readings *message = (const void *)record;
	uint64_t group = 0;

	if (size < sizeof(message->common) ||
	    (record->kind == HEALTH_EVENT && !message->common.status))
		return;
	/* The measures that are read together always come in one order. */
	if (record->kind == HEALTH_READINGS && size > offsetof(struct health_readings, readings))
		group = message->readings[0].measure;
	past_keep(past, key_of(record, message->common.gpu, group), FOR_EVER, record, size);
}

static void retire_traceme(void *self, struct past *past, const struct record_header *record,
			   size_t size)
{
	if (record->kind == TRACEME_THREAD)
		past_keep(past, key_of(record, record->tid, 0), WHILE_ALIVE(record->tid), record,
			  size);
}

static void retire_plugin(void *self, struct past *past, const struct record_header *record,
			  size_t size)
{
	if (record->kind == PLUGIN_NAME || record->kind == PLUGIN_TRACK ||
	    record->kind == PLUGIN_REMARK)
		past_keep(past, key_of_content(record, size), FOR_EVER, record, size);
}

static void cut_plugin(void *self, struct cut *cut, const struct record_header *record, size_t size)
{
	if (record->kind != PLUGIN_LOSS || record->time > cut->start)
		cut_copy(cut, record, size);
}

#define KEEPER(...) (&(const struct keeper){ __VA_ARGS__ })

const struct keeper *const keepers[SOURCE_ID_LIMIT] = {
	[SOURCE_ID_RECORDER] = &own_keeper,
	[SOURCE_ID_SCOPES] = KEEPER(retire_scopes, cut_scopes),
	[SOURCE_ID_FUNCS] = KEEPER(retire_probe),
	[SOURCE_ID_USDT] = KEEPER(retire_probe),
	[SOURCE_ID_SCOPE_CALLS] = KEEPER(retire_probe),
	[SOURCE_ID_SOCKETS] = &flows_keeper,
	[SOURCE_ID_HOST_NET] = &host_net_keeper,
	[SOURCE_ID_IO] = &io_keeper,
	[SOURCE_ID_TRACEPOINTS] = KEEPER(retire_tracepoint),
	[SOURCE_ID_NET_WAITS] = &net_waits_keeper,
	[SOURCE_ID_CUDA] = KEEPER(retire_gpu_call),
	[SOURCE_ID_HIP] = KEEPER(retire_gpu_call),
	[SOURCE_ID_NCCL] = KEEPER(retire_gpu_call),
	[SOURCE_ID_NVML] = KEEPER(retire_health),
	[SOURCE_ID_CUPTI] = &cupti_keeper,
	[SOURCE_ID_GPU_COUNTERS] = &gpu_counters_keeper,
	[SOURCE_ID_SAMPLES] = &stacks_keeper,
	[SOURCE_ID_SLEEPERS] = &sleepers_keeper,
	[SOURCE_ID_PYTHON] = &gil_keeper,
	[SOURCE_ID_PYTHON_CALLS] = &spans_keeper,
	[SOURCE_ID_TRACEME] = KEEPER(retire_traceme),
	[SOURCE_ID_PYTORCH] = &spans_keeper,
	[SOURCE_ID_USD] = &spans_keeper,
	[SOURCE_ID_PLUGINS] = KEEPER(retire_plugin, cut_plugin),
};
