#include "serve/network/profile_options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "serve/network/session.h"

#define TEXT_KEY(key, field)                                                           \
	{                                                                              \
		key, offsetof(struct order, field), sizeof(((struct order *)0)->field) \
	}

enum device_type {
	DEVICE_ANY,
	DEVICE_CPU,
	DEVICE_GPU,
	DEVICE_TPU,
	DEVICE_PLUGGABLE
};

static const struct {
	const char *key;
	size_t offset, size;
} text_keys[] = {
	TEXT_KEY("tpu_cpu_perf_counter_profile_events", events),
	TEXT_KEY("tpu_cpu_perf_counter_configs", raw_events),
	TEXT_KEY("override_hostname", host),
	TEXT_KEY("ebprof_pod", pod),
	TEXT_KEY("ebprof_container", container),
	TEXT_KEY("ebprof_step", step),
};

uint64_t profile_duration(uint64_t ms)
{
	return ms > INT64_MAX / NS_PER_MS ? 0 : ms * NS_PER_MS ?: NS_PER_S;
}

/* As in XLA, options without a version have the default levels, whatever they say. */
static uint32_t omissions_of(const Tensorflow__ProfileOptions *options, enum product product)
{
	bool has_levels = options->version,
	     has_device = !has_levels || options->device_tracer_level;
	uint32_t type = options->device_type, omissions = 0;

	if (has_levels && options->host_tracer_level == 1)
		omissions |= OMIT_SYSTEM;
	/* For continuous profiling, XProf sends 0 whatever its user asked for. */
	if (has_levels && options->host_tracer_level == 0 && product != PRODUCT_SNAPSHOTS)
		omissions |= OMIT_SYSTEM | OMIT_SPANS;
	if (has_levels && !options->python_tracer_level)
		omissions |= OMIT_PYTHON_CALLS;
	if (!has_device || (type != DEVICE_ANY && type != DEVICE_GPU))
		omissions |= OMIT_GPU;
	if (!has_device || type == DEVICE_CPU)
		omissions |= OMIT_PLUGINS;
	return omissions;
}

static int read_pids(const char *list, struct order *order, struct error *error)
{
	const char *rest = list + strspn(list, ", ");
	int failure = 0;

	do {
		char *end;
		long long pid = strtoll(rest, &end, 10);

		if (end == rest || !strchr(", ", *end))
			return error_usage(error, "ebprof_pid is '%s'; write it like 12,34", list);
		failure = order_add_pid(order, pid, error);
		rest = end + strspn(end, ", ");
	} while (*rest && !failure);
	return failure;
}

static int read_interval(const char *key, const char *text, struct order *order,
			 struct error *error)
{
	char *end;
	long long ms = strtoll(text, &end, 10);

	if (end == text || *end || ms < 0 || ms > INT32_MAX)
		return error_usage(error, "%s is '%s'; give milliseconds, such as 10", key, text);
	order->counter_interval_ns = ms * NS_PER_MS;
	return 0;
}

/* The clients guess a value's type from its spelling, so each key takes any. */
static int read_entry(const char *key, const Tensorflow__ConfigValue *value, struct order *order,
		      struct error *error)
{
	char number[24] = "";
	const char *text = number;

	/* XLA's clients drop every key but those that they take for a TPU's. */
	if (strncmp(key, "tpu_ebprof_", strlen("tpu_ebprof_")) == 0)
		key += strlen("tpu_");
	if (value && value->value_case == TENSORFLOW__CONFIG_VALUE__VALUE_STRING_VALUE)
		text = value->string_value;
	else if (value && value->value_case == TENSORFLOW__CONFIG_VALUE__VALUE_INT64_VALUE)
		snprintf(number, sizeof(number), "%lld", (long long)value->int64_value);
	else if (value && value->value_case == TENSORFLOW__CONFIG_VALUE__VALUE_BOOL_VALUE)
		text = value->bool_value ? "true" : "false";
	for (size_t i = 0; i < ARRAY_SIZE(text_keys); i++)
		if (strcmp(key, text_keys[i].key) == 0)
			return order_set_text((char *)order + text_keys[i].offset,
					      text_keys[i].size, key, text, error);
	if (strcmp(key, "ebprof_pid") == 0)
		return read_pids(text, order, error);
	if (strcmp(key, "tpu_cpu_perf_counter_interval_ms") == 0)
		return read_interval(key, text, order, error);
	/* A misspelt choice must not record every target. Other keys are for other profilers. */
	if (strncmp(key, "ebprof_", strlen("ebprof_")) == 0)
		return error_usage(error,
				   "there is no option '%s'; choose from ebprof_pid, ebprof_pod, "
				   "ebprof_container and ebprof_step",
				   key);
	return 0;
}

static int read_start(uint64_t unix_ns, uint64_t *start, struct error *error)
{
	struct clock_snapshot now = clock_take_snapshot();
	uint64_t wait = unix_ns > now.unix_ns ? unix_ns - now.unix_ns : 0;

	if (wait >= ORDER_MOST_WAIT)
		return error_usage(error,
				   "the start is %s away, and at most %s is allowed; shorten the "
				   "delay, or set the two hosts' clocks alike",
				   format_duration(wait).text,
				   format_duration(ORDER_MOST_WAIT).text);
	*start = wait ? now.boot_ns + wait : 0;
	return 0;
}

int profile_options_read(const Tensorflow__ProfileRequest *request, struct order *order,
			 struct error *error)
{
	static const Tensorflow__ProfileOptions none = TENSORFLOW__PROFILE_OPTIONS__INIT;
	const Tensorflow__ProfileOptions *options = request->opts ?: &none;
	int failure =
		ORDER_SET(order->host, "override_hostname", options->override_hostname, error);

	order->duration_ns = profile_duration(options->duration_ms ?: request->duration_ms);
	order->omissions = omissions_of(options, order->product);
	for (size_t i = 0; i < options->n_advanced_configuration && !failure; i++)
		failure = read_entry(options->advanced_configuration[i]->key,
				     options->advanced_configuration[i]->value, order, error);
	return failure ?: read_start(options->start_timestamp_ns, &order->start_at, error);
}
