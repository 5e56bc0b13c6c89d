/* --gpu-counters: has the agent sample the hardware counters of each GPU that a target uses. */
#include "agent/channel.h"
#include "base/units.h"
#include "gpu/counters/decoder.h"
#include "gpu/counters/names.h"
#include "gpu/cupti/users.h"
#include "record/agents.h"

#define DEFAULT_INTERVAL (10 * NS_PER_MS)
/* The slowest that NVIDIA's own tools go. Some of the counters are narrow, and would wrap. */
#define LONGEST_INTERVAL (100 * NS_PER_MS)

_Static_assert(sizeof(struct gpu_counters_settings) <= AGENT_MAX_SETTINGS, "they must fit");

struct gpu_counters {
	struct recorder *recorder;
	struct cuda_users *users;
	struct gpu_counters_settings settings;
};

static bool requested(const struct record_options *options)
{
	return options->gpu_counters.count;
}

static int validate(const struct record_options *options, struct error *error)
{
	struct gpu_counters_settings settings = { 0 };

	if (options->read_only)
		return error_usage(error, "--gpu-counters needs the agent, which --read-only and "
					  "--all rule out; leave out one of them");
	return gpu_counter_names_parse(&options->gpu_counters, &settings, error);
}

static void start_in_process(void *self, pid_t pid, const struct cupti_search *search)
{
	struct gpu_counters *counters = self;

	counters->settings.search = *search;
	recorder_describe(counters->recorder,
			  "pid %d: takes the counters of its GPUs, which may fix their clocks",
			  pid);
	recorder_use_agent(counters->recorder, SOURCE_ID_GPU_COUNTERS, pid, &counters->settings,
			   sizeof(counters->settings));
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct gpu_counters *counters = *self = xcalloc(1, sizeof(*counters));

	counters->recorder = recorder;
	counters->users = cuda_users_new(recorder, options, SOURCE_ID_GPU_COUNTERS,
					 start_in_process, counters);
	counters->settings.interval_ns = options->counter_interval_ns ?: DEFAULT_INTERVAL;
	if (counters->settings.interval_ns > LONGEST_INTERVAL) {
		counters->settings.interval_ns = LONGEST_INTERVAL;
		recorder_note(recorder, SOURCE_ID_GPU_COUNTERS,
			      "GPU counters are sampled every %s, the longest interval for them",
			      format_duration(LONGEST_INTERVAL).text);
	}
	return gpu_counter_names_parse(&options->gpu_counters, &counters->settings, error);
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	cuda_users_attach(((struct gpu_counters *)self)->users, process);
	return 0;
}

static void forget(void *self, pid_t pid)
{
	cuda_users_forget(((struct gpu_counters *)self)->users, pid);
}

static void stop(void *self, uint64_t end)
{
	cuda_users_stop(((struct gpu_counters *)self)->users);
}

static void destroy(void *self)
{
	cuda_users_free(((struct gpu_counters *)self)->users);
	free(self);
}

const struct source gpu_counters_source = {
	.name = "cupti",
	.id = SOURCE_ID_GPU_COUNTERS,
	.decoder = &gpu_counters_decoder,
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
