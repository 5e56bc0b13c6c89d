#include "analysis/samples_json.h"

#include <math.h>
#include <sys/param.h>

/* A list has this many functions by self time, and this many by total time. */
#define TOP_FUNCTIONS 100
#define TOP_REASONS 100

static void print_name(struct json_printer *json, const char *key, struct timeline *timeline,
		       name_id name)
{
	if (name)
		json_print_text(json, key, timeline_text(timeline, name));
	else
		json_print_null(json, key);
}

static void print_function(struct json_printer *json, struct timeline *timeline, name_id name,
			   enum frame_kind kind, name_id place)
{
	print_name(json, "name", timeline, name);
	json_print_text(json, "kind", frame_kind_name(kind));
	print_name(json, "file", timeline, place);
}

static int greatest_first(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

static uint64_t least_top_total(const function_list *functions)
{
	VEC(uint64_t) totals = { 0 };

	vec_for_each(function, functions)
		vec_push(&totals, function->total_ns);
	vec_sort(&totals, greatest_first);

	uint64_t least = totals.count > TOP_FUNCTIONS ? totals.items[TOP_FUNCTIONS] + 1 : 0;

	vec_free(&totals);
	return least;
}

static void print_functions(struct json_printer *json, const char *key, struct timeline *timeline,
			    const function_list *functions)
{
	uint64_t least_total = least_top_total(functions);

	json_print_open(json, key, '[');
	vec_for_each(function, functions) {
		if (function - functions->items >= TOP_FUNCTIONS &&
		    function->total_ns < least_total)
			continue;
		json_print_open(json, NULL, '{');
		print_function(json, timeline, function->name, function->kind, function->place);
		json_print_uint(json, "self_ns", function->self_ns);
		json_print_uint(json, "total_ns", function->total_ns);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static bool has_python_source(const struct summary *summary)
{
	vec_for_each(source, &summary->info->sources)
		if (strcmp(timeline_text(summary->timeline, source->name), "python") == 0)
			return source->status != SOURCE_UNAVAILABLE;
	return false;
}

static void print_profile(struct json_printer *json, const struct summary *summary,
			  const struct profile *profile)
{
	json_print_uint(json, "count", profile->count);
	json_print_uint(json, "total_ns", profile->total_ns);
	json_print_double(json, "rooted_share",
			  profile->count ? (double)profile->rooted / (double)profile->count : NAN);
	print_functions(json, "functions", summary->timeline, &profile->native);
	if (profile->python.count || has_python_source(summary))
		print_functions(json, "python_functions", summary->timeline, &profile->python);
	else
		json_print_null(json, "python_functions");
}

static void print_waits(struct json_printer *json, struct timeline *timeline,
			const struct profile *waits)
{
	json_print_uint(json, "short_ns", waits->short_ns);
	json_print_uint(json, "unread_ns", waits->unread_ns);
	json_print_open(json, "reasons", '[');
	for (size_t i = 0; i < MIN(waits->reasons.count, TOP_REASONS); i++) {
		json_print_open(json, NULL, '{');
		print_name(json, "reason", timeline, waits->reasons.items[i].reason);
		json_print_uint(json, "count", waits->reasons.items[i].count);
		json_print_uint(json, "total_ns", waits->reasons.items[i].total_ns);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static void print_deadlocks(struct json_printer *json, const struct summary *summary)
{
	if (!summary->has_first_stacks && !summary->has_last_stacks) {
		json_print_null(json, "deadlocks");
		return;
	}
	json_print_open(json, "deadlocks", '[');
	vec_for_each(deadlock, &summary->deadlocks) {
		json_print_open(json, NULL, '{');
		json_print_uint(json, "pid", deadlock->threads.items[0]->pid);
		json_print_open(json, "tids", '[');
		vec_for_each(thread, &deadlock->threads)
			json_print_uint(json, NULL, (*thread)->tid);
		json_print_close(json, ']');
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

void samples_print_json(struct json_printer *json, const struct summary *summary)
{
	const struct sample_totals *samples = &summary->samples;

	print_deadlocks(json, summary);
	if (!samples->measured) {
		json_print_null(json, "samples");
		return;
	}
	json_print_open(json, "samples", '{');
	json_print_open(json, "on_cpu", '{');
	print_profile(json, summary, &samples->on_cpu);
	json_print_close(json, '}');
	if (samples->off_cpu_measured) {
		json_print_open(json, "off_cpu", '{');
		print_profile(json, summary, &samples->off_cpu);
		print_waits(json, summary->timeline, &samples->off_cpu);
		json_print_close(json, '}');
	} else {
		json_print_null(json, "off_cpu");
	}
	json_print_close(json, '}');
}

static void print_frames(struct json_printer *json, struct timeline *timeline, stack_id stack)
{
	json_print_open(json, "frames", '[');
	for (; stack != STACK_EMPTY; stack = stack_at(timeline, stack).caller) {
		frame_id id = stack_at(timeline, stack).frame;
		const struct stack_frame *frame = stack_frame_at(timeline, id);

		json_print_open(json, NULL, '{');
		print_function(json, timeline, stack_frame_name(timeline, id), frame->kind,
			       frame->file ?: frame->module);
		json_print_measure(json, "line", frame->line, frame->line);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static void print_stack(struct json_printer *json, const char *key, struct timeline *timeline,
			const struct thread_stack *stack)
{
	if (!stack->known) {
		json_print_null(json, key);
		return;
	}
	json_print_open(json, key, '{');
	json_print_text(json, "state", (char[]){ stack->state, '\0' });
	print_name(json, "wait_reason", timeline, stack->reason);
	json_print_measure(json, "waits_for_tid", stack->waits_for, stack->waits_for);
	json_print_bool(json, "is_sample", stack->is_sample);
	print_frames(json, timeline, stack->stack);
	json_print_close(json, '}');
}

void thread_stacks_print_json(struct json_printer *json, const struct summary *summary,
			      const struct thread_stacks *stacks)
{
	print_stack(json, "first_stack", summary->timeline, &stacks->first);
	print_stack(json, "last_stack", summary->timeline, &stacks->last);
}
