#include "gpu/counters/names.h"

#include <stdio.h>
#include <string.h>

#include "bpf/gpu_counters.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
#define SHARE ".avg.pct_of_peak_sustained_elapsed"
#define SHORT_NAMES "default, sm, occupancy, tensor, dram, pcie, nvlink"

/* Chips differ in what they call a metric. Those in the default fit one pass on all of them. */
static const struct known_metric {
	const char *short_name;
	bool in_default;
	const char *line;
} known_metrics[] = {
	{ "sm", true, "SM active=sm__cycles_active" SHARE },
	{ "occupancy", false, "SM occupancy=sm__warps_active_realtime" SHARE },
	{ "tensor", true,
	  "tensor active=sm__pipe_tensor_cycles_active_realtime_v2" SHARE
	  "|sm__pipe_tensor_cycles_active_realtime" SHARE },
	{ "dram", true, "DRAM read=dram__bytes_read.sum|dram__bytes_op_read.sum" },
	{ "dram", true, "DRAM write=dram__bytes_write.sum|dram__bytes_op_write.sum" },
	{ "pcie", true,
	  "PCIe to device=pcie__read_bytes.sum|PCI.TriageCompute.pcie__read_bytes.sum" },
	{ "pcie", true,
	  "PCIe from device=pcie__write_bytes.sum|PCI.TriageCompute.pcie__write_bytes.sum" },
	{ "nvlink", false, "NVLink received=nvlrx__bytes.sum" },
	{ "nvlink", false, "NVLink sent=nvltx__bytes.sum" },
};

static int add(struct gpu_counters_settings *settings, const char *line, struct error *error)
{
	size_t length = strlen(line), count = 0;
	char *at = settings->metrics, *end = at + sizeof(settings->metrics);

	for (; *at; at = strchr(at, '\n') + 1, count++)
		if (strncmp(at, line, length) == 0 && at[length] == '\n')
			return 0;
	if (count == GPU_COUNTERS_MAX || length + 2 > (size_t)(end - at))
		return error_usage(error, "--gpu-counters: too many metrics; give the first %zu",
				   count);
	snprintf(at, length + 2, "%s\n", line);
	return 0;
}

static int add_word(struct gpu_counters_settings *settings, const char *word, struct error *error)
{
	bool is_short = false;
	int failure = 0;

	for (const struct known_metric *known = known_metrics;
	     !failure && known < known_metrics + ARRAY_SIZE(known_metrics); known++) {
		if (strcasecmp(word, known->short_name) &&
		    (strcasecmp(word, "default") || !known->in_default))
			continue;
		is_short = true;
		failure = add(settings, known->line, error);
	}
	if (is_short)
		return failure;

	const char *separator = strstr(word, "__");

	if (!separator || word[strspn(word, NAME_CHARACTERS)] ||
	    strlen(word) >= GPU_COUNTER_NAME_SIZE)
		return error_usage(
			error,
			"--gpu-counters: there is no counter '%s'; choose from " SHORT_NAMES
			", or give NVIDIA's name, such as dram__bytes.sum",
			word);
	if (!strchr(separator, '.'))
		return error_usage(error,
				   "--gpu-counters: '%s' needs an ending; add .sum for an amount, "
				   "or " SHARE " for a share of the peak",
				   word);
	return add(settings, word, error);
}

int gpu_counter_names_parse(const string_list *lists, struct gpu_counters_settings *settings,
			    struct error *error)
{
	int failure = 0;

	vec_for_each(list, lists) {
		char *copy = xstrdup(*list), *rest = NULL;

		for (char *word = strtok_r(copy, ", \n", &rest); word && !failure;
		     word = strtok_r(NULL, ", \n", &rest))
			failure = add_word(settings, word, error);
		free(copy);
	}
	if (!failure && !settings->metrics[0])
		return error_usage(error, "--gpu-counters names nothing; choose from " SHORT_NAMES);
	return failure;
}
