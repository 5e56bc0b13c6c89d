/* --gpu: has the agent trace the kernels, copies and memsets of each target that uses CUDA. */
#include "gpu/cupti/decoder.h"
#include "gpu/cupti/users.h"
#include "record/agents.h"

static bool requested(const struct record_options *options)
{
	return options->gpu;
}

static int validate(const struct record_options *options, struct error *error)
{
	if (options->read_only)
		return error_usage(error, "--gpu needs the agent, which --read-only and --all rule "
					  "out; leave out one of them");
	return 0;
}

static void start_in_process(void *recorder, pid_t pid, const struct cupti_search *search)
{
	recorder_use_agent(recorder, SOURCE_ID_CUPTI, pid, search, sizeof(*search));
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	*self = cuda_users_new(recorder, options, SOURCE_ID_CUPTI, start_in_process, recorder);
	return 0;
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	cuda_users_attach(self, process);
	return 0;
}

static void forget(void *self, pid_t pid)
{
	cuda_users_forget(self, pid);
}

static void stop(void *self, uint64_t end)
{
	cuda_users_stop(self);
}

static void destroy(void *self)
{
	cuda_users_free(self);
}

const struct source cupti_source = {
	.name = "cupti",
	.id = SOURCE_ID_CUPTI,
	.decoder = &cupti_decoder,
	.reports_late_starts = true,
	.requested = requested,
	.validate = validate,
	.needs_no_bpf = true,
	.prepare = prepare,
	.inspect = cuda_users_inspect,
	.attach = attach,
	.forget = forget,
	.stop = stop,
	.destroy = destroy,
};
