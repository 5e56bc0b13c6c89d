#include "sources/table.h"

extern const struct source scopes_source;
extern const struct source sched_source;
extern const struct source funcs_source;
extern const struct source usdt_source;
extern const struct source scope_calls_source;
extern const struct source sockets_source;
extern const struct source net_waits_source;
extern const struct source host_net_source;
extern const struct source pcie_source;
extern const struct source uncore_source;
extern const struct source io_source;
extern const struct source counters_source;
extern const struct source tracepoints_source;
extern const struct source cuda_source;
extern const struct source hip_source;
extern const struct source nccl_source;
extern const struct source nvtx_source;
extern const struct source nvml_source;
extern const struct source cupti_source;
extern const struct source gpu_counters_source;
extern const struct source samples_source;
extern const struct source sleepers_source;
extern const struct source onnxruntime_source;
extern const struct source usd_source;
extern const struct source python_source;
extern const struct source python_calls_source;
extern const struct source traceme_source;
extern const struct source pytorch_source;
extern const struct source mpi_source;
extern const struct source plugins_source;

const struct source *const all_sources[] = {
	&scopes_source,
	&sched_source,
	&funcs_source,
	&usdt_source,
	&scope_calls_source,
	&sockets_source,
	&net_waits_source,
	&host_net_source,
	&pcie_source,
	&uncore_source,
	&io_source,
	&counters_source,
	&tracepoints_source,
	&cuda_source,
	&hip_source,
	&nccl_source,
	&mpi_source,
	&nvtx_source,
	&nvml_source,
	&cupti_source,
	&gpu_counters_source,
	&samples_source,
	&sleepers_source,
	&onnxruntime_source,
	&usd_source,
	&python_source,
	&python_calls_source,
	&traceme_source,
	&pytorch_source,
	&plugins_source,
	NULL,
};

const struct source *source_by_id(unsigned id)
{
	for (const struct source *const *source = all_sources; *source; source++)
		if ((*source)->id == id)
			return *source;
	return NULL;
}
