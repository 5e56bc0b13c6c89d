#include "agent/cupti/calls.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/cupti/facts.h"
#include "bpf/cupti.h"

/* 13.5 has fewer than half as many. */
#define MAX_CALL_ID 2048

/* An entry has the rest of the correlation in its low bits, and above them the time: 13 days. */
#define INDEX_BITS 18
#define TAG_BITS (32 - INDEX_BITS)

static const struct {
	const char *prefix; /* after "cu" or "cuda" */
	enum call_role role;
} prefixes[] = {
	{ "LaunchHostFunc", ROLE_NONE },
	{ "Launch", ROLE_STARTS_WORK },
	{ "GraphLaunch", ROLE_STARTS_WORK },
	{ "Memcpy", ROLE_STARTS_WORK },
	{ "Memset", ROLE_STARTS_WORK },
	{ "StreamBeginCapture", ROLE_BEGINS_CAPTURE },
	{ "StreamEndCapture", ROLE_ENDS_CAPTURE },
	{ "StreamSynchronize", ROLE_WAITS },
	{ "EventSynchronize", ROLE_WAITS },
	{ "DeviceSynchronize", ROLE_WAITS_FOR_ALL },
	{ "CtxSynchronize", ROLE_WAITS_FOR_ALL },
};

static uint8_t roles[CUPTI_CB_DOMAIN_RUNTIME_API + 1][MAX_CALL_ID];
static _Atomic uint64_t launches[1 << INDEX_BITS];
static _Atomic uint64_t began; /* 0 outside a recording */
static _Atomic int captures;
static void *_Atomic first_context;
static _Atomic bool several_contexts, started_work;

static __thread struct {
	uint32_t tid;
	uint32_t runtime_correlation; /* of the runtime's call that it is in */
} self;

static enum call_role role_of(const char *name)
{
	name += strspn(name, "_");
	name += strncmp(name, "cuda", 4) ? strnlen(name, 2) : 4;
	for (size_t i = 0; i < sizeof(prefixes) / sizeof(*prefixes); i++)
		if (!strncmp(name, prefixes[i].prefix, strlen(prefixes[i].prefix)))
			return prefixes[i].role;
	return ROLE_NONE;
}

static int watch_domain(void *subscriber, uint32_t domain)
{
	int result = CUPTI_ERROR_NOT_COMPATIBLE;

	for (uint32_t id = 1; id < MAX_CALL_ID; id++) {
		const char *name = NULL;

		if (cupti.cuptiGetCallbackName(domain, id, &name) != CUPTI_SUCCESS || !name)
			continue;
		roles[domain][id] = role_of(name);
		/* A driver that is older than CUPTI may not know them all. */
		if (roles[domain][id] != ROLE_NONE && roles[domain][id] < ROLE_WAITS &&
		    cupti.cuptiEnableCallback(1, subscriber, domain, id) == CUPTI_SUCCESS)
			result = CUPTI_SUCCESS;
	}
	return result;
}

int calls_begin(void *subscriber)
{
	for (size_t i = 0; i < sizeof(launches) / sizeof(*launches); i++)
		if (launches[i])
			launches[i] = 0;
	captures = 0;
	started_work = false;
	began = agent_now() - 1;
	return watch_domain(subscriber, CUPTI_CB_DOMAIN_DRIVER_API)
		       ?: watch_domain(subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
}

void calls_end(void)
{
	began = 0;
}

uint64_t calls_launch_time(uint32_t correlation)
{
	uint64_t entry = launches[correlation % (1 << INDEX_BITS)], origin = began;

	return origin && entry && entry % (1 << TAG_BITS) == correlation >> INDEX_BITS
		       ? origin + (entry >> TAG_BITS)
		       : 0;
}

static void note_context(void *context)
{
	void *first = first_context;

	if (context && !started_work)
		started_work = true;
	if (!first)
		first_context = context;
	else if (context && context != first)
		several_contexts = true;
}

static int result_of(const CUpti_CallbackData *call)
{
	return call->functionReturnValue ? *(int *)call->functionReturnValue : 0;
}

static void echo(uint32_t domain, const CUpti_CallbackData *call, uint64_t origin)
{
	uint32_t correlation = call->correlationId;
	bool entering = call->callbackSite == CUPTI_API_ENTER;

	/* The driver's call inside the runtime's has its correlation, and is the same call. */
	if (domain == CUPTI_CB_DOMAIN_RUNTIME_API)
		self.runtime_correlation = entering ? correlation : 0;
	else if (correlation == self.runtime_correlation)
		return;

	uint64_t now = agent_now();

	if (entering) {
		if (now > origin && (now - origin) >> (64 - TAG_BITS) == 0)
			__atomic_store_n((uint64_t *)&launches[correlation % (1 << INDEX_BITS)],
					 (now - origin) << TAG_BITS | correlation >> INDEX_BITS,
					 __ATOMIC_RELAXED);
		*call->correlationData = now;
		return;
	}
	note_context(call->context);
	self.tid = self.tid ?: syscall(SYS_gettid);

	struct cupti_call seen = {
		*call->correlationData, now, facts_name(call->functionName), correlation, self.tid,
		result_of(call)
	};

	/* A call that was under way when the recording began has no start. */
	if (seen.start >= origin && seen.start <= now &&
	    !cupti_send(CUPTI_RECORD_CALL, &seen, sizeof(seen)))
		agent_lost(SOURCE_ID_CUPTI, 1);
}

static void end_capture(void)
{
	/* It began before the recording. */
	if (--captures < 0)
		captures++;
}

enum call_role calls_observe(uint32_t domain, uint32_t id, const CUpti_CallbackData *call)
{
	enum call_role role = id < MAX_CALL_ID ? roles[domain][id] : ROLE_NONE;
	bool leaving = call->callbackSite != CUPTI_API_ENTER;
	uint64_t origin = began;

	if (role == ROLE_STARTS_WORK && origin && call->correlationData)
		echo(domain, call, origin);
	else if (role == ROLE_BEGINS_CAPTURE && leaving && result_of(call) == CUDA_SUCCESS)
		captures++;
	else if (role == ROLE_ENDS_CAPTURE && leaving)
		end_capture();
	return role;
}

bool calls_started_work(void)
{
	return started_work;
}

bool calls_are_capturing(void)
{
	return captures > 0;
}

bool calls_used_several_contexts(void)
{
	return several_contexts;
}
