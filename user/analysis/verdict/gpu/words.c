/* The headline, the evidence and the advice for each of the GPU's verdicts. */
#include <math.h>
#include <stdio.h>

#include "analysis/display_name.h"
#include "analysis/verdict/gpu/inquiry.h"
#include "gpu/nvml/meanings.h"
#include "sources/pcie/labels.h"
#include "timeline/gpu/devices.h"

#define NAME_WIDTH 70
#define NAMED_WORK 3
#define NOTEWORTHY 0.05
/* Packet headers take about a fifth of a link. */
#define FULL_PATH 0.7
#define SMALL_COPY (256 * KIB)

struct words {
	char text[4 * NAME_WIDTH + 64];
};

struct part {
	name_id name;
	uint64_t ns;
};

struct speech {
	struct inquiry *inquiry;
	const struct verdict *verdict;
	struct finding *finding;
	struct words opening;        /* "71% of each step" */
	const struct device *device; /* with the most of this kind */
	struct part work[NAMED_WORK], scope;
	bool is_guess; /* most of it was told from the calls alone */
};

static struct words words_of_name(const struct speech *speech, name_id name)
{
	char *shown = display_name(timeline_text(speech->inquiry->timeline, name), NAME_WIDTH);
	struct words words;

	snprintf(words.text, sizeof(words.text), "%s", shown);
	free(shown);
	return words;
}

static struct words words_of_device(const struct speech *speech, const struct device *device)
{
	struct words words = { "the GPU" };

	if (device->address) {
		char *title = gpu_title(speech->inquiry->timeline, device->address);

		snprintf(words.text, sizeof(words.text), "%.80s", title);
		free(title);
	}
	return words;
}

static double percent_of_path(const struct speech *speech, uint64_t ns)
{
	return 100 * (double)ns / (double)speech->verdict->account.path.total_ns;
}

static void find_largest(const struct speech *speech, bool by_scope, struct part *largest,
			 size_t count)
{
	struct table sums = TABLE_OF(name_id, uint64_t);
	size_t position = 0;
	struct part part;

	vec_for_each(culprit, &speech->verdict->account.culprits) {
		name_id name = by_scope ? culprit->blame.scope : culprit->blame.subject;

		if (name && culprit->blame.kind == speech->finding->kind)
			add_saturating(table_put(&sums, &name), culprit->ns);
	}
	for (const uint64_t *ns; (ns = table_next(&sums, &position, &part.name));) {
		struct part moving = { part.name, *ns };

		for (size_t i = 0; i < count; i++)
			if (moving.ns > largest[i].ns) {
				struct part smaller = largest[i];

				largest[i] = moving;
				moving = smaller;
			}
	}
	table_free(&sums);
}

static void list_work(const struct speech *speech)
{
	for (const struct part *work = speech->work; work < speech->work + NAMED_WORK; work++)
		if (percent_of_path(speech, work->ns) >= 1)
			finding_evidence(speech->finding, "%s takes %.0f%% of %s.",
					 words_of_name(speech, work->name).text,
					 percent_of_path(speech, work->ns),
					 verdict_basis(speech->verdict));
	if (percent_of_path(speech, speech->scope.ns) >= 1)
		finding_evidence(speech->finding,
				 "The span with the most of it is %s, with %.0f%%.",
				 words_of_name(speech, speech->scope.name).text,
				 percent_of_path(speech, speech->scope.ns));
}

static void tell_load(const struct speech *speech)
{
	const struct row *gpu = speech->device->row;
	struct words name = words_of_device(speech, speech->device);
	double busy = row_number(gpu, "busy_share"), used = row_number(gpu, "utilization");
	double others = row_number(gpu, "other_processes");

	if (!isnan(busy))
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

static void ask_for_work(const struct speech *speech, const char *purpose)
{
	if (speech->is_guess && !speech->inquiry->summary->gpu.any_work)
		finding_recommend(speech->finding, "Record with --gpu to %s.", purpose);
}

static const struct clock_reason *main_reason(const struct row *gpu)
{
	const struct clock_reason *cause = &clock_reasons[0];

	for (const struct clock_reason *other = cause; other < clock_reasons + CLOCK_REASON_COUNT;
	     other++)
		if (other->throttles &&
		    row_number(gpu, other->key) > fmax(row_number(gpu, cause->key), 0))
			cause = other;
	return cause;
}

static void explain_unseen_work(const struct speech *speech)
{
	const struct inquiry *inquiry = speech->inquiry;
	struct finding *finding = speech->finding;

	finding_headline(finding, "%s is spent waiting for %s, whose work was not traced",
			 speech->opening.text, words_of_device(speech, speech->device).text);
	if (inquiry->summary->gpu.any_work) {
		finding_evidence(finding, "No traced work ran meanwhile. It was queued before the "
					  "recording, has not ended, or is another process's.");
		finding_recommend(finding, "Record for longer. If the job hangs here, look for a "
					   "collective that another rank never joined.");
		return;
	}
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
	ask_for_work(speech, "see which kernels, copies and collectives take this time");
}

static void explain_compute(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	const struct row *gpu = speech->device->row;
	struct words name = words_of_name(speech, speech->work[0].name);

	if (speech->is_guess || !speech->work[0].name) {
		explain_unseen_work(speech);
	} else {
		finding_headline(finding,
				 "%s is spent on the GPU's kernels, the most (%.0f%%) on %s",
				 speech->opening.text, percent_of_path(speech, speech->work[0].ns),
				 name.text);
		finding_recommend(finding,
				  "Make %s cheaper: use lower precision, fuse it with its "
				  "neighbours, or give it shapes that suit the tensor cores.",
				  name.text);
		finding_recommend(finding,
				  "Record with --gpu-counters to see whether arithmetic or "
				  "memory limits it. A faster host would not help.");
	}
	list_work(speech);
	tell_load(speech);
	if (row_number(gpu, "throttled_share") >= NOTEWORTHY &&
	    !isnan(row_number(gpu, "throttled_sm_clock_mhz") + speech->device->max_mhz))
		finding_evidence(
			finding,
			"Its clock was held to %.0f of %.0f MHz by %s for %.0f%% of the time.",
			row_number(gpu, "throttled_sm_clock_mhz"), speech->device->max_mhz,
			main_reason(gpu)->words, 100 * row_number(gpu, "throttled_share"));
}

static void explain_throttling(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	const struct device *device = speech->device;
	const struct clock_reason *cause = main_reason(device->row);
	struct words name = words_of_device(speech, device);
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
	list_work(speech);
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
	ask_for_work(speech, "see which kernels are slowed");
}

static struct copy_sum tell_copies(const struct speech *speech)
{
	static const char *const memories[] = { [MEMORY_UNKNOWN] = "",
						[MEMORY_PINNED] = " of pinned memory",
						[MEMORY_PAGEABLE] = " of pageable memory" };
	const struct device *device = speech->device;
	double path = gpu_path_rate(device);

	for (enum host_memory memory = 0; memory < HOST_MEMORIES; memory++) {
		const struct copy_sum *sum = &device->copies[memory];

		if (sum->ns)
			finding_evidence(speech->finding, "%s %s%s moved %s, at %s.",
					 format_count(sum->count).text,
					 sum->count == 1 ? "copy" : "copies", memories[memory],
					 format_size(sum->bytes).text,
					 label_of_rate(gpu_copy_rate(sum)).text);
	}
	if (path > 0)
		finding_evidence(speech->finding, "The PCIe path to %s carries %s each way.",
				 words_of_device(speech, device).text, label_of_rate(path).text);
	list_work(speech);
	return gpu_all_copies(device);
}

static void tell_link(const struct speech *speech)
{
	const struct device *device = speech->device;
	const struct row *gpu = device->row;
	double generation = row_number(gpu, "pcie_generation"),
	       width = row_number(gpu, "pcie_width");

	pcie_explain_health(device->hop, &device->health, speech->finding);
	if (device->is_slow_under_load && !isnan(generation + width))
		finding_evidence(speech->finding,
				 "Under load it stayed at Gen%g x%g, of Gen%g x%g.", generation,
				 width, row_number(gpu, "max_pcie_generation"),
				 row_number(gpu, "max_pcie_width"));
	else if (device->is_slow_under_load && !device->health.slow_hop)
		finding_evidence(speech->finding, "Under load it stayed at %s, of %s.",
				 label_of_link(row_number(device->hop, "peak_speed_gts"),
					       row_number(device->hop, "peak_width"))
					 .text,
				 label_of_link(row_number(device->hop, "max_speed_gts"),
					       row_number(device->hop, "max_width"))
					 .text);
	if (row_number(gpu, "pcie_replays") > 0)
		finding_evidence(
			speech->finding, "NVML counted %s.",
			label_of_count(row_number(gpu, "pcie_replays"), "PCIe replay").text);
	if (row_number(device->hop, "numa_local") == 0)
		finding_recommend(speech->finding,
				  "Run the job on the GPU's NUMA node, with 'numactl -N %g -m %g'.",
				  row_number(device->hop, "numa_node"),
				  row_number(device->hop, "numa_node"));
}

static void explain_transfer(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	const struct device *device = speech->device;
	struct copy_sum all = tell_copies(speech);
	double use = gpu_copy_rate(&all) / gpu_path_rate(device);
	bool is_pageable = device->copies[MEMORY_PAGEABLE].ns > all.ns / 2;
	char rate[160] = "";

	if (isfinite(use))
		snprintf(rate, sizeof(rate), ", at %.0f%% of the PCIe path's rate", 100 * use);
	else if (all.ns)
		snprintf(rate, sizeof(rate), ", at %s", label_of_rate(gpu_copy_rate(&all)).text);
	finding_headline(finding, "%s is spent copying between %s and %s%s", speech->opening.text,
			 is_pageable ? "pageable memory" : "the host",
			 words_of_device(speech, device).text, rate);
	if (all.count && all.bytes / all.count < SMALL_COPY)
		finding_recommend(finding,
				  "Join the copies, which average %s, and keep scalars on the GPU: "
				  "each .item() or .cpu() is a copy and a wait.",
				  format_size(all.bytes / all.count).text);
	if (is_pageable)
		finding_recommend(finding, "Copy from and to pinned memory: cudaHostAlloc, or in "
					   "PyTorch pin_memory=True with non_blocking=True.");
	if (use >= FULL_PATH)
		finding_recommend(finding, "The link is full, so move less: keep data on the GPU, "
					   "or send a smaller type and convert it there.");
	ask_for_work(speech, "see whether the memory is pinned, and what the copies overlap");
	finding_recommend(finding, "Copy the next batch on a stream of its own while this one "
				   "is computed.");
	tell_link(speech);
}

static void explain_link(const struct speech *speech)
{
	const struct device *device = speech->device;
	struct words name = words_of_device(speech, device);
	bool is_slow = device->health.slow_hop || device->is_slow_under_load;

	finding_headline(speech->finding,
			 "%s is spent copying between the host and %s, over a PCIe link that %s",
			 speech->opening.text, name.text,
			 is_slow ? "runs below what it can do" : "has errors");
	finding_recommend(speech->finding,
			  "Use another GPU, or reseat %s and its riser and check %s; 'lspci -vv -s "
			  "%.20s' shows the link.",
			  name.text, is_slow ? "the slot's wiring and firmware settings" : "dmesg",
			  device->health.slow_hop
				  ? device->health.slow_hop->key
				  : timeline_text(speech->inquiry->timeline, device->address));
	tell_link(speech);
	tell_copies(speech);
	ask_for_work(speech, "measure the copies themselves");
}

static void explain_launches(const struct speech *speech)
{
	const struct inquiry *inquiry = speech->inquiry;
	struct finding *finding = speech->finding;
	char kernels[96] = "";

	if (inquiry->kernels)
		snprintf(kernels, sizeof(kernels), ", for kernels of %s on average",
			 format_duration(inquiry->kernel_ns / inquiry->kernels).text);
	finding_headline(
		finding, "%s is spent launching work that %s finishes as fast as it comes%s",
		speech->opening.text, words_of_device(speech, speech->device).text, kernels);
	if (inquiry->launches)
		finding_evidence(finding, "There were %s launches, whose calls took %s on average.",
				 format_count(inquiry->launches).text,
				 format_duration(inquiry->launch_ns / inquiry->launches).text);
	list_work(speech);
	tell_load(speech);
	finding_evidence(finding,
			 "Recording slows each launch, so the job has somewhat less of this "
			 "when it is not recorded.");
	finding_recommend(finding,
			  "Launch less often: replay the step as a CUDA graph, as "
			  "torch.compile(mode=\"reduce-overhead\") does, or fuse small kernels.");
	finding_recommend(finding, "Use a larger batch, which the GPU has time for.");
	ask_for_work(speech, "see how long the kernels are, and how long the GPU idles");
}

static void explain_collectives(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	const struct row *gpu = speech->device->row;
	double overlap = speech->verdict->overlap_pct, links = row_number(gpu, "nvlinks");

	finding_headline(finding, "%s is spent in collectives that no compute hides%s%s",
			 speech->opening.text, speech->work[0].name ? ", the most in " : "",
			 words_of_name(speech, speech->work[0].name).text);
	list_work(speech);
	if (!isnan(overlap))
		finding_evidence(finding, "Compute hides %.0f%% of all communication.", overlap);
	if (speech->inquiry->untraced_collectives)
		finding_evidence(finding, "NCCL's calls queued %s.",
				 format_size(speech->inquiry->untraced_collective_bytes).text);
	if (row_number(gpu, "nvlinks_up") < links)
		finding_evidence(finding, "Only %g of the %g NVLinks of %s are up.",
				 row_number(gpu, "nvlinks_up"), links,
				 words_of_device(speech, speech->device).text);
	finding_evidence(finding, "This includes any wait for a rank whose work was not recorded.");
	finding_recommend(finding,
			  "Overlap them with compute, as DDP's buckets and FSDP's prefetch "
			  "do, or send less: accumulate gradients, or reduce in bf16.");
	finding_recommend(finding,
			  "Run with NCCL_DEBUG=INFO to see that NVLink or RDMA is used, and "
			  "record all ranks together to find a late one.");
	ask_for_work(speech, "see the collectives' kernels, and what hides them");
	tell_link(speech);
}

static const struct worker *latest_worker(const struct inquiry *inquiry)
{
	const struct worker *latest = NULL;

	vec_for_each(worker, &inquiry->workers)
		if ((*worker)->delay_ns > (latest ? latest->delay_ns : 0))
			latest = *worker;
	return latest;
}

static struct words words_of_worker(const struct speech *speech, const struct worker *worker)
{
	struct words words;

	if (worker->device->address)
		snprintf(words.text, sizeof(words.text), "%.80s of process %u",
			 words_of_device(speech, worker->device).text, worker->process->pid);
	else
		snprintf(words.text, sizeof(words.text), "process %u", worker->process->pid);
	return words;
}

static void tell_why_late(const struct speech *speech, const struct worker *late)
{
	const struct shares *own = &late->process->path;
	enum verdict_kind most = VERDICT_STRAGGLER;

	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++)
		if (own->ns[kind] > (most == VERDICT_STRAGGLER ? 0 : own->ns[most]) &&
		    kind != VERDICT_STRAGGLER)
			most = kind;
	if (most != VERDICT_STRAGGLER && late->process->workers.count == 1)
		finding_evidence(speech->finding, "That process's own time is %.0f%% %s.",
				 100 * shares_fraction(own, most), verdict_kind_name(most));
	if (row_number(late->device->row, "throttled_share") >= NOTEWORTHY)
		finding_evidence(speech->finding,
				 "Its GPU was slowed by %s for %.0f%% of the time.",
				 main_reason(late->device->row)->words,
				 100 * row_number(late->device->row, "throttled_share"));
}

static void explain_straggler(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	const struct worker *late = latest_worker(speech->inquiry);

	if (!late)
		return;

	struct words name = words_of_worker(speech, late);
	bool is_always = late->delay_ns > speech->verdict->account.path.ns[VERDICT_STRAGGLER] / 2;

	finding_headline(finding, "%s is spent in collectives, waiting for %s to arrive",
			 speech->opening.text, is_always ? name.text : "one rank or another");
	finding_evidence(finding,
			 "The last to arrive was %s in %s of its %s collectives, and the "
			 "wait for it is %.0f%% of %s.",
			 name.text, format_count(late->times_late).text,
			 format_count(late->collectives).text,
			 percent_of_path(speech, late->delay_ns), verdict_basis(speech->verdict));
	tell_why_late(speech, late);
	if (is_always)
		finding_recommend(
			finding,
			"Give %s no more work than the others, and see what else holds it "
			"with 'ebprof --pid %u --gpu'. A faster network would not help.",
			name.text, late->process->pid);
	else
		finding_recommend(finding,
				  "Even out each step's work over the ranks, as by batching "
				  "sequences of like length.");
}

/* What the GPU did while a cause on the host held the job. */
static void explain_host(const struct speech *speech)
{
	const struct inquiry *inquiry = speech->inquiry;
	enum verdict_kind kind = speech->finding->kind;

	if (percent_of_path(speech, inquiry->idle.ns[kind]) >= 100 * NOTEWORTHY)
		finding_evidence(speech->finding, "It leaves the GPU idle for %.0f%% of %s.",
				 percent_of_path(speech, inquiry->idle.ns[kind]),
				 verdict_basis(speech->verdict));
	if (percent_of_path(speech, inquiry->hidden_ns[kind]) >= 100 * NOTEWORTHY)
		finding_evidence(speech->finding,
				 "For %.0f%% of %s it overlaps GPU work that no traced call waited "
				 "for. If the job spins for that work, this time is the GPU's.",
				 percent_of_path(speech, inquiry->hidden_ns[kind]),
				 verdict_basis(speech->verdict));
	if (speech->finding == &speech->verdict->primary && !inquiry->idle_is_measured &&
	    inquiry->launches)
		finding_evidence(speech->finding,
				 "The job launches GPU work, and without --gpu only its waits for "
				 "that work are seen.");
}

void gpu_explain(void *self, const struct verdict *verdict, struct finding *finding)
{
	static void (*const explainers[VERDICT_KINDS])(const struct speech *) = {
		[VERDICT_PCIE_TRANSFER] = explain_transfer,
		[VERDICT_PCIE_LINK] = explain_link,
		[VERDICT_GPU_COMPUTE] = explain_compute,
		[VERDICT_GPU_LAUNCH] = explain_launches,
		[VERDICT_GPU_THROTTLED] = explain_throttling,
		[VERDICT_COLLECTIVE] = explain_collectives,
		[VERDICT_STRAGGLER] = explain_straggler,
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
	snprintf(speech.opening.text, sizeof(speech.opening.text), "%.0f%% of %s",
		 100 * finding->share, verdict_basis(verdict));
	speech.is_guess = inquiry->guessed_ns[kind] > verdict->account.path.ns[kind] / 2;
	find_largest(&speech, false, speech.work, NAMED_WORK);
	find_largest(&speech, true, &speech.scope, 1);
	explainers[kind](&speech);
}
