/* The words for the verdicts on copies, links, collectives and late ranks. */
#include <math.h>

#include "analysis/ranks/lineup.h"
#include "analysis/verdict/gpu/speech.h"
#include "sources/pcie/labels.h"
#include "timeline/gpu/devices.h"

#define SMALL_COPY (256 * KIB)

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
				 phrase_device(speech, device).text, label_of_rate(path).text);
	speech_list_work(speech);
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

void gpu_explain_transfer(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	const struct device *device = speech->device;
	struct copy_sum all = tell_copies(speech);
	double use = gpu_copy_rate(&all) / gpu_path_rate(device);
	bool is_pageable = device->copies[MEMORY_PAGEABLE].ns > all.ns / 2;
	struct phrase rate = { "" };

	if (isfinite(use))
		rate = phrase_of(", at %.0f%% of the PCIe path's rate", 100 * use);
	else if (all.ns)
		rate = phrase_of(", at %s", label_of_rate(gpu_copy_rate(&all)).text);
	finding_headline(finding, "%s is spent copying between %s and %s%s", speech->opening.text,
			 is_pageable ? "pageable memory" : "the host",
			 phrase_device(speech, device).text, rate.text);
	if (all.count && all.bytes / all.count < SMALL_COPY)
		finding_recommend(finding,
				  "Join the copies, which average %s, and keep scalars on the GPU: "
				  "each .item() or .cpu() is a copy and a wait.",
				  format_size(all.bytes / all.count).text);
	if (is_pageable)
		finding_recommend(finding, "Copy from and to pinned memory: cudaHostAlloc, or in "
					   "PyTorch pin_memory=True with non_blocking=True.");
	if (use >= LINK_FULL)
		finding_recommend(finding, "The link is full, so move less: keep data on the GPU, "
					   "or send a smaller type and convert it there.");
	speech_ask_for_work(speech,
			    "see whether the memory is pinned, and what the copies overlap");
	finding_recommend(finding, "Copy the next batch on a stream of its own while this one "
				   "is computed.");
	tell_link(speech);
}

void gpu_explain_link(const struct speech *speech)
{
	const struct device *device = speech->device;
	struct phrase name = phrase_device(speech, device);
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
	speech_ask_for_work(speech, "measure the copies themselves");
}

void gpu_explain_collectives(const struct speech *speech)
{
	struct finding *finding = speech->finding;
	const struct row *gpu = speech->device->row;
	double overlap = speech->verdict->overlap_pct, links = row_number(gpu, "nvlinks");

	finding_headline(finding, "%s is spent in collectives that no compute hides%s%s",
			 speech->opening.text, speech->work->blame.subject ? ", the most in " : "",
			 phrase_name(speech->inquiry->summary, speech->work->blame.subject).text);
	speech_list_work(speech);
	if (!isnan(overlap))
		finding_evidence(finding, "Compute hides %.0f%% of all communication.", overlap);
	if (speech->inquiry->untraced_collectives)
		finding_evidence(finding, "NCCL's calls queued %s.",
				 format_size(speech->inquiry->untraced_collective_bytes).text);
	if (row_number(gpu, "nvlinks_up") < links)
		finding_evidence(finding, "Only %g of the %g NVLinks of %s are up.",
				 row_number(gpu, "nvlinks_up"), links,
				 phrase_device(speech, speech->device).text);
	finding_evidence(finding, "This includes any wait for a rank whose work was not recorded.");
	finding_recommend(finding,
			  "Overlap them with compute, as DDP's buckets and FSDP's prefetch "
			  "do, or send less: accumulate gradients, or reduce in bf16.");
	finding_recommend(finding,
			  "Run with NCCL_DEBUG=INFO to see that NVLink or RDMA is used, and "
			  "record all ranks together to find a late one.");
	speech_ask_for_work(speech, "see the collectives' kernels, and what hides them");
	tell_link(speech);
}

/* The ranks' judge says the rest. */
void gpu_explain_straggler(const struct speech *speech)
{
	const struct lineup *lineup = speech->inquiry->summary->lineup;
	const struct seat *late = lineup ? lineup_latest(lineup) : NULL;
	const struct row *gpu =
		late && late->gpu ? gpu_row(speech->inquiry->timeline, late->gpu) : NULL;

	if (row_number(gpu, "throttled_share") >= NOTEWORTHY)
		finding_evidence(speech->finding,
				 "The late rank's GPU was slowed by %s for %.0f%% of the time.",
				 main_clock_reason(gpu)->words,
				 100 * row_number(gpu, "throttled_share"));
}
