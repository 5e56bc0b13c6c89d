/* The enabled kinds, and the buffers. A thread of its own delivers those that are full. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "tool.h"

#define FIRST_API_TO_BEAR_REFUSAL 27 /* 12.9 */
#define FIRST_API_TO_LIST_KINDS 130200

struct entry {
	struct sim_work work;
	uint32_t correlation;
};

struct buffer {
	uint8_t *bytes;
	size_t size, used, count;
	struct entry *entries;
	uint64_t complete_at;
	bool full;
	struct buffer *next;
};

/* Whoever registered last gets every buffer. */
static struct {
	CUpti_BuffersCallbackRequestFunc request;
#if CUPTI_API_VERSION >= FIRST_API_TO_LIST_KINDS
	void *gap; /* the real ones have the two side by side, but that is known only up to 13.0 */
#endif
	CUpti_BuffersCallbackCompleteFunc complete;
} client;

/* It is held while the client is called. */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct buffer *buffers; /* the newest first */
static _Atomic bool kinds[CUPTI_ACTIVITY_KIND_COUNT];
static _Atomic size_t dropped;

static void take_lock(const char *function)
{
	if (pthread_mutex_lock(&lock))
		sim_breach("%s from a buffer callback", function);
}

static void hand_over(struct buffer *buffer)
{
	uint8_t *at = buffer->bytes;

	for (struct entry *entry = buffer->entries; at < buffer->bytes + buffer->used; entry++) {
		record_write(at, &entry->work, entry->correlation);
		at += record_size(record_kind(&entry->work));
	}
	client.complete(NULL, 0, buffer->bytes, buffer->size, buffer->used);
	free(buffer->entries);
	free(buffer);
}

static void deliver(bool even_if_open, bool even_if_incomplete)
{
	take_lock("a flush");
	for (struct buffer **link = &buffers, *buffer; (buffer = *link);) {
		if ((buffer->full || even_if_open) &&
		    (buffer->complete_at <= sim_now() || even_if_incomplete)) {
			*link = buffer->next;
			hand_over(buffer);
		} else {
			link = &buffer->next;
		}
	}
	pthread_mutex_unlock(&lock);
}

static void *deliver_full_buffers(void *unused)
{
	for (;; usleep(20000))
		deliver(false, false);
	return NULL;
}

void activity_start(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, deliver_full_buffers, NULL);
	pthread_setname_np(thread, "cupti-worker");
}

static struct buffer *room_for(size_t size)
{
	struct buffer added = { .next = buffers };
	size_t most_records = 0;

	if (buffers && !buffers->full && buffers->used + size <= buffers->size)
		return buffers;
	if (buffers)
		buffers->full = true;
	client.request(&added.bytes, &added.size, &most_records);
	if (!added.bytes && CUPTI_API_VERSION < FIRST_API_TO_BEAR_REFUSAL)
		sim_breach("a buffer was refused, before 12.9");
	if (!added.bytes)
		return NULL;
	if ((uintptr_t)added.bytes % ACTIVITY_RECORD_ALIGNMENT || added.size < size)
		sim_breach("a buffer is misaligned or too small");
	buffers = malloc(sizeof(added));
	*buffers = added;
	return buffers;
}

void activity_queued(struct sim_call *call, const struct sim_work *work)
{
	size_t size = record_size(record_kind(work));

	clock_settle();
	take_lock("a CUDA call");

	bool wanted = kinds[record_kind(work)];
	struct buffer *buffer = wanted && !record_is_dropped(work) ? room_for(size) : NULL;

	if (buffer) {
		buffer->entries =
			reallocarray(buffer->entries, buffer->count + 1, sizeof(struct entry));
		buffer->entries[buffer->count++] = (struct entry){ *work, call->correlation };
		buffer->used += size;
		buffer->full = buffer->count == (size_t)SETTING(BUFFER_RECORDS);
		if (buffer->complete_at < work->end)
			buffer->complete_at = work->end;
	}
	dropped += wanted && !buffer;
	pthread_mutex_unlock(&lock);
}

long sim_cupti_kinds(long unused)
{
	long count = 0;

	for (int kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++)
		count += kinds[kind];
	return count;
}

long sim_cupti_forget_callbacks(long unused)
{
	take_lock(__func__);
	client = (typeof(client)){ 0 };
	return pthread_mutex_unlock(&lock);
}

void activity_finalize(void)
{
	take_lock("cuptiFinalize");
	if (buffers || sim_cupti_kinds(0))
		sim_breach("finalized while someone was tracing, or had not flushed");
	client = (typeof(client)){ 0 };
	pthread_mutex_unlock(&lock);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
					   CUpti_BuffersCallbackCompleteFunc complete)
{
	tool_check_caller(__func__);
	if (!request || !complete)
		return CUPTI_ERROR_INVALID_PARAMETER;
	take_lock(__func__);
	client = (typeof(client)){ .request = request, .complete = complete };
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	CUptiResult result = tool_attach(__func__);

	if (!client.request)
		sim_breach("a kind was enabled with nowhere to put its records");
	if (kind == CUPTI_ACTIVITY_KIND_KERNEL)
		sim_breach("this kind makes all kernels run one after another");
	if (kind == CUPTI_ACTIVITY_KIND_MEMSET)
		result = result ?: SETTING(ENABLE_ERROR);
	if (!result)
		kinds[kind] = true;
	return result;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	tool_check_caller(__func__);
	take_lock(__func__);
	kinds[kind] = false;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}

#if CUPTI_API_VERSION >= FIRST_API_TO_LIST_KINDS
CUptiResult cuptiActivityGetEnabledKinds(CUpti_SubscriberHandle subscriber,
					 CUpti_ActivityKind *list, uint32_t *size, uint32_t *count)
{
	tool_check_caller(__func__);
	if (!count || list)
		return CUPTI_ERROR_INVALID_PARAMETER;
	*count = sim_cupti_kinds(0);
	return CUPTI_SUCCESS;
}
#endif

CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
	tool_check_caller(__func__);
	if (!tool_is_attached())
		sim_breach("flushed a CUPTI that had not started");
	if (!client.complete)
		return CUPTI_ERROR_INVALID_OPERATION;
	usleep(SETTING(FLUSH_MS) * 1000);
	deliver(true, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record)
{
	uint8_t *next = *record ? (uint8_t *)*record + record_size((*record)->kind) : buffer;

	if (!buffer)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (next >= buffer + used)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (CUpti_Activity *)next;
	return record_size((*record)->kind) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count)
{
	tool_check_caller(__func__);
	*count = context ? 0 : __atomic_exchange_n((size_t *)&dropped, 0, __ATOMIC_SEQ_CST);
	return CUPTI_SUCCESS;
}
