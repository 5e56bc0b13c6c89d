#include "gpu/calls/arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "gpu/calls/abi.h"
#include "gpu/calls/results.h"
#include "timeline/vocabulary.h"

/* cudaStreamPerThread and hipStreamPerThread, which are macros. */
#define STREAM_PER_THREAD 2

void arguments_add(struct arguments *arguments, struct field field)
{
	if (field.type != FIELD_UNKNOWN && arguments->count < EVENT_MAX_ARGS - 1)
		arguments->items[arguments->count++] = field;
}

static void add_hex(struct arguments *arguments, const char *key, uint64_t value)
{
	char *text = arguments->texts[arguments->count];

	snprintf(text, sizeof(arguments->texts[0]), "0x%" PRIx64, value);
	arguments_add(arguments, field_text(key, text));
}

static void add_handle(struct arguments *arguments, struct values values, const char *key, place at)
{
	uint64_t value;

	if (values_get(values, at, &value))
		add_hex(arguments, key, value);
}

static void add_uint(struct arguments *arguments, struct values values, const char *key, place at)
{
	uint64_t value;

	if (values_get(values, at, &value))
		arguments_add(arguments, field_uint(key, value));
}

static void add_int(struct arguments *arguments, struct values values, const char *key, place at)
{
	uint64_t value;

	if (values_get(values, at, &value))
		arguments_add(arguments, field_int(key, (int32_t)value));
}

static bool read_dims(struct values values, place at, uint64_t dims[3])
{
	unsigned stride = values.call->separate_dims ? sizeof(uint64_t) : sizeof(uint32_t);

	return values_get(values, at, &dims[0]) && values_get(values, at + stride, &dims[1]) &&
	       values_get(values, at + 2 * stride, &dims[2]);
}

static void add_dims(struct arguments *arguments, const char *key, const uint64_t dims[3])
{
	char *text = arguments->texts[arguments->count];

	snprintf(text, sizeof(arguments->texts[0]), "%u,%u,%u", (unsigned)dims[0],
		 (unsigned)dims[1], (unsigned)dims[2]);
	arguments_add(arguments, field_text(key, text));
}

static void describe_launch(struct arguments *arguments, struct values values)
{
	const struct places *at = &values.call->at;
	uint64_t grid[3], block[3];

	if (!read_dims(values, at->grid, grid) || !read_dims(values, at->block, block))
		return;
	for (int i = 0; i < 3 && values.call->grid_of_threads; i++)
		grid[i] = block[i] ? (grid[i] + block[i] - 1) / block[i] : 0;
	add_dims(arguments, KEY_GRID, grid);
	add_dims(arguments, KEY_BLOCK, block);
	add_uint(arguments, values, KEY_DYNAMIC_SHARED, at->shared);
}

static bool is_on_device(uint64_t memory_type)
{
	return memory_type == CU_MEMORYTYPE_DEVICE || memory_type == CU_MEMORYTYPE_ARRAY;
}

/* NULL where the caller left it to the driver. */
static const char *direction_of(struct values values)
{
	static const char *const kinds[] = { [cudaMemcpyHostToHost] = "HtoH",
					     [cudaMemcpyHostToDevice] = "HtoD",
					     [cudaMemcpyDeviceToHost] = "DtoH",
					     [cudaMemcpyDeviceToDevice] = "DtoD" };
	const struct places *at = &values.call->at;
	uint64_t kind, from, to;

	if (values_get(values, at->copy_kind, &kind))
		return kind < ARRAY_SIZE(kinds) ? kinds[kind] : NULL;
	if (values_get(values, at->from_device, &from) && values_get(values, at->to_device, &to))
		return from == to ? "DtoD" : "PtoP";
	if (!values_get(values, at->from_type, &from) || !values_get(values, at->to_type, &to))
		return values.call->direction;
	if (from == CU_MEMORYTYPE_HOST)
		return to == CU_MEMORYTYPE_HOST ? "HtoH" : is_on_device(to) ? "HtoD" : NULL;
	if (is_on_device(from))
		return to == CU_MEMORYTYPE_HOST ? "DtoH" : is_on_device(to) ? "DtoD" : NULL;
	return NULL;
}

static void describe_memory(struct arguments *arguments, struct values values)
{
	const struct places *at = &values.call->at;
	uint64_t bytes;

	if (values_bytes(values, &bytes))
		arguments_add(arguments, field_uint(KEY_BYTES, bytes));
	arguments_add(arguments, field_text(KEY_DIRECTION, direction_of(values)));
	add_uint(arguments, values, "from_device", at->from_device);
	add_uint(arguments, values, KEY_TO_DEVICE, at->to_device);
	add_uint(arguments, values, "copies", at->copies);
	add_uint(arguments, values, KEY_ADDRESS, at->address);
	add_handle(arguments, values, "memory_handle", at->handle);
}

static void describe_collective(struct arguments *arguments, struct values values)
{
	static const char *const reductions[] = { [ncclSum] = "sum",
						  [ncclProd] = "prod",
						  [ncclMax] = "max",
						  [ncclMin] = "min",
						  [ncclAvg] = "avg" };
	const struct places *at = &values.call->at;
	const struct element_type *type = values_element_type(values);
	uint64_t reduction;

	add_uint(arguments, values, KEY_COUNT, at->count);
	arguments_add(arguments, field_text("type", type ? type->name : NULL));
	if (values_get(values, at->reduction, &reduction))
		arguments_add(arguments, field_text("reduction", reduction < ARRAY_SIZE(reductions)
									 ? reductions[reduction]
									 : "custom"));
	add_int(arguments, values, "root", at->root);
	add_int(arguments, values, "peer_rank", at->peer);
	add_handle(arguments, values, "communicator", at->communicator);
	add_handle(arguments, values, "parent_communicator", at->parent);
	add_int(arguments, values, "rank", at->rank);
	add_int(arguments, values, "ranks", at->ranks);
	add_int(arguments, values, "color", at->color);
}

void arguments_describe(struct arguments *arguments, struct values values)
{
	const struct call *call = values.call;
	int result = values.record->result;
	uint64_t stream;

	describe_launch(arguments, values);
	describe_memory(arguments, values);
	if (call->api == API_NCCL)
		describe_collective(arguments, values);
	add_handle(arguments, values, "graph_handle", call->at.graph);
	add_handle(arguments, values, "event_handle", call->at.event);
	if (values_get(values, call->at.stream, &stream))
		add_hex(arguments, KEY_STREAM_HANDLE,
			stream || !call->per_thread ? stream : STREAM_PER_THREAD);
	if (values.record->header.kind != GPU_CALLS_RETURNED)
		return;
	arguments_add(arguments, field_int(KEY_RESULT, result));
	if (!values_succeeded(values))
		arguments_add(arguments, field_text("error", result_name(call->api, result)));
}
