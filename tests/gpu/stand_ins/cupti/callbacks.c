/* The one subscriber, and the calls that it is told of. */
#include <stdlib.h>
#include <string.h>

#include "tool.h"

#define MAX_ID 2048
#define RUNTIME_LAUNCH CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000
#define CALL(name) [CUPTI_DRIVER_TRACE_CBID_##name] = #name
#define TWINS(name, suffix) CALL(name), CALL(name##suffix)

static const char *const driver_names[MAX_ID] = {
	TWINS(cuLaunchKernel, _ptsz),
	TWINS(cuLaunchKernelEx, _ptsz),
	TWINS(cuGraphLaunch, _ptsz),
	TWINS(cuMemcpy, _ptds),
	TWINS(cuMemcpyHtoD_v2, _ptds),
	TWINS(cuMemcpyDtoH_v2, _ptds),
	TWINS(cuMemcpyDtoD_v2, _ptds),
	TWINS(cuMemcpyAsync, _ptsz),
	TWINS(cuMemcpyHtoDAsync_v2, _ptsz),
	TWINS(cuMemcpyDtoHAsync_v2, _ptsz),
	TWINS(cuMemcpyDtoDAsync_v2, _ptsz),
	TWINS(cuMemcpyPeerAsync, _ptsz),
	TWINS(cuMemsetD8Async, _ptsz),
	TWINS(cuStreamBeginCapture_v2, _ptsz),
	TWINS(cuStreamEndCapture, _ptsz),
	TWINS(cuStreamSynchronize, _ptsz),
	CALL(cuCtxSynchronize),
	CALL(cuEventSynchronize),
	CALL(cuMemAlloc_v2),
};

struct CUpti_Subscriber_st {
	CUpti_CallbackFunc callback;
	void *user;
	_Atomic bool enabled[CUPTI_CB_DOMAIN_RUNTIME_API + 1][MAX_ID];
	_Atomic bool changing;
};

static CUpti_SubscriberHandle _Atomic subscriber;
static _Atomic uint32_t last_correlation;
static _Atomic int captures, threads_in_watched_calls;
static __thread bool in_watched_call, in_exit_callback;
static __thread uint64_t runtime_data;

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user)
{
	CUptiResult result = tool_attach(__func__);

	if (result || subscriber)
		return result ?: CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	*handle = calloc(1, sizeof(**handle));
	(*handle)->callback = callback;
	(*handle)->user = user;
	subscriber = *handle;
	return CUPTI_SUCCESS;
}

static void check_handle(const char *function, CUpti_SubscriberHandle handle)
{
	tool_check_caller(function);
	if (!handle || handle != subscriber)
		sim_breach("%s with a handle that is not subscribed", function);
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
	check_handle(__func__, handle);
	subscriber = NULL;
	return CUPTI_SUCCESS;
}

long sim_cupti_subscribed(long unused)
{
	return subscriber != NULL;
}

static CUptiResult enable(bool on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
			  uint32_t first, uint32_t end)
{
	check_handle("enabling a callback", handle);
	if (!domain || domain > CUPTI_CB_DOMAIN_RUNTIME_API || end > MAX_ID)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (__atomic_exchange_n((bool *)&handle->changing, true, __ATOMIC_SEQ_CST))
		sim_breach("two threads enable callbacks at once");
	while (first < end)
		handle->enabled[domain][first++] = on;
	handle->changing = false;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle,
				CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
	return enable(on, handle, domain, id, id + 1);
}

CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle handle,
			      CUpti_CallbackDomain domain)
{
	return enable(on, handle, domain, 0, MAX_ID);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
	*name = NULL;
	if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < MAX_ID)
		*name = driver_names[id];
	else if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && id == RUNTIME_LAUNCH)
		*name = "cudaLaunchKernel_v7000";
	return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

static void tell(struct sim_call *call, CUpti_CallbackDomain domain, CUpti_ApiCallbackSite site)
{
	bool is_runtime = domain == CUPTI_CB_DOMAIN_RUNTIME_API;
	uint32_t id = is_runtime ? RUNTIME_LAUNCH : call->id;
	CUpti_SubscriberHandle told = subscriber;
	CUpti_CallbackData data = {
		.callbackSite = site,
		.functionName = is_runtime ? "cudaLaunchKernel" : call->name,
		.functionReturnValue = site == CUPTI_API_EXIT ? &call->result : NULL,
		.context = call->context,
		.correlationData = is_runtime ? &runtime_data : &call->data,
		.correlationId = call->correlation,
	};

	if (!told || !told->enabled[domain][id] ||
	    (is_runtime &&
	     (call->id != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel || !SETTING(RUNTIME))))
		return;
	in_exit_callback = site == CUPTI_API_EXIT;
	told->callback(told->user, domain, id, &data);
	in_exit_callback = false;
	if (site == CUPTI_API_ENTER && !in_watched_call) {
		in_watched_call = true;
		threads_in_watched_calls++;
	}
}

void callbacks_enter(struct sim_call *call)
{
	call->correlation = ++last_correlation;
	/* The real one does not clear it. */
	call->data = runtime_data = 0xdeadbeefdeadbeef;
	tell(call, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_API_ENTER);
	tell(call, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_API_ENTER);
}

void callbacks_leave(struct sim_call *call)
{
	captures += !!strstr(call->name, "BeginCapture") - !!strstr(call->name, "EndCapture");
	threads_in_watched_calls -= in_watched_call;
	in_watched_call = false;
	tell(call, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_API_EXIT);
	tell(call, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_API_EXIT);
}

void callbacks_check_finalize(void)
{
	if (subscriber)
		sim_breach("finalized before unsubscribing");
	if (!in_exit_callback)
		sim_breach("finalized outside the exit callback of a call");
	if (threads_in_watched_calls)
		sim_breach("finalized while another thread was in a call");
	if (captures > 0)
		sim_breach("finalized while a graph was being captured");
	last_correlation = 0;
}
