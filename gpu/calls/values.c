#include "gpu/calls/values.h"

#include <string.h>

#include "base/memory.h"
#include "gpu/calls/abi.h"

bool values_fit(const struct gpu_call *record, size_t size)
{
	return size >= sizeof(*record) &&
	       (size - sizeof(*record)) / sizeof(uint64_t) >=
		       (size_t)record->arguments + record->fields + record->outputs;
}

bool values_succeeded(struct values values)
{
	int result = values.record->result;

	return values.record->header.kind == GPU_CALLS_RETURNED &&
	       (!result || (values.call->api == API_NCCL && result == ncclInProgress));
}

bool values_get(struct values values, place at, uint64_t *value)
{
	const struct gpu_call *record = values.record;
	size_t size = at & PLACE_NARROW ? sizeof(uint32_t) : sizeof(uint64_t);
	size_t first = 0, count = at & PLACE_ARGUMENTS ? record->arguments : 0;

	if (at & PLACE_FIELDS) {
		first = record->arguments;
		count = record->fields;
	} else if (at & PLACE_OUTPUTS && values_succeeded(values)) {
		first = record->arguments + record->fields;
		count = record->outputs;
	}
	*value = 0;
	if ((at & PLACE_OFFSET) + size > count * sizeof(uint64_t))
		return false;
	memcpy(value, (const char *)(record + 1) + first * sizeof(uint64_t) + (at & PLACE_OFFSET),
	       size);
	return true;
}

const struct element_type *values_element_type(struct values values)
{
	static const struct element_type types[] = {
		[ncclInt8] = { "int8", 1 },
		[ncclUint8] = { "uint8", 1 },
		[ncclInt32] = { "int32", 4 },
		[ncclUint32] = { "uint32", 4 },
		[ncclInt64] = { "int64", 8 },
		[ncclUint64] = { "uint64", 8 },
		[ncclFloat16] = { "float16", 2 },
		[ncclFloat32] = { "float32", 4 },
		[ncclFloat64] = { "float64", 8 },
		[ncclBfloat16] = { "bfloat16", 2 },
		[ncclFloat8e4m3] = { "float8_e4m3", 1 },
		[ncclFloat8e5m2] = { "float8_e5m2", 1 },
	};
	uint64_t type;

	if (!values_get(values, values.call->at.type, &type) || type >= ARRAY_SIZE(types))
		return NULL;
	return &types[type];
}

static bool multiply(struct values values, place at, uint64_t *product)
{
	uint64_t factor;

	return !at || (values_get(values, at, &factor) &&
		       !__builtin_mul_overflow(*product, factor, product));
}

bool values_bytes(struct values values, uint64_t *bytes)
{
	const struct places *at = &values.call->at;
	const struct element_type *type = values_element_type(values);
	uint64_t from_array, to_array;

	if (type) {
		*bytes = type->bytes;
		return multiply(values, at->count, bytes);
	}
	values_get(values, at->from_array, &from_array);
	values_get(values, at->to_array, &to_array);
	*bytes = values.call->unit ?: 1;
	/* With an array, the width is in elements, whose size only the array knows. */
	return at->size && !from_array && !to_array && multiply(values, at->size, bytes) &&
	       multiply(values, at->height, bytes) && multiply(values, at->depth, bytes);
}
