/* Another NVTX tool, in Nsight's place. It writes each call that it gets to $NVTX_TOOL_LOG. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#ifndef ENTRY
#define ENTRY InitializeInjectionNvtx2
#endif

static FILE *calls;
static nvtxRangeId_t last_id;

static int push(const char *name)
{
	return fprintf(calls, "push %s\n", name);
}

static int pop(void)
{
	errno = EDOM;
	return fprintf(calls, "pop\n");
}

static void describe(const char *call, const char *domain, const nvtxEventAttributes_t *event)
{
	fprintf(calls, "%s %s/%s", call, domain, event->message.ascii);
	if (event->payloadType == NVTX_PAYLOAD_TYPE_INT64)
		fprintf(calls, " %ld", event->payload.llValue);
	fputc('\n', calls);
	errno = EDOM;
}

static const char *create_domain(const char *name)
{
	return name;
}

static int push_in(const char *domain, const nvtxEventAttributes_t *event)
{
	describe("push", domain, event);
	return 0;
}

static void mark_in(const char *domain, const nvtxEventAttributes_t *event)
{
	describe("mark", domain, event);
}

static nvtxRangeId_t start_in(const char *domain, const nvtxEventAttributes_t *event)
{
	describe("start", domain, event);
	return ++last_id;
}

static void end_in(const char *domain, nvtxRangeId_t id)
{
	fprintf(calls, "end %lu\n", id);
}

int ENTRY(NvtxGetExportTableFunc_t get_export_table)
{
	const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
	NvtxFunctionTable core, domains;
	unsigned count;

	calls = fopen(getenv("NVTX_TOOL_LOG"), "a");
	setvbuf(calls, NULL, _IOLBF, 0);
	callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &core, &count);
	callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &domains, &count);
	*core[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
	*core[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
	*domains[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
	*domains[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push_in;
	*domains[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
	*domains[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark_in;
	*domains[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start_in;
	*domains[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end_in;
	return 1;
}
