/* The words for the verdicts on kernels and launches, and what a GPU adds to those on the host. */
#include <math.h>

#include "analysis/verdict/gpu/speech.h"
#include "analysis/verdict/tally.h"
#include "sources/pcie/labels.h"

static void tell_load(const struct speech *speech)
{
	const struct inquiry *inquiry = speech->inquiry;
	const struct row *gpu = speech->device->row;
	struct phrase name = phrase_device(speech, speech->device);
	double busy = row_number(gpu, "busy_share"), used = row_number(gpu, "utilization");
	double others = row_number(gpu, "other_processes");

	if (inquiry->idle_is_measured && inquiry->workers.count == 1)
		finding_evidence(speech->finding, "Traced work ran on %s for %.0f%% of %s.",
				 name.text, speech_percent(speech, inquiry->busy_ns),
				 speech->verdict->basis);
	else if (!isnan(busy))
		finding_evidence(speech->finding, "Work ran on %s for %.0f%% of the recording.",
				 name.text, 100 * busy);
	else if (!isnan(used))
		finding_evidence(speech->finding,
				 "By NVML, a kernel ran on %s for %.0f%% of the recording.",
				 name.text, 100 * used);
	if (others > 0)
		finding_evidence(speech->finding, "%s used %s too, which slows this job's work.",
				 others == 1 ? "Another process" : "Other processes", name.text);
}

static uint64_t unnamed_ns(const struct speech *speech)
{
	const struct account *account = &speech->verdict->account;
	struct culprit most =
		tally_largest(account, (struct tally_query){ VERDICT_GPU_COMPUTE, BY_SUBJECT });

	return most.blame.subject ? 0 : most.ns;
}

static void explain_missing_work(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	double percent = speech_percent(speech, unnamed_ns(speech));

	finding_headline(finding, "%s is spent waiting for %s, %.0f%% for work that was not traced",
			 speech->opening.text, phrase_device(speech, speech->device).text, percent);
	finding_evidence(finding,
			 "That work was queued before the recording, has not ended, was dropped "
			 "from the trace, or is another process's.");
	finding_recommend(finding, "Record for longer, and look for other processes on this GPU.");
	finding_recommend(finding, "If the job hangs here, look for a collective that another rank "
				   "never joined.");
}

static void explain_calls_alone(const struct speech *speech)
{
	const struct inquiry *inquiry = speech->inquiry;
	struct finding *finding = speech->finding;

	finding_headline(finding, "%s is spent waiting for %s, whose work was not traced",
			 speech->opening.text, phrase_device(speech, speech->device).text);
	finding_evidence(finding, "Only the calls were recorded, so this time may hold copies and "
				  "collectives as well as kernels.");
	if (inquiry->untraced_copy_bytes >= MIB)
		finding_evidence(finding, "The calls copied %s between the host and the GPU.",
				 format_size(inquiry->untraced_copy_bytes).text);
	if (inquiry->untraced_collectives)
		finding_evidence(
			finding, "They queued %s, of %s in all.",
			label_of_count((double)inquiry->untraced_collectives, "collective").text,
			format_size(inquiry->untraced_collective_bytes).text);
	speech_ask_for_work(speech, "see which kernels, copies and collectives take this time");
}

static void explain_kernels(const struct speech *speech)
{
	const struct inquiry *inquiry = speech->inquiry;
	const struct culprit *most = speech->work;
	struct finding *finding = speech->finding;
	struct phrase name = phrase_name(inquiry->summary, most->blame.subject);
	const char *text = timeline_text(inquiry->timeline, most->blame.subject);

	finding_headline(finding,
			 "%s is spent on %.40s's kernels, of which %s takes the most, %.0f%%",
			 speech->opening.text, row_text(speech->device->row, "title") ?: "the GPU",
			 name.text, speech_percent(speech, most->ns));
	if (most->ns < speech->verdict->account.path.ns[VERDICT_GPU_COMPUTE] / 5)
		finding_recommend(finding, "No one kernel dominates, so make them all cheaper: use "
					   "lower precision, or a compiler that fuses them.");
	else if (strncmp(text, "Memcpy", 6) == 0 || strncmp(text, "Memset", 6) == 0 ||
		 strncmp(text, "copy-", 5) == 0)
		finding_recommend(finding,
				  "Avoid %s: work in place, and reuse buffers as they are.",
				  name.text);
	else
		finding_recommend(finding,
				  "Make %s cheaper: use lower precision, fuse it with its "
				  "neighbours, or give it shapes that suit the matrix units.",
				  name.text);
	if (inquiry->calls_cuda)
		finding_recommend(finding, "Record with 'ebprof --gpu-counters' to see whether "
					   "arithmetic or memory limits the kernels.");
}

static void explain_compute(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	const struct row *gpu = speech->device->row;

	if (speech->work->ns && !speech->is_guess &&
	    unnamed_ns(speech) <= speech->verdict->account.path.ns[VERDICT_GPU_COMPUTE] / 2)
		explain_kernels(speech);
	else if (speech->inquiry->summary->gpu.any_work && unnamed_ns(speech))
		explain_missing_work(speech);
	else
		explain_calls_alone(speech);
	speech_list_work(speech);
	tell_load(speech);
	if (row_number(gpu, "throttled_share") >= NOTEWORTHY &&
	    !isnan(row_number(gpu, "throttled_sm_clock_mhz") + speech->device->max_mhz))
		finding_evidence(
			finding,
			"Its clock was held to %.0f of %.0f MHz by %s for %.0f%% of the time.",
			row_number(gpu, "throttled_sm_clock_mhz"), speech->device->max_mhz,
			main_clock_reason(gpu)->words, 100 * row_number(gpu, "throttled_share"));
}

static void explain_throttling(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	const struct device *device = speech->device;
	const struct clock_reason *cause = main_clock_reason(device->row);
	struct phrase name = phrase_device(speech, device);
	double mhz = device->throttled_mhz_ns / (double)device->path.ns[VERDICT_GPU_THROTTLED];
	double watts = row_number(device->row, "power_watts"),
	       limit = row_number(device->row, "power_limit_watts"),
	       heat = row_number(device->row, "peak_temperature_c");

	finding_headline(finding, "%s is spent on work of %s while %s holds it to %.0f of %.0f MHz",
			 speech->opening.text, name.text, cause->words, mhz, device->max_mhz);
	finding_evidence(finding,
			 "At its full clock, that work would take at best %.0f%% less time.",
			 100 * (1 - mhz / device->max_mhz));
	if (!isnan(watts + limit + heat))
		finding_evidence(finding,
				 "It drew %.0f W of a limit of %.0f W, and reached %.0f C.", watts,
				 limit, heat);
	speech_list_work(speech);
	if (strcmp(cause->key, "power_cap_share") == 0)
		finding_recommend(
			finding,
			"Compare the power limit of %s with its default in 'nvidia-smi -q "
			"-d POWER', and raise it with 'nvidia-smi -pl'.",
			name.text);
	else
		finding_recommend(
			finding,
			"Move the job off %s, and %s; 'nvidia-smi -q -d PERFORMANCE' shows "
			"when it has recovered.",
			name.text, cause->remedy);
	speech_ask_for_work(speech, "see which kernels are slowed");
}

static void tell_longest_call(const struct speech *speech)
{
	const struct open_call *call = &speech->inquiry->longest_call[speech->finding->kind];

	if (speech_percent(speech, call->end - call->start) >= 100 * NOTEWORTHY)
		finding_evidence(speech->finding, "One call of %s took %s.",
				 phrase_name(speech->inquiry->summary, call->name).text,
				 format_duration(call->end - call->start).text);
}

static void explain_slow_launches(const struct speech *speech)
{
	struct finding *finding = speech->finding;

	finding_headline(finding, "%s is spent launching work, %.0f%% in calls of 1 ms or more",
			 speech->opening.text,
			 speech_percent(speech, speech->inquiry->slow_launch_ns));
	tell_longest_call(speech);
	finding_evidence(finding, "A launch is that slow when it first loads or compiles its "
				  "kernel, or when a profiler or a full queue holds it.");
	speech_list_work(speech);
	tell_load(speech);
	finding_recommend(finding, "Record after a few steps of warm-up, to see whether it lasts.");
	if (speech->inquiry->calls_cuda)
		finding_recommend(finding,
				  "Load the kernels at the start with CUDA_MODULE_LOADING=EAGER, "
				  "and see that CUDA_LAUNCH_BLOCKING is not set.");
	speech_ask_for_work(speech, "see whether the GPU is busy meanwhile");
}

static void explain_launches(const struct speech *speech)
{
	const struct inquiry *inquiry = speech->inquiry;
	struct finding *finding = speech->finding;
	struct phrase kernels = { "" };

	if (inquiry->slow_launch_ns > speech->verdict->account.path.ns[VERDICT_GPU_LAUNCH] / 2) {
		explain_slow_launches(speech);
		return;
	}
	if (inquiry->kernels)
		kernels = phrase_of(", for kernels of %s on average",
				    format_duration(inquiry->kernel_ns / inquiry->kernels).text);
	finding_headline(
		finding, "%s is spent launching work that %s finishes as fast as it comes%s",
		speech->opening.text, phrase_device(speech, speech->device).text, kernels.text);
	if (inquiry->launches)
		finding_evidence(finding, "There were %s launches, whose calls took %s on average.",
				 format_count(inquiry->launches).text,
				 format_duration(inquiry->launch_ns / inquiry->launches).text);
	speech_list_work(speech);
	tell_load(speech);
	finding_evidence(finding,
			 "Recording slows each launch, so the job has somewhat less of this "
			 "when it is not recorded.");
	finding_recommend(finding,
			  "Launch less often: replay the step as a %sgraph, as "
			  "torch.compile(mode=\"reduce-overhead\") does, or fuse small kernels.",
			  inquiry->calls_cuda ? "CUDA " : "");
	finding_recommend(finding, "Use a larger batch, which the GPU has time for.");
	speech_ask_for_work(speech, "see how long the kernels are, and how long the GPU idles");
}

/* What the GPU did while a cause on the host held the job. */
static void explain_host(const struct speech *speech)
{
	const struct inquiry *inquiry = speech->inquiry;
	enum verdict_kind kind = speech->finding->kind;
	bool is_tpu = inquiry->workers.count && gpu_is_tpu(inquiry->workers.items[0]->device);
	bool may_spin = kind == VERDICT_CPU_COMPUTE || kind == VERDICT_UNKNOWN;

	if (speech_percent(speech, inquiry->idle.ns[kind]) >= 100 * NOTEWORTHY)
		finding_evidence(speech->finding, "This leaves the %s idle for %.0f%% of %s.",
				 is_tpu ? "TPU" : "GPU",
				 speech_percent(speech, inquiry->idle.ns[kind]),
				 speech->verdict->basis);
	if (kind == VERDICT_UNKNOWN)
		speech_name_span(speech);
	if (may_spin)
		tell_longest_call(speech);
	if (may_spin && speech_percent(speech, inquiry->hidden_ns[kind]) >= 100 * NOTEWORTHY)
		finding_evidence(speech->finding,
				 "For %.0f%% of %s it overlaps GPU work that no traced call waited "
				 "for. If the job spins for that work, this time is the GPU's.",
				 speech_percent(speech, inquiry->hidden_ns[kind]),
				 speech->verdict->basis);
	if (speech->finding == &speech->verdict->primary && !inquiry->idle_is_measured &&
	    inquiry->calls_cuda)
		finding_evidence(speech->finding,
				 "The job launches GPU work, and without --gpu only its waits for "
				 "that work are seen.");
}

void gpu_explain(void *self, const struct verdict *verdict, struct finding *finding)
{
	static void (*const explainers[VERDICT_KINDS])(const struct speech *) = {
		[VERDICT_PCIE_TRANSFER] = gpu_explain_transfer,
		[VERDICT_PCIE_LINK] = gpu_explain_link,
		[VERDICT_GPU_COMPUTE] = explain_compute,
		[VERDICT_GPU_LAUNCH] = explain_launches,
		[VERDICT_GPU_THROTTLED] = explain_throttling,
		[VERDICT_COLLECTIVE] = gpu_explain_collectives,
		[VERDICT_STRAGGLER] = gpu_explain_straggler,
	};
	struct inquiry *inquiry = self;
	struct speech speech = { inquiry, verdict, finding };
	enum verdict_kind kind = finding->kind;

	vec_for_each(device, &inquiry->devices)
		if ((*device)->path.ns[kind] > (speech.device ? speech.device->path.ns[kind] : 0))
			speech.device = *device;
	if (!explainers[kind])
		explain_host(&speech);
	/* Another judge may give one of these kinds too, as for the link of a NIC. */
	if (!explainers[kind] || !speech.device)
		return;
	speech.opening = phrase_of("%s of %s", phrase_percent(finding->share).text, verdict->basis);
	speech.is_guess = inquiry->guessed_ns[kind] > verdict->account.path.ns[kind] / 2;
	speech_find_work(&speech);
	explainers[kind](&speech);
	if (speech_percent(&speech, inquiry->unawaited_ns[kind]) >= 100 * NOTEWORTHY)
		finding_evidence(finding,
				 "For %.0f%% of %s the host launches ahead of this work and never "
				 "waits for it. That part shrinks only if the launching does too.",
				 speech_percent(&speech, inquiry->unawaited_ns[kind]),
				 verdict->basis);
	if (speech_percent(&speech, inquiry->presumed_ns[kind]) >= 100 * NOTEWORTHY)
		finding_evidence(finding,
				 "Neither the threads' states nor their waits were recorded, so "
				 "the host is presumed to wait while work runs.");
}
