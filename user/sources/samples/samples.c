/* The samples source: a clock on each CPU takes the stack of the target that runs there. */
#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "samples.skel.h"
#include "sources/samples/cpu_events.h"
#include "sources/samples/decoder.h"
#include "sources/samples/worker_control.h"

#define DEFAULT_RATE 99
#define MAX_RATE 10000
#define KERNEL_LIMIT "/proc/sys/kernel/perf_event_max_sample_rate"

struct samples {
	struct recorder *recorder;
	const struct record_options *options;
	struct samples_bpf *bpf;
	struct stack_worker *worker;
};

static uint32_t rate_of(const struct record_options *options)
{
	return options->sample_rate ?: DEFAULT_RATE;
}

static bool is_needed(const struct record_options *options)
{
	return options->sample_rate;
}

static int validate(const struct record_options *options, struct error *error)
{
	if (options->sample_rate > MAX_RATE)
		return error_usage(error, "--sample-rate %u would slow the target; give %d or less",
				   options->sample_rate, MAX_RATE);
	return 0;
}

/* Above it the kernel would leave samples out, and not say how many. */
static int check_kernel_limit(uint32_t rate, struct error *error)
{
	char text[32];
	unsigned long limit =
		io_read_text(text, sizeof(text), KERNEL_LIMIT) > 0 ? strtoul(text, NULL, 10) : rate;

	if (rate > limit)
		return error_set(error, EINVAL,
				 "the kernel allows %lu samples a second; lower --sample-rate, or "
				 "raise " KERNEL_LIMIT,
				 limit);
	return 0;
}

static int start_clocks(struct samples *samples, struct error *error)
{
	struct perf_event_attr attributes = { .config = PERF_COUNT_SW_CPU_CLOCK,
					      .sample_period = NS_PER_S / rate_of(samples->options),
					      .disabled = true,
					      .exclude_idle = true };
	descriptor_list clocks = { 0 };
	int failure = cpu_events_open(attributes, &clocks, error);

	/* A link takes over its descriptor. */
	while (!failure && clocks.count && !samples->options->dry_run) {
		struct bpf_link *link = bpf_program__attach_perf_event(
			samples->bpf->progs.on_clock, clocks.items[clocks.count - 1]);

		if (link) {
			recorder_keep_link(samples->recorder, link);
			clocks.count--;
		} else {
			failure = error_set(
				error, errno,
				"cannot attach to a CPU's clock: %s; --verbose shows more",
				strerror(errno));
		}
	}
	cpu_events_close(&clocks);
	return failure;
}

static int load(struct samples *samples, struct error *error)
{
	samples->bpf = samples_bpf__open_opts(recorder_open_options(samples->recorder));
	if (!samples->bpf || stack_worker_share_ring(samples->worker, samples->bpf->obj) != 0)
		return error_set(error, errno, "cannot set up BPF: %s; run 'ebprof doctor'",
				 strerror(errno));
	bpf_program__set_autoattach(samples->bpf->progs.on_clock, false);
	return recorder_load(samples->recorder, samples->bpf->obj, error);
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct samples *samples = *self = xcalloc(1, sizeof(*samples));
	int failure = check_kernel_limit(rate_of(options), error);

	*samples = (struct samples){ recorder, options };
	failure = failure ?: stack_worker_new(recorder, options, &samples->worker, error);
	failure = failure ?: load(samples, error);
	failure = failure ?: start_clocks(samples, error);
	if (!failure)
		recorder_describe(recorder,
				  "samples: interrupts each CPU %u times a second, and copies the "
				  "stack of a target that runs there",
				  rate_of(options));
	return failure;
}

static void start(void *self, uint64_t now)
{
	struct samples *samples = self;
	struct period_record record = { { SOURCE_ID_SAMPLES, SAMPLES_PERIOD, .time = now },
					NS_PER_S / rate_of(samples->options) };

	recorder_write(samples->recorder, &record.header, sizeof(record), NULL, 0);
	/* Most processes on a host never run. */
	if (samples->options->all)
		return;
	for (size_t i = 0; i < recorder_process_count(samples->recorder); i++)
		stack_worker_expect(samples->worker,
				    recorder_process_at(samples->recorder, i)->pid);
}

static void stop(void *self, uint64_t end)
{
	stack_worker_finish(((struct samples *)self)->worker);
}

static void destroy(void *self)
{
	struct samples *samples = self;

	stack_worker_free(samples->worker);
	samples_bpf__destroy(samples->bpf);
	free(samples);
}

struct stack_worker *stack_worker_of(const struct recorder *recorder)
{
	const struct samples *samples = recorder_source(recorder, SOURCE_ID_SAMPLES);

	return samples ? samples->worker : NULL;
}

int samples_hand_over(const struct recorder *recorder, const struct bpf_program *program)
{
	const struct samples *samples = recorder_source(recorder, SOURCE_ID_SAMPLES);
	int slot = 0, fd = bpf_program__fd(program);

	if (!samples)
		return -ENOENT;
	return bpf_map_update_elem(bpf_map__fd(samples->bpf->maps.successor), &slot, &fd, BPF_ANY);
}

const struct source samples_source = {
	.name = "samples",
	.id = SOURCE_ID_SAMPLES,
	.decoder = &samples_decoder,
	.needed = is_needed,
	.validate = validate,
	.prepare = prepare,
	.start = start,
	.stop = stop,
	.destroy = destroy,
};
