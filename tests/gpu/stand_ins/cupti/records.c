/* Writes each record in the newest form that the toolkit's headers have. */
#include <string.h>

#include "tool.h"

#if CUPTI_API_VERSION >= 130500
typedef CUpti_ActivityKernel13 kernel_record;
typedef CUpti_ActivityMemcpy7 copy_record;
typedef CUpti_ActivityMemcpyPtoP5 peer_copy_record;
typedef CUpti_ActivityMemset5 memset_record;
#else
#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 kernel_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#endif
#if CUPTI_API_VERSION >= 26
typedef CUpti_ActivityMemcpy6 copy_record;
#else
typedef CUpti_ActivityMemcpy5 copy_record;
#endif
typedef CUpti_ActivityMemcpyPtoP4 peer_copy_record;
typedef CUpti_ActivityMemset4 memset_record;
#endif

#define HOUR_NS 3600000000000

static const uint8_t memory_kinds[] = {
	[SIM_PAGEABLE] = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
	[SIM_PINNED] = CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
	[SIM_DEVICE] = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
	[SIM_MANAGED] = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED,
};

static _Atomic uint64_t last_start;

CUpti_ActivityKind record_kind(const struct sim_work *work)
{
	static const CUpti_ActivityKind kinds[] = {
		[SIM_KERNEL] = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
		[SIM_COPY] = CUPTI_ACTIVITY_KIND_MEMCPY,
		[SIM_PEER_COPY] = CUPTI_ACTIVITY_KIND_MEMCPY2,
		[SIM_MEMSET] = CUPTI_ACTIVITY_KIND_MEMSET,
	};

	return kinds[work->kind];
}

size_t record_size(CUpti_ActivityKind kind)
{
	switch (kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
	case CUPTI_ACTIVITY_KIND_OVERHEAD: /* these two take the place of a kernel's */
	case CUPTI_ACTIVITY_KIND_RUNTIME:
		return sizeof(kernel_record);
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		return sizeof(copy_record);
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		return sizeof(peer_copy_record);
	case CUPTI_ACTIVITY_KIND_MEMSET:
		return sizeof(memset_record);
	default:
		return 0;
	}
}

static bool is_named(const struct sim_work *work, const char *name)
{
	return work->name && !strcmp(work->name, name);
}

bool record_is_dropped(const struct sim_work *work)
{
	last_start = work->start;
	return is_named(work, "dropped");
}

/* When the work that was queued last truly starts. */
long sim_cupti_last_start(long unused)
{
	return last_start;
}

struct times {
	uint64_t start, end;
};

static struct times times_of(const struct sim_work *work)
{
	struct times right = { clock_stamp(work->start), clock_stamp(work->end) };
	int64_t shift = is_named(work, "just_before_launch")   ? -20000000
			: is_named(work, "long_before_launch") ? -HOUR_NS
			: is_named(work, "in_the_future")      ? HOUR_NS
							       : 0;

	if (is_named(work, "never_ends"))
		return (struct times){ right.start, 0 };
	if (work->end > sim_now() || is_named(work, "zero_times"))
		return (struct times){ 0 };
	if (is_named(work, "reversed"))
		return (struct times){ right.end, right.start };
	return (struct times){ right.start + shift, right.end + shift };
}

#define COMMON_FIELDS                                                                   \
	.kind = record_kind(work), .start = times.start, .end = times.end,              \
	.deviceId = work->device, .contextId = work->context, .streamId = work->stream, \
	.correlationId = correlation, .graphId = work->graph, .graphNodeId = work->node
#define COPY_FIELDS \
	.bytes = work->bytes, .srcKind = memory_kinds[work->from], .dstKind = memory_kinds[work->to]

static kernel_record kernel_of(const struct sim_work *work, struct times times,
			       uint32_t correlation)
{
	kernel_record kernel = {
		COMMON_FIELDS,
		.name = is_named(work, "nameless") ? NULL : work->name,
		.gridX = work->grid[0],
		.gridY = work->grid[1],
		.gridZ = work->grid[2],
		.blockX = work->block[0],
		.blockY = work->block[1],
		.blockZ = work->block[2],
		.registersPerThread = 40,
		.staticSharedMemory = 1024,
		.dynamicSharedMemory = work->dynamic_shared,
	};

	if (is_named(work, "other_layout"))
		memset((char *)&kernel + sizeof(kernel.kind), 0xa5,
		       sizeof(kernel) - sizeof(kernel.kind));
	if (is_named(work, "invalid_kind"))
		kernel.kind = CUPTI_ACTIVITY_KIND_INVALID;
	if (is_named(work, "stray_kind"))
		kernel.kind = CUPTI_ACTIVITY_KIND_OVERHEAD;
	if (is_named(work, "call_kind"))
		kernel.kind = CUPTI_ACTIVITY_KIND_RUNTIME;
	return kernel;
}

static uint8_t direction_of(const struct sim_work *work)
{
	if (work->from < SIM_DEVICE)
		return work->to < SIM_DEVICE ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOH
					     : CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
	return work->to < SIM_DEVICE ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
				     : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD;
}

void record_write(void *record, const struct sim_work *work, uint32_t correlation)
{
	struct times times = times_of(work);

	if (work->kind == SIM_KERNEL)
		*(kernel_record *)record = kernel_of(work, times, correlation);
	else if (work->kind == SIM_COPY)
		*(copy_record *)record =
			(copy_record){ COMMON_FIELDS, COPY_FIELDS, .copyKind = direction_of(work) };
	else if (work->kind == SIM_PEER_COPY)
		*(peer_copy_record *)record = (peer_copy_record){
			COMMON_FIELDS,
			COPY_FIELDS,
			.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP,
			.srcDeviceId = work->from_device,
			.dstDeviceId = work->to_device,
		};
	else
		*(memset_record *)record = (memset_record){ COMMON_FIELDS, .bytes = work->bytes,
							    .memoryKind = memory_kinds[work->to] };
}
