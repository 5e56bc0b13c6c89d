/* `ebprof report --json`. Scripts rely on these keys: docs/report.md describes each one. */
#include <math.h>

#include "analysis/json_printer.h"
#include "analysis/report_styles.h"
#include "analysis/samples_json.h"
#include "analysis/sections.h"
#include "analysis/verdict/json.h"

/* Rises only when a key changes its meaning or goes away. */
#define SCHEMA 1

static void print_name(struct json_printer *json, const char *key, const struct summary *summary,
		       name_id name)
{
	json_print_text(json, key, timeline_text(summary->timeline, name));
}

static void print_name_or_null(struct json_printer *json, const char *key,
			       const struct summary *summary, name_id name)
{
	if (name)
		print_name(json, key, summary, name);
	else
		json_print_null(json, key);
}

static void print_recording(struct json_printer *json, const struct summary *summary)
{
	const struct timeline_info *info = summary->info;

	json_print_uint(json, "schema", SCHEMA);
	json_print_uint(json, "duration_ns", summary->duration_ns);
	json_print_uint(json, "events", summary->events);
	json_print_uint(json, "lost", summary->lost);
	json_print_bool(json, "lost_unknown", summary->lost_unknown);
	json_print_bool(json, "truncated", info->truncated);
	json_print_measure(json, "start_unix_ns", info->start_unix_ns != 0, info->start_unix_ns);
	print_name_or_null(json, "host", summary, info->host);
	print_name_or_null(json, "kernel", summary, info->kernel_release);
	print_name_or_null(json, "machine", summary, info->machine);
	print_name_or_null(json, "imported_format", summary, info->format);
	print_name_or_null(json, "producer", summary, info->producer);
	print_name_or_null(json, "clock_anchor", summary, info->anchor);
	json_print_open(json, "warnings", '[');
	vec_for_each(warning, &info->warnings)
		print_name(json, NULL, summary, *warning);
	json_print_close(json, ']');
}

static void print_labels(struct json_printer *json, const struct summary *summary)
{
	json_print_open(json, "labels", '{');
	vec_for_each(label, &summary->info->labels)
		if (!label->pid)
			print_name(json, timeline_text(summary->timeline, label->key), summary,
				   label->value);
	json_print_close(json, '}');
}

static void print_metadata(struct json_printer *json, const struct summary *summary)
{
	json_print_open(json, "metadata", '[');
	vec_for_each(label, &summary->info->labels) {
		if (!label->pid)
			continue;
		json_print_open(json, NULL, '{');
		json_print_uint(json, "pid", label->pid);
		print_name(json, "key", summary, label->key);
		print_name(json, "value", summary, label->value);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static void print_processes(struct json_printer *json, const struct summary *summary)
{
	json_print_open(json, "processes", '[');
	vec_for_each(process, &summary->info->processes) {
		if (!process->traced)
			continue;
		json_print_open(json, NULL, '{');
		json_print_uint(json, "pid", process->pid);
		print_name_or_null(json, "name", summary, process->name);
		print_name_or_null(json, "command_line", summary, process->command_line);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static void print_sources(struct json_printer *json, const struct summary *summary)
{
	json_print_open(json, "sources", '[');
	vec_for_each(source, &summary->info->sources) {
		json_print_open(json, NULL, '{');
		print_name(json, "name", summary, source->name);
		json_print_text(json, "status", source_status_name(source->status));
		print_name_or_null(json, "reason", summary, source->reason);
		json_print_measure(json, "events", source_was_measured(source), source->events);
		json_print_measure(json, "lost", source_was_measured(source), source->lost);
		json_print_bool(json, "lost_unknown", source->lost_unknown);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static void print_percentile(struct json_printer *json, const char *key,
			     struct distribution *durations, unsigned percent)
{
	uint64_t value = 0;
	bool known = distribution_percentile(durations, percent, &value);

	json_print_measure(json, key, known, value);
}

void report_print_durations(struct json_printer *json, struct op *op)
{
	struct distribution *finished = &op->finished;
	bool any = finished->count != 0;

	json_print_measure(json, "mean_ns", any, any ? finished->sum / finished->count : 0);
	json_print_measure(json, "min_ns", any, finished->min);
	print_percentile(json, "p50_ns", finished, 50);
	print_percentile(json, "p99_ns", finished, 99);
	json_print_measure(json, "max_ns", any, finished->max);
	json_print_uint(json, "unfinished", op_unfinished(op));
}

void report_print_times(struct json_printer *json, struct op *op)
{
	json_print_uint(json, "total_ns", op->total_ns);
	json_print_uint(json, "wall_ns", op->wall_ns);
	json_print_uint(json, "self_ns", op->self_ns);
	report_print_durations(json, op);
}

static void print_launched(struct json_printer *json, const struct op *op)
{
	bool known = op->in_gpu_process && !op->on_gpu;

	json_print_bool(json, "on_gpu", op->on_gpu);
	json_print_measure(json, "gpu_ns", known, op->gpu_ns);
	json_print_measure(json, "gpu_self_ns", known, op->gpu_self_ns);
}

static void print_step_origin(struct json_printer *json, const struct summary *summary)
{
	static const char *const origins[] = {
		[STEPS_FROM_MARKERS] = "markers",           [STEPS_FROM_OPTION] = "option",
		[STEPS_FROM_SPAN] = "repeating_span",       [STEPS_FROM_OPTIMIZER] = "optimizer",
		[STEPS_FROM_CYCLE] = "repeating_operators",
	};
	name_id span = summary->info->step_name;

	json_print_text(json, "origin", origins[summary->info->step_origin]);
	json_print_text(json, "span", span ? timeline_text(summary->timeline, span) : NULL);
}

static void print_gpu_steps(struct json_printer *json, struct gpu_totals *gpu)
{
	if (!gpu->any_work) {
		json_print_null(json, "gpu");
		return;
	}
	json_print_open(json, "gpu", '{');
	json_print_uint(json, "count", gpu->steps.steps.count);
	report_print_durations(json, &gpu->steps.steps);
	json_print_close(json, '}');
}

static void print_op_list(struct json_printer *json, const char *key, const struct summary *summary,
			  struct op_list *list, bool timed)
{
	size_t top = timed ? summary->totals.view.top : 0;

	json_print_open(json, key, '[');
	vec_for_each(op, &list->ops) {
		if (top && op == list->ops.items + top)
			break;
		json_print_open(json, NULL, '{');
		print_name(json, "name", summary, op->name);
		print_name(json, "cat", summary, op->category);
		json_print_uint(json, "count", op->count);
		if (timed) {
			report_print_times(json, op);
			print_launched(json, op);
		}
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static void print_ops(struct json_printer *json, struct summary *summary)
{
	struct op_totals *totals = &summary->totals;

	print_op_list(json, "ops", summary, &totals->spans, true);
	print_op_list(json, "instants", summary, &totals->instants, false);
	json_print_open(json, "categories", '{');
	vec_for_each(category, &totals->categories.ops) {
		char *name = op_category_name(totals, summary->timeline, category);

		json_print_uint(json, name, category->wall_ns);
		free(name);
	}
	json_print_close(json, '}');
	json_print_open(json, "steps", '{');
	json_print_uint(json, "count", totals->steps.count);
	report_print_durations(json, &totals->steps);
	print_step_origin(json, summary);
	print_gpu_steps(json, &summary->gpu);
	json_print_close(json, '}');
}

static void print_counters(struct json_printer *json, const struct summary *summary)
{
	json_print_open(json, "counters", '[');
	vec_for_each(counter, &summary->counters) {
		const struct series *series = counter->series;
		bool any = counter->finite != 0;

		json_print_open(json, NULL, '{');
		print_name(json, "name", summary, counter->name);
		json_print_measure(json, "pid", counter->pid != HOST_PID, counter->pid);
		json_print_uint(json, "samples", counter->samples);
		json_print_uint(json, "non_finite", counter->samples - counter->finite);
		json_print_double(json, "total", counter->total);
		json_print_double(json, "mean", counter->mean);
		json_print_double(json, "min", any ? counter->min : NAN);
		json_print_double(json, "max", any ? counter->max : NAN);
		json_print_double(json, "last", any ? counter->last : NAN);
		print_name_or_null(json, "source", summary, series ? series->category : 0);
		print_name_or_null(json, "unit", summary, series ? series->unit : 0);
		print_name_or_null(json, "sample_unit", summary, series ? series->graph_unit : 0);
		json_print_bool(json, "scaled", series && series->scaled);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static void print_threads(struct json_printer *json, const struct summary *summary)
{
	json_print_open(json, "threads", '[');
	vec_for_each(thread, &summary->threads) {
		bool known = thread->measured;

		json_print_open(json, NULL, '{');
		json_print_uint(json, "pid", thread->pid);
		json_print_uint(json, "tid", thread->tid);
		print_name_or_null(json, "name", summary, thread->name);
		json_print_measure(json, "running_ns", known, thread->running_ns);
		json_print_measure(json, "runnable_ns", known, thread->runnable_ns);
		json_print_measure(json, "blocked_ns", known, thread->blocked_ns);
		json_print_measure(json, "uninterruptible_ns", known, thread->uninterruptible_ns);
		json_print_measure(json, "max_runnable_ns", known, thread->max_runnable_ns);
		json_print_measure(json, "preemptions", known, thread->preemptions);
		json_print_measure(json, "gil_wait_ns", thread->gil_measured, thread->gil_wait_ns);
		thread_stacks_print_json(json, summary, &thread->stacks);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

void report_write_json(struct summary *summary, FILE *out)
{
	static const char *const subjects[] = { "flight_recorder",
						"cpu",
						"network",
						"pcie",
						"io",
						"gpus",
						"gpu_counters",
						"python",
						"ranks",
						"merged",
						"merged_missing" };
	struct json_printer json = { out };

	json_print_open(&json, NULL, '{');
	print_recording(&json, summary);
	print_labels(&json, summary);
	print_metadata(&json, summary);
	print_processes(&json, summary);
	print_sources(&json, summary);
	print_ops(&json, summary);
	print_counters(&json, summary);
	print_threads(&json, summary);
	samples_print_json(&json, summary);
	for (size_t i = 0; i < ARRAY_SIZE(subjects); i++)
		sections_print_json(&json, summary->timeline, subjects[i]);
	verdict_print_json(&json, "verdict", summary);
	json_print_close(&json, '}');
}
