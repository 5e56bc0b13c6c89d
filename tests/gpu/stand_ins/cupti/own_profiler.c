/*
 * A profiler of the job's own. It can trace without subscribing. Like PyTorch's, it stays
 * subscribed afterwards, and ignores a buffer that it did not lend.
 */
#include <stdlib.h>
#include <string.h>

#include "tool.h"

#define BUFFER_BYTES (1 << 20)
#define MAX_LOANS 256

static const CUpti_ActivityKind kinds[] = { CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
					    CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
					    CUPTI_ACTIVITY_KIND_RUNTIME };
static uint8_t *loans[MAX_LOANS];
static size_t loan_count;
static long records;

static void on_call(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
}

static void lend(uint8_t **buffer, size_t *size, size_t *most_records)
{
	*buffer = loans[loan_count++ % MAX_LOANS] = malloc(BUFFER_BYTES);
	*size = BUFFER_BYTES;
	*most_records = 0;
}

static void take_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	CUpti_Activity *record = NULL;

	if (!memmem(loans, sizeof(loans), &buffer, sizeof(buffer)))
		return;
	while (cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS)
		records++;
}

long sim_profiler_subscribe(long unused)
{
	CUpti_SubscriberHandle handle;

	return cuptiSubscribe(&handle, on_call, NULL);
}

long sim_profiler_register(long unused)
{
	return cuptiActivityRegisterCallbacks(lend, take_back);
}

long sim_profiler_start(long unused)
{
	long result = 0;

	records = 0;
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		result |= cuptiActivityEnable(kinds[i]);
	return result;
}

/* Answers with how many records it got. */
long sim_profiler_stop(long unused)
{
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		cuptiActivityDisable(kinds[i]);
	cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	return records;
}
