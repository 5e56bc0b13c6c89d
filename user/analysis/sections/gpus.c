/* The report's part on each GPU's health: its load, what slowed it, its links and its errors. */
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "analysis/sections.h"
#include "base/units.h"
#include "gpu/nvml/meanings.h"
#include "sources/pcie/labels.h"
#include "sources/pcie/tables.h"
#include "timeline/vocabulary.h"

#define SHORT_GPUS 2
#define SHORT_FINDINGS 2
#define FULL_FINDINGS 40
#define MODEL_WIDTH 24
#define NOTEWORTHY_SHARE 0.05
/* Packet headers take about a fifth of a link. */
#define FULL_PATH_SHARE 0.7
/* A power limit that costs less of the clock than this is how a busy GPU normally runs. */
#define NOTEWORTHY_SLOWDOWN 0.1

static const struct section_table tables[] = {
	{ TABLE_GPUS,
	  "address index name uuid memory_bytes sm_count compute_major compute_minor clock_khz "
	  "memory_bytes_per_s driver_version mig state used_by_target target_pids "
	  "target_memory_bytes other_processes measured_ns counted_ns utilization "
	  "memory_utilization "
	  "peak_memory_bytes sm_clock_mhz max_sm_clock_mhz memory_clock_mhz power_watts "
	  "peak_power_watts power_limit_watts peak_temperature_c peak_memory_temperature_c "
	  "idle_share throttled_share throttled_sm_clock_mhz power_cap_share sw_thermal_share "
	  "hw_thermal_share power_brake_share hw_slowdown_share sync_boost_share "
	  "clock_setting_share display_clock_share pcie_generation pcie_width max_pcie_generation "
	  "max_pcie_width pcie_slow_under_load pcie_to_device_bytes_per_s "
	  "pcie_from_device_bytes_per_s pcie_path_share pcie_replays nvlinks "
	  "nvlinks_up nvlinks_lost "
	  "nvlink_sent_bytes nvlink_received_bytes nvlink_sent_bytes_per_s "
	  "nvlink_received_bytes_per_s nvlink_crc_errors nvlink_replays nvlink_recoveries "
	  "ecc_corrected ecc_uncorrected xid_errors xids",
	  true },
	{ 0 },
};

struct findings {
	const struct page *page;
	const struct row *gpu;
	size_t count, limit;
};

static struct label label_of_gpu(const struct row *gpu)
{
	struct label label;

	snprintf(label.text, sizeof(label.text), "%.6g (%.20s)", row_number(gpu, "index"),
		 gpu->key);
	return label;
}

__attribute__((format(printf, 2, 3))) static void say(struct findings *findings, const char *format,
						      ...)
{
	char line[512];
	int used = snprintf(line, sizeof(line), "GPU %s ", label_of_gpu(findings->gpu).text);
	va_list args;

	if (++findings->count > findings->limit)
		return;
	va_start(args, format);
	vsnprintf(line + used, sizeof(line) - used, format, args);
	va_end(args);
	fputs(findings->count == 1 ? "\n" : "", findings->page->out);
	page_print_wrapped(findings->page, line);
}

static void find_failures(struct findings *findings, const struct row *gpu)
{
	const char *state = row_text(gpu, "state") ?: "";
	double uncorrected = row_number(gpu, "ecc_uncorrected");
	char *end;

	if (strcmp(state, "lost") == 0)
		say(findings, "fell off the bus; see dmesg, and reboot the host.");
	if (strcmp(state, "reset_required") == 0)
		say(findings, "needs a reset; see dmesg, and run 'nvidia-smi -r' once it is free.");
	for (const char *at = row_text(gpu, "xids") ?: ""; *at; at = end + (*end != '\0')) {
		unsigned long long xid = strtoull(at, &end, 10);

		say(findings, "had Xid %llu: %s.", xid,
		    xid_meaning(xid) ?: "see dmesg, and NVIDIA's catalog of Xid errors");
	}
	if (uncorrected > 0)
		say(findings, "had %s, so results may be wrong; reset it.",
		    label_of_count(uncorrected, "uncorrected ECC error").text);
	if (row_number(gpu, "nvlinks_lost") > 0)
		say(findings, "lost %s; see 'nvidia-smi nvlink -s'.",
		    label_of_count(row_number(gpu, "nvlinks_lost"), "NVLink").text);
}

static void find_slow_clocks(struct findings *findings, const struct row *gpu)
{
	const struct clock_reason *cause = &clock_reasons[0];
	double most = row_number(gpu, "max_sm_clock_mhz");
	char clocks[64] = "";

	for (size_t i = 1; i < CLOCK_REASON_COUNT; i++)
		if (clock_reasons[i].throttles &&
		    row_number(gpu, clock_reasons[i].key) > row_number(gpu, cause->key))
			cause = &clock_reasons[i];

	double share = row_number(gpu, cause->key),
	       clock = row_number(gpu, "throttled_sm_clock_mhz");
	bool harmless = strcmp(cause->key, "power_cap_share") == 0 &&
			clock > most * (1 - NOTEWORTHY_SLOWDOWN);

	if (!isnan(clock + most))
		snprintf(clocks, sizeof(clocks), ", to %.6g of %.6g MHz", clock, most);
	if (findings->page->full ? share > 0 : share >= NOTEWORTHY_SHARE && !harmless)
		say(findings, "was slowed by %s for %.*f%% of the time%s; %s.", cause->words,
		    share < 0.1, 100 * share, clocks, cause->remedy);
	if (findings->page->full && row_number(gpu, "clock_setting_share") > 0)
		say(findings,
		    "has its clock held down by a setting; see 'nvidia-smi -q -d CLOCK'.");
}

static void find_weak_links(struct findings *findings, const struct row *gpu)
{
	static const char *const counts[][3] = {
		{ "nvlink_recoveries", "NVLink recovery event", "see 'nvidia-smi nvlink -e'" },
		{ "nvlink_crc_errors", "NVLink CRC error", "see 'nvidia-smi nvlink -e'" },
		{ "nvlink_replays", "NVLink replay", "see 'nvidia-smi nvlink -e'" },
		{ "pcie_replays", "PCIe replay", "if they go on, reseat it" },
		{ "ecc_corrected", "corrected ECC error", "if they go on, have it checked" },
	};
	const struct row *device =
		rows_find(findings->page->summary->timeline, PCIE_DEVICES, gpu->key);
	bool told_by_pcie = strcmp(row_text(device, "link_state") ?: "", "degraded") == 0;

	if (row_number(gpu, "pcie_slow_under_load") == 1 && !told_by_pcie)
		say(findings, "stayed at PCIe Gen%g x%g under load, of Gen%g x%g; check its slot.",
		    row_number(gpu, "pcie_generation"), row_number(gpu, "pcie_width"),
		    row_number(gpu, "max_pcie_generation"), row_number(gpu, "max_pcie_width"));
	if (row_number(gpu, "pcie_path_share") >= FULL_PATH_SHARE)
		say(findings, "filled %.0f%% of its %s PCIe path when sampled; copy less.",
		    100 * row_number(gpu, "pcie_path_share"),
		    label_of_rate(row_number(gpu, "pcie_path_bytes_per_s")).text);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
		if (row_number(gpu, counts[i][0]) > 0)
			say(findings, "had %s; %s.",
			    label_of_count(row_number(gpu, counts[i][0]), counts[i][1]).text,
			    counts[i][2]);
}

static void find_sharing(struct findings *findings, const struct row *gpu)
{
	double others = row_number(gpu, "other_processes");

	if (row_number(gpu, "used_by_target") == 1 && others > 0)
		say(findings,
		    "is shared with %.6g other process%s, whose work these figures include.",
		    others, others == 1 ? "" : "es");
}

/* Where NVML cannot say whose a GPU is, one with work on it may be the target's. */
static bool concerns_target(const struct row *gpu)
{
	double used = row_number(gpu, "used_by_target");

	return used == 1 || (isnan(used) && row_number(gpu, "utilization") > 0);
}

/* A failure can end the target before it is seen on its GPU, so those of any GPU are given. */
static void print_findings(const struct page *page, const row_list *gpus)
{
	static void (*const finders[])(struct findings *,
				       const struct row *) = { find_failures, find_slow_clocks,
							       find_weak_links, find_sharing };
	struct findings findings = { page, .limit = page->full ? FULL_FINDINGS : SHORT_FINDINGS };

	for (size_t i = 0; i < ARRAY_SIZE(finders); i++)
		vec_for_each(gpu, gpus) {
			findings.gpu = *gpu;
			if (page->full || finders[i] == find_failures || concerns_target(*gpu))
				finders[i](&findings, *gpu);
		}
	page_print_rest(page, findings.count, findings.limit);
}

static void add_with_unit(struct columns *table, double value, const char *unit)
{
	if (isnan(value))
		columns_add(table, UNKNOWN);
	else
		columns_add_format(table, "%.6g %s", round(value), unit);
}

static void add_load(struct columns *table, const struct row *gpu)
{
	columns_add_percent(table, row_number(gpu, "utilization"));
	columns_add_bytes(table, row_number(gpu, "peak_memory_bytes"));
	add_with_unit(table, row_number(gpu, "sm_clock_mhz"), "MHz");
	add_with_unit(table, row_number(gpu, "power_watts"), "W");
	add_with_unit(table, row_number(gpu, "peak_temperature_c"), "C");
	columns_add_percent(table, row_number(gpu, "throttled_share"));
}

static void add_links(struct columns *table, const struct row *gpu)
{
	static const char *const rates[] = { "pcie_path_bytes_per_s", "pcie_to_device_bytes_per_s",
					     "pcie_from_device_bytes_per_s",
					     "nvlink_received_bytes_per_s",
					     "nvlink_sent_bytes_per_s" };
	double generation = row_number(gpu, "pcie_generation"),
	       width = row_number(gpu, "pcie_width");
	double up = row_number(gpu, "nvlinks") == 0 ? 0 : row_number(gpu, "nvlinks_up");

	if (isnan(generation + width))
		columns_add(table, UNKNOWN);
	else
		columns_add_format(table, "Gen%g x%g", generation, width);
	columns_add_number(table, !isnan(up), up);
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		columns_add(table, label_of_rate(row_number(gpu, rates[i])).text);
}

static void add_users(struct columns *table, const struct row *gpu)
{
	const char *pids = row_text(gpu, "target_pids");
	double others = row_number(gpu, "other_processes");

	columns_add_name(table, row_text(gpu, "name") ?: UNKNOWN, 2 * MODEL_WIDTH);
	columns_add_bytes(table, row_number(gpu, "memory_bytes"));
	columns_add_name(table, !pids ? UNKNOWN : *pids ? pids : "none", MODEL_WIDTH);
	columns_add_number(table, !isnan(others), others);
}

static void print_table(const struct page *page, const row_list *gpus, const char *headings,
			void (*add)(struct columns *, const struct row *))
{
	size_t limit = page->full ? gpus->count : SHORT_GPUS;
	struct columns table = { 0 };

	columns_define(&table, headings);
	for (size_t i = 0; i < gpus->count && i < limit; i++) {
		columns_add_name(&table, label_of_gpu(gpus->items[i]).text, 2 * MODEL_WIDTH);
		add(&table, gpus->items[i]);
	}
	columns_finish(&table, page->out);
}

static int least_used_first(const void *a, const void *b)
{
	const struct row *one = *(struct row *const *)a, *other = *(struct row *const *)b;

	return COMPARE(fmax(row_number(one, "utilization"), -1),
		       fmax(row_number(other, "utilization"), -1))
		       ?: strcmp(one->key, other->key);
}

static void print(const struct page *page)
{
	const row_list *all = rows_of(page->summary->timeline, TABLE_GPUS);
	row_list known = { 0 }, shown = { 0 };

	if (!all)
		return;
	vec_for_each(gpu, all) {
		if (!row_text(*gpu, "state"))
			continue;
		vec_push(&known, *gpu);
		if (page->full || (concerns_target(*gpu) && row_number(*gpu, "measured_ns") > 0))
			vec_push(&shown, *gpu);
	}

	size_t count = shown.count;

	/* Of many, the two ends say the most. */
	if (!page->full && count > SHORT_GPUS) {
		vec_sort(&shown, least_used_first);
		shown.items[1] = shown.items[count - 1];
		shown.count = SHORT_GPUS;
	}
	if (page->full)
		print_table(page, &shown, "<GPU|<Model|Memory|<Target's pids|Other processes",
			    add_users);
	print_table(page, &shown, "<GPU|Utilization|Memory used|SM clock|Power|Hottest|Throttled",
		    add_load);
	if (count > shown.count)
		fprintf(page->out, "(the least and the most used of %zu: see '%s')\n", count,
			page->limits->rest);
	if (page->full)
		print_table(page, &shown,
			    "<GPU|<PCIe|NVLinks|PCIe path|PCIe in|PCIe out|NVLink in|NVLink out",
			    add_links);
	print_findings(page, &known);
	vec_free(&known);
	vec_free(&shown);
}

const struct section gpus_section = { tables, print };
