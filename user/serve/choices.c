#include "serve/choices.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/param.h>

#include "perf/event_options.h"
#include "perf/pfm.h"
#include "record/selection.h"

#define LEAST_INTERVAL (10 * NS_PER_MS)
#define LONGEST_INTERVAL (60 * NS_PER_S)
#define LONGEST_EVENT_NAME 128
#define EVENT_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:="

/* The command line's lists are left as they are. */
static void append(string_list *list, const char *item)
{
	string_list longer = { 0 };

	vec_for_each(old, list)
		vec_push(&longer, *old);
	vec_push(&longer, item);
	*list = longer;
}

/* Those that only an option turns on go with it. */
static void omit(uint32_t omissions, struct record_options *options)
{
	if (omissions & OMIT_SPANS) {
		append(&options->sources, "-scopes,-pytorch,-traceme,-onnxruntime,-usd,-nvtx,-mpi");
		options->funcs.count = options->usdts.count = options->scope_calls.count = 0;
		options->input_shapes = false;
	}
	if (omissions & OMIT_SYSTEM) {
		append(&options->sources, "-sched,-samples,-net,-pcie,-io,-counters");
		options->tracepoints.count = options->events.count = options->raw_events.count = 0;
		options->sample_rate = 0;
	}
	if (omissions & OMIT_PYTHON_CALLS)
		options->python_calls = false;
	if (omissions & OMIT_SYSTEM && !options->python_calls)
		append(&options->sources, "-python");
	if (omissions & OMIT_GPU) {
		append(&options->sources, "-cuda,-hip,-nccl,-cupti");
		if (!options->gpu_processes)
			append(&options->sources, "-nvml");
		options->gpu = false;
		options->cupti = NULL;
		options->gpu_counters.count = 0;
	}
	if (omissions & OMIT_PLUGINS)
		options->plugins.count = 0;
}

static int refuse_event(const char *name, struct error *error)
{
	return error_set(error, EACCES,
			 "'%s' is not a counter that a caller may choose; name a CPU or software "
			 "event as libpfm does, such as cycles or page-faults, or give it to the "
			 "server's --events",
			 name);
}

/* Only libpfm's names get as far as the parser, which would look for any other in /sys. */
static int check_names(const char *list, struct error *error)
{
	char *copy = xstrdup(list), *rest = NULL;
	int failure = 0;

	for (char *name = strtok_r(copy, ", ", &rest); name && !failure;
	     name = strtok_r(NULL, ", ", &rest)) {
		struct event_code code;
		const char *detail;
		bool is_plain = !name[strspn(name, EVENT_LETTERS)] && !strstr(name, "..") &&
				strlen(name) <= LONGEST_EVENT_NAME;
		enum name_status status =
			is_plain ? pfm_encode(name, &code, &detail) : NAME_UNKNOWN;

		if (status != NAME_ENCODED && status != NAME_OF_ANOTHER_CPU)
			failure = refuse_event(name, error);
	}
	free(copy);
	return failure;
}

/* Other types are tracepoints, probes, breakpoints, or counts of the whole host. */
static bool only_counts_target(const struct perf_event *event)
{
	vec_for_each(part, &event->parts) {
		uint32_t type = part->code.type;

		if (type != PERF_TYPE_HARDWARE && type != PERF_TYPE_SOFTWARE &&
		    type != PERF_TYPE_HW_CACHE && type != PERF_TYPE_RAW &&
		    !(part->pmu && part->pmu->core))
			return false;
	}
	return !event->host_wide;
}

static int check_events(const struct order *order, struct error *error)
{
	event_list events = { 0 };
	struct pmu_set set;
	int failure = check_names(order->events, error);

	pmu_set_read(&set, PMU_FOLDER);
	if (!failure && order->events[0])
		failure = events_parse(&set, order->events, &events, error);
	if (!failure && order->raw_events[0])
		failure = events_parse_raw(&set, order->raw_events, &events, error);
	vec_for_each(event, &events)
		if (!failure && !only_counts_target(event))
			failure = refuse_event(event->name, error);
	event_list_free(&events);
	pmu_set_free(&set);
	return failure;
}

static int add_counters(const struct order *order, uint64_t allowed, struct record_options *options,
			struct error *error)
{
	if (!(allowed >> SOURCE_ID_COUNTERS & 1))
		return error_set(error, EACCES,
				 "this server's --sources leaves out counters; ask for none, or "
				 "start it with them");
	if (order->omissions & OMIT_SYSTEM)
		return error_usage(error, "counters need a host tracer level of 2; raise it");
	if (order->events[0])
		append(&options->events, order->events);
	if (order->raw_events[0])
		append(&options->raw_events, order->raw_events);
	return check_events(order, error);
}

/* The command line's come last, and so stand. */
static int add_labels(const struct order *order, struct record_options *options,
		      struct error *error)
{
	string_list labels = { 0 };

	for (size_t i = 0; i < order->label_count; i++)
		if (order->labels[i][0] == '=' || !strchr(order->labels[i], '='))
			return error_usage(
				error, "the label '%s' is not KEY=VALUE; write it like batch=32",
				order->labels[i]);
	for (size_t i = 0; i < order->label_count; i++)
		vec_push(&labels, order->labels[i]);
	vec_for_each(label, &options->labels)
		vec_push(&labels, *label);
	options->labels = labels;
	return 0;
}

int choices_apply(const struct order *order, struct record_options *options, struct error *error)
{
	uint64_t allowed, left;
	int failure = selection_parse(options, &allowed, error);

	if (failure)
		return failure;
	omit(order->omissions, options);
	if (selection_parse(options, &left, error))
		return error_usage(error, "these tracer levels leave none of this server's "
					  "sources; raise one of them");
	if (order->events[0] || order->raw_events[0])
		failure = add_counters(order, allowed, options, error);
	if (order->counter_interval_ns)
		options->counter_interval_ns =
			MIN(MAX(order->counter_interval_ns, LEAST_INTERVAL), LONGEST_INTERVAL);
	if (order->step[0])
		options->step = order->step;
	return failure ?: add_labels(order, options, error);
}
