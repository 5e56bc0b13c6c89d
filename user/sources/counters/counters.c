/* The counters source. This file decides when each of its parts is read. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "bpf/counters.h"
#include "counters.skel.h"
#include "record/groups.h"
#include "sources/counters/events.h"
#include "sources/counters/pace.h"
#include "sources/counters/throttling.h"
#include "sources/counters/usage.h"
#include "timeline/counter_names.h"

#define DEFAULT_INTERVAL (10 * NS_PER_MS)
/* Each kind of reading may take 2% of one CPU, or 20% at an interval that the user chose. */
#define TIMES_ITS_COST 50
#define TIMES_ITS_COST_IF_ASKED 5
#define INTERVALS_TO_JUDGE_PACE 20

/* The visit to the threads comes first, since it tells where the events need an interrupt. */
enum part {
	PART_THREADS,
	PART_EVENTS,
	PART_MEMORY,
	PARTS
};

struct counters {
	struct recorder *recorder;
	const struct record_options *options;
	uint64_t interval;
	struct counter_plan plan;
	struct counters_bpf *bpf;
	struct usage *usage;
	struct turns *turns;
	struct events *events;
	struct throttling *throttling;
	struct pace paces[PARTS];
	uint64_t last_call;
	bool awaiting_exec;
};

static bool needed(const struct record_options *options)
{
	return options->events.count || options->raw_events.count;
}

static int validate(const struct record_options *options, struct error *error)
{
	struct counter_plan plan;

	if (!needed(options))
		return 0;

	int failure = counter_plan_make(&plan, options, PMU_FOLDER, error);

	counter_plan_free(&plan);
	return failure;
}

/* A command's first interval starts at its exec, which may be long after the first reading. */
static bool has_begun(struct counters *counters)
{
	uint64_t launched_at = counters->bpf->bss->launched_at;

	if (!counters->awaiting_exec || !counters->paces->readings)
		return true;
	if (!launched_at)
		return false;
	usage_skip_to(counters->usage, launched_at);
	events_skip_to(counters->events, launched_at);
	counters->awaiting_exec = false;
	return true;
}

/* At the end, it reads only what the recorder's last call left out. */
static void read_parts(struct counters *counters, bool at_end)
{
	if (!has_begun(counters))
		return;
	for (enum part part = 0; part < PARTS; part++) {
		struct pace *pace = &counters->paces[part];

		if (at_end ? pace->last >= counters->last_call : counters->last_call < pace->due)
			continue;
		pace_begin(pace);
		if (part == PART_THREADS)
			usage_read_threads(counters->usage);
		else if (part == PART_EVENTS)
			events_read(counters->events);
		else
			usage_read_memory(counters->usage, pace->last);
		pace_end(pace, counters->options->counter_interval_ns ? TIMES_ITS_COST_IF_ASKED
								      : TIMES_ITS_COST);
	}
}

static void read_counters(void *self, uint64_t now)
{
	struct counters *counters = self;

	counters->last_call = now;
	read_parts(counters, false);
}

static void read_throttling(void *self, uint64_t now)
{
	throttling_read(((struct counters *)self)->throttling, now);
}

static void watch_cost(void *self, uint64_t now)
{
	struct counters *counters = self;

	if (turns_defaults_cost_too_much(counters->turns, now) && has_begun(counters))
		events_stop_defaults(counters->events);
}

static int load(struct counters *counters, struct error *error)
{
	struct counters_bpf *bpf = counters->bpf =
		counters_bpf__open_opts(recorder_open_options(counters->recorder));

	if (!bpf)
		return error_set(error, errno, "cannot open its BPF programs: %s", strerror(errno));
	bpf_program__set_autoattach(bpf->progs.visit_threads, false);
	bpf_program__set_autoload(bpf->progs.on_exec, counters->options->command != NULL);
	counters->turns = turns_new(bpf, &counters->plan);

	int failure = recorder_load(counters->recorder, bpf->obj, error);

	if (!failure)
		failure = usage_new(counters->recorder, bpf, counters->options->all,
				    &counters->usage, error);

	int counting = failure ?: turns_open(counters->turns, error);

	if (counting <= 0)
		return counting;
	/* It only makes the counts closer, so a kernel may lack it. */
	if (bpf_program__autoload(bpf->progs.on_arrival))
		recorder_attach_in_kernel(counters->recorder, bpf->progs.on_arrival,
					  &(struct error){ 0 });
	return recorder_attach_in_kernel(counters->recorder, bpf->progs.on_switch, error);
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct counters *counters = *self = xcalloc(1, sizeof(*counters));

	*counters = (struct counters){ recorder, options,
				       options->counter_interval_ns ?: DEFAULT_INTERVAL };

	int failure = counter_plan_make(&counters->plan, options, PMU_FOLDER, error)
			      ?: load(counters, error);

	if (failure)
		return failure;
	counters->events = events_new(recorder, &counters->plan, counters->turns);
	events_open(counters->events);
	if (!pmu_set_has_core(&counters->plan.pmus))
		recorder_note(recorder, SOURCE_ID_COUNTERS, "no hardware counters");
	recorder_every(recorder, counters->interval, read_counters, counters);
	recorder_every(recorder, MAX(HOST_INTERVAL, counters->interval), read_throttling, counters);
	if (turns_count_defaults(counters->turns))
		recorder_every(recorder, HOST_INTERVAL, watch_cost, counters);
	return 0;
}

/* The series are of the whole target, so they are a process's only if the user named just one. */
static int define_series(void *self, struct error *error)
{
	struct counters *counters = self;
	const struct record_options *options = counters->options;
	uint32_t pid = options->pids.count == 1 ? options->pids.items[0] : HOST_PID;

	counters->awaiting_exec = options->command != NULL;
	if (options->command)
		pid = counters->bpf->bss->launching_pid =
			recorder_process_at(counters->recorder, 0)->pid;
	recorder_table(counters->recorder, SOURCE_ID_COUNTERS, TABLE_EVENTS);
	recorder_table(counters->recorder, SOURCE_ID_COUNTERS, TABLE_RATIOS);
	usage_define(counters->usage, pid, &counters->plan);
	events_define(counters->events, pid);
	counters->throttling = throttling_new(counters->recorder, pid);
	return 0;
}

static bool is_recorded(const struct recorder *recorder, pid_t pid)
{
	for (size_t i = 0; i < recorder_process_count(recorder); i++)
		if (recorder_process_at(recorder, i)->pid == pid)
			return true;
	return false;
}

static void forget(void *self, pid_t pid)
{
	struct counters *counters = self;

	usage_forget(counters->usage, pid,
		     target_is_group(counters->options) && !is_recorded(counters->recorder, pid) &&
			     process_is_alive(pid));
}

static uint64_t slowest_interval(const struct counters *counters)
{
	uint64_t slowest = 0;

	for (enum part part = 0; part < PARTS; part++)
		slowest = MAX(slowest, pace_mean_interval(&counters->paces[part]));
	return slowest;
}

static void write_rows(void *self, uint64_t now)
{
	struct counters *counters = self;
	uint64_t interval = slowest_interval(counters);

	recorder_row(counters->recorder, SOURCE_ID_COUNTERS, TABLE_CPU, "",
		     FIELDS(field_uint("asked_interval_ns", counters->interval),
			    field_if(interval, field_uint("interval_ns", interval))));
	events_write_rows(counters->events, now);
	throttling_write_rows(counters->throttling);
}

static void mention_pace(struct counters *counters)
{
	uint64_t interval = slowest_interval(counters), asked = counters->interval;

	if (interval < asked * 3 / 2 ||
	    counters->paces->last - counters->paces->first < INTERVALS_TO_JUDGE_PACE * asked)
		return;
	if (counters->options->counter_interval_ns)
		recorder_warn(counters->recorder,
			      "counters were read every %s, not every %s, for lack of CPU time; "
			      "the totals are whole",
			      format_duration(interval).text, format_duration(asked).text);
	else
		recorder_note(counters->recorder, SOURCE_ID_COUNTERS, "read only every %s",
			      format_duration(interval).text);
}

static void finish(void *self, uint64_t end)
{
	struct counters *counters = self;

	read_parts(counters, true);
	mention_pace(counters);
	events_finish(counters->events);
	write_rows(counters, end);
}

static void destroy(void *self)
{
	struct counters *counters = self;

	throttling_free(counters->throttling);
	events_free(counters->events);
	turns_free(counters->turns);
	usage_free(counters->usage);
	counters_bpf__destroy(counters->bpf);
	counter_plan_free(&counters->plan);
	free(counters);
}

const struct source counters_source = {
	.name = CAT_COUNTERS,
	.id = SOURCE_ID_COUNTERS,
	.needed = needed,
	.validate = validate,
	.prepare = prepare,
	.check = define_series,
	.forget = forget,
	.poll = write_rows,
	.finish = finish,
	.destroy = destroy,
};
