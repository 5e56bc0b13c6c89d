/*
 * Trace scopes for C and C++, with nothing to link. They cost a load and a branch until ebprof
 * attaches. Everything here may be used in any thread, in a signal handler and after fork.
 *
 *	void train_step(int step)
 *	{
 *		EBPROF_STEP("train", step);
 *		{
 *			EBPROF_SCOPE_CAT("io", "read_batch");
 *			...
 *		}
 *	}
 *
 * With -DEBPROF_DISABLE, and on anything but x86-64 Linux, it all compiles to nothing. Arguments
 * are evaluated once in every case, so that a program does the same whether or not it is recorded.
 *
 * With -DEBPROF_NVTX, spans and instants also go to NVTX, for Nsight. That needs NVIDIA's
 * <nvtx3/nvToolsExt.h>, whose first call is not safe in a signal handler.
 */
#ifndef EBPROF_TRACE_H
#define EBPROF_TRACE_H

#ifdef __cplusplus
/* It is written in C, which some C++ warnings object to. */
#pragma GCC system_header
#endif

#include "detail/types.h"

/* A span that ends with its block. These take string literals or __func__, and cost least. */
#define EBPROF_SCOPE(name) EBPROF_SCOPE_CAT("scope", name)
#define EBPROF_SCOPE_CAT(category, name) EBPROF_LITERAL_SCOPE(category, name, __COUNTER__)

/* From here on, text is copied at once, so it may be made at run time. */

/* Spans that end with their block. */
#define EBPROF_SCOPE_NAMED(category, name) \
	EBPROF_END_WITH_BLOCK(ebprof_begin_block(category, name, 0, 0))
/* EBPROF_SCOPE_ARGS("io", "read", ebprof_uint("bytes", size), ebprof_text("path", path)); */
#define EBPROF_SCOPE_ARGS(category, name, ...) \
	EBPROF_END_WITH_BLOCK(EBPROF_WITH_ARGS(ebprof_begin_block, category, name, __VA_ARGS__))
/* One iteration of the job. Reports and XProf's step time are made from these. */
#define EBPROF_STEP(name, step_number) \
	EBPROF_SCOPE_ARGS("step", name, ebprof_int("step_num", step_number))
#define EBPROF_TRANSFER(name, bytes, direction)                            \
	EBPROF_SCOPE_ARGS("gpu_memcpy", name, ebprof_uint("bytes", bytes), \
			  ebprof_text("direction", direction))
#define EBPROF_COLLECTIVE(name, bytes) EBPROF_SCOPE_ARGS("nccl", name, ebprof_uint("bytes", bytes))

#define EBPROF_HOST_TO_DEVICE "HtoD"
#define EBPROF_DEVICE_TO_HOST "DtoH"
#define EBPROF_DEVICE_TO_DEVICE "DtoD"

#define EBPROF_INSTANT(name) ebprof_instant("scope", name, 0, 0)
#define EBPROF_INSTANT_ARGS(category, name, ...) \
	EBPROF_WITH_ARGS(ebprof_instant, category, name, __VA_ARGS__)
#define EBPROF_COUNTER(name, value) ebprof_counter(name, EBPROF_CAST(double, value))

/* Whether ebprof is attached: a guard for work that is done only to describe an event. */
EBPROF_INLINE int ebprof_enabled(void)
{
	return EBPROF_ATTACHED();
}

/* Typed arguments. An event keeps its first 16. */

EBPROF_INLINE struct ebprof_arg ebprof_uint(const char *key, __UINT64_TYPE__ value)
{
	struct ebprof_arg arg = { key, value, EBPROF_ARG_UINT };

	return arg;
}

EBPROF_INLINE struct ebprof_arg ebprof_int(const char *key, __INT64_TYPE__ value)
{
	struct ebprof_arg arg = { key, (ebprof_u64)value << 1 ^ (ebprof_u64)(value >> 63),
				  EBPROF_ARG_INT };

	return arg;
}

EBPROF_INLINE struct ebprof_arg ebprof_double(const char *key, double value)
{
	struct ebprof_arg arg = { key, 0, EBPROF_ARG_DOUBLE };

	__builtin_memcpy(&arg.bits, &value, sizeof(value));
	return arg;
}

EBPROF_INLINE struct ebprof_arg ebprof_bool(const char *key, int value)
{
	struct ebprof_arg arg = { key, value != 0, EBPROF_ARG_BOOL };

	return arg;
}

EBPROF_INLINE struct ebprof_arg ebprof_text(const char *key, const char *value)
{
	struct ebprof_arg arg = { key, (__UINTPTR_TYPE__)value, EBPROF_ARG_TEXT };

	return arg;
}

/* A span on this thread's track, until ebprof_end. */
EBPROF_INLINE struct ebprof_span ebprof_begin(const char *category, const char *name,
					      const struct ebprof_arg *args, unsigned arg_count)
{
	return ebprof_begin_until_end(EBPROF_TAG_BEGIN, category, name, args, arg_count);
}

/* A span on a track of the process. It may overlap others, and end on any thread. */
EBPROF_INLINE struct ebprof_span ebprof_begin_async(const char *category, const char *name,
						    const struct ebprof_arg *args,
						    unsigned arg_count)
{
	return ebprof_begin_until_end(EBPROF_TAG_BEGIN_ASYNC, category, name, args, arg_count);
}

/* A zeroed span is ignored. */
EBPROF_INLINE void ebprof_end(struct ebprof_span span)
{
	EBPROF_IF_NVTX(ebprof_nvtx_end(span));
	ebprof_end_event(span);
}

EBPROF_INLINE void ebprof_instant(const char *category, const char *name,
				  const struct ebprof_arg *args, unsigned arg_count)
{
	EBPROF_IF_NVTX(ebprof_nvtx_mark(name, args, arg_count));
	ebprof_event(EBPROF_TAG_INSTANT, category, name, args, arg_count);
}

EBPROF_INLINE void ebprof_counter(const char *name, double value)
{
	struct ebprof_arg arg = ebprof_double(0, value);

	ebprof_event(EBPROF_TAG_COUNTER, 0, name, &arg, 1);
}

/* Work that a device has just finished, with the duration that the device measured. */
EBPROF_INLINE void ebprof_kernel(const char *name, unsigned device, unsigned stream,
				 __UINT64_TYPE__ duration_ns)
{
	struct ebprof_arg args[] = { ebprof_uint(0, device), ebprof_uint(0, stream),
				     ebprof_uint(0, duration_ns) };

	ebprof_event(EBPROF_TAG_KERNEL, 0, name, args, 3);
}

/* The address is only noted, never read. */
#define ebprof_alloc(allocator, address, bytes) EBPROF_MEMORY("alloc", allocator, address, bytes)
#define ebprof_free(allocator, address, bytes) EBPROF_MEMORY("free", allocator, address, bytes)

/*
 * Describes the process, also to an ebprof that attaches later. Returns 0 if the value could not
 * be kept for that: each program or library has room for 32 keys.
 */
EBPROF_INLINE int ebprof_metadata(const char *key, const char *value)
{
	struct ebprof_arg arg = ebprof_text(key, value);
	int stored = ebprof_store_metadata(key, value);

	ebprof_event(EBPROF_TAG_METADATA, 0, 0, &arg, 1);
	return stored;
}

#endif
