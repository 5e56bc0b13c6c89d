#include "agent/cupti/records.h"

#include <string.h>

#include "agent/cupti/calls.h"
#include "agent/cupti/facts.h"
#include "agent/cupti/sharing.h"
#include "bpf/cupti.h"

#define BATCH_ITEMS 32
#define NEWEST_CHECKED_VERSION 1305
#define MOST_THREADS_IN_A_BLOCK 4096

struct batch {
	struct cupti_batch head;
	struct cupti_work items[BATCH_ITEMS];
};

static _Atomic bool dependent_work;

/* Every kind of record has these, each in its own place. */
#define WORK_OF(record, its_type)                                                               \
	((struct cupti_work){ (record)->start, (record)->end,                                   \
			      calls_launch_time((record)->correlationId), its_type,             \
			      (record)->correlationId, (record)->deviceId, (record)->contextId, \
			      (record)->streamId, (record)->graphId })

/* Before its name is followed, in a release that is newer than those whose layout was checked. */
static bool looks_like_a_kernel(const CUpti_ActivityKernel9 *kernel)
{
	uint64_t threads = (uint64_t)kernel->blockX * kernel->blockY * kernel->blockZ;

	return kernel->deviceId < (uint32_t)cupti.library->device_count && kernel->gridX &&
	       kernel->gridY && kernel->gridZ && threads && threads <= MOST_THREADS_IN_A_BLOCK &&
	       (uintptr_t)kernel->name >> 56 == 0 && (uintptr_t)kernel->name >> 16 != 0;
}

/* Some builds of NCCL have one kernel for everything. */
static bool may_receive(const char *name)
{
	return name && memmem(name, strnlen(name, 16), "nccl", 4) &&
	       (strstr(name, "SendRecv") || strstr(name, "Generic"));
}

static struct cupti_work read_kernel(const CUpti_ActivityKernel9 *kernel)
{
	if (cupti.library->version > NEWEST_CHECKED_VERSION && !looks_like_a_kernel(kernel))
		return (struct cupti_work){ 0 };

	struct cupti_work work = WORK_OF(kernel, CUPTI_WORK_KERNEL);

	if (may_receive(kernel->name))
		dependent_work = true;
	work.kernel = (typeof(work.kernel)){
		facts_name(kernel->name),
		{ kernel->gridX, kernel->gridY, kernel->gridZ },
		{ kernel->blockX, kernel->blockY, kernel->blockZ },
		kernel->staticSharedMemory,
		kernel->dynamicSharedMemory,
		kernel->registersPerThread,
	};
	return work;
}

static struct cupti_work read_copy(const CUpti_ActivityMemcpy5 *copy)
{
	struct cupti_work work = WORK_OF(copy, CUPTI_WORK_COPY);

	work.memory =
		(typeof(work.memory)){ copy->bytes, copy->copyKind, copy->srcKind, copy->dstKind };
	return work;
}

static struct cupti_work read_peer_copy(const CUpti_ActivityMemcpyPtoP4 *copy)
{
	struct cupti_work work = WORK_OF(copy, CUPTI_WORK_PEER_COPY);

	work.memory = (typeof(work.memory)){ copy->bytes,   copy->copyKind,    copy->srcKind,
					     copy->dstKind, copy->srcDeviceId, copy->dstDeviceId };
	return work;
}

static struct cupti_work read_memset(const CUpti_ActivityMemset4 *memset)
{
	struct cupti_work work = WORK_OF(memset, CUPTI_WORK_MEMSET);

	work.memory = (typeof(work.memory)){ memset->bytes, .to_kind = memset->memoryKind };
	return work;
}

static bool read_record(const CUpti_Activity *record, struct cupti_work *work)
{
	switch (record->kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		*work = read_kernel((const void *)record);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		*work = read_copy((const void *)record);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		*work = read_peer_copy((const void *)record);
		return true;
	case CUPTI_ACTIVITY_KIND_MEMSET:
		*work = read_memset((const void *)record);
		return true;
	default:
		return false;
	}
}

static void send_batch(struct batch *batch)
{
	size_t size = sizeof(batch->head) + batch->head.count * sizeof(*batch->items);

	for (int i = 0; batch->head.forced && i < batch->head.count; i++)
		if (!batch->items[i].end)
			dependent_work = true;
	if (batch->head.count && !cupti_send(CUPTI_RECORD_WORK, batch, size))
		agent_lost(SOURCE_ID_CUPTI, batch->head.count);
	batch->head.count = 0;
}

void records_send(uint8_t *buffer, size_t used, bool forced)
{
	struct batch batch = { { agent_now(), 0, sizeof(struct cupti_work), forced } };
	CUpti_Activity *record = NULL;
	int result;

	while ((result = cupti.cuptiActivityGetNextRecord(buffer, used, &record)) ==
	       CUPTI_SUCCESS) {
		if (!read_record(record, &batch.items[batch.head.count]))
			sharing_note_foreign_record(record->kind);
		else if (++batch.head.count == BATCH_ITEMS)
			send_batch(&batch);
	}
	send_batch(&batch);
	/* CUPTI may also stop at a record that is incomplete. */
	if (result != CUPTI_ERROR_MAX_LIMIT_REACHED && forced)
		dependent_work = true;
	if (result != CUPTI_ERROR_MAX_LIMIT_REACHED)
		cupti_say(AGENT_PARTIAL, "CUPTI could not read the end of a buffer of its own (%s)",
			  cupti_result_name(result));
}

bool records_showed_dependent_work(void)
{
	return dependent_work;
}
