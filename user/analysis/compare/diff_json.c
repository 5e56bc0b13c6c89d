/* `ebprof diff --json`. Scripts rely on these keys: docs/diff.md describes each one. */
#include <math.h>

#include "analysis/compare/diff.h"

#define SCHEMA 1

const char *change_status_name(enum change_status status)
{
	static const char *const names[] = {
		[CHANGE_GREW] = "grew",
		[CHANGE_UNCLEAR] = "unclear",
		[CHANGE_CAME] = "came",
		[CHANGE_SHRANK] = "shrank",
		[CHANGE_WENT] = "went",
		[CHANGE_SAME] = "same",
		[CHANGE_NOT_COMPARED] = "not_compared",
	};

	return names[status];
}

const char *change_method_name(enum method method)
{
	return method == METHOD_MEAN      ? "mean"
	       : method == METHOD_TRIMMED ? "trimmed"
					  : "uncontended";
}

static void print_percent(struct json_printer *json, const char *key, double fraction)
{
	json_print_double(json, key, round(fraction * 1e4) / 100 + 0.0);
}

static void print_side(struct json_printer *json, const char *key, const struct change_side *side)
{
	if (!side->op)
		return json_print_null(json, key);
	json_print_open(json, key, '{');
	json_print_double(json, "count", side->calls);
	json_print_double(json, "mean_ns", round(side->call_ns));
	json_print_double(json, "calls_per_step", side->calls_per_step);
	json_print_close(json, '}');
}

static void print_change(struct json_printer *json, const struct diff *diff,
			 const struct change *change)
{
	static const char *const remarks[] = {
		[REMARK_SMALL] = "small",           [REMARK_WAITING] = "waiting",
		[REMARK_STALLED] = "stalled",       [REMARK_HOLDS_STEPS] = "holds_steps",
		[REMARK_UNFINISHED] = "unfinished",
	};

	json_print_open(json, NULL, '{');
	json_print_text(json, "name", diff_text(diff, change->key.name));
	json_print_text(json, "cat", diff_text(diff, change->key.category));
	json_print_bool(json, "on_gpu", change->key.on_gpu);
	json_print_text(json, "status", change_status_name(change->status));
	json_print_bool(json, "regression", change->is_regression);
	json_print_text(json, "remark", remarks[change->remark]);
	json_print_bool(json, "against_baseline", change->has_baseline);
	json_print_text(json, "per", change->per_step || change->is_step ? "step" : "call");
	json_print_double(json, "base_ns", round(change->base.ns));
	json_print_double(json, "new_ns", round(change->new.ns));
	print_percent(json, "change_pct", change_growth(change));
	print_percent(json, "noise_pct", change_noise(change));
	json_print_bool(json, "noise_assumed", change->noise_assumed);
	json_print_text(json, "method", change_method_name(change->method));
	print_percent(json, "mean_change_pct", change->mean_growth);
	print_side(json, "base", &change->base);
	print_side(json, "new", &change->new);
	json_print_close(json, '}');
}

static void print_changes(struct json_printer *json, const char *key, const struct diff *diff,
			  bool steps)
{
	json_print_open(json, key, '[');
	vec_for_each(change, &diff->changes)
		if (change->is_step == steps)
			print_change(json, diff, change);
	json_print_close(json, ']');
}

static void print_run(struct json_printer *json, const char *key, const struct measured_run *run)
{
	if (!run->input.path)
		return json_print_null(json, key);
	json_print_open(json, key, '{');
	input_print_json(json, &run->input);
	json_print_close(json, '}');
}

void diff_write_json(const struct diff *diff, FILE *out)
{
	static const char *const results[] = { [DIFF_PASS] = "pass",
					       [DIFF_INCONCLUSIVE] = "inconclusive",
					       [DIFF_REGRESSION] = "regression" };
	struct json_printer json = { out };

	json_print_open(&json, NULL, '{');
	json_print_uint(&json, "schema", SCHEMA);
	json_print_text(&json, "result", results[diff->result]);
	json_print_bool(&json, "regression", diff->result == DIFF_REGRESSION);
	json_print_double(&json, "threshold_pct", diff->threshold_pct);
	json_print_measure(&json, "baseline_ns", diff->baseline_ns != 0, diff->baseline_ns);
	print_run(&json, "base", &diff->base);
	print_run(&json, "new", &diff->new);
	json_print_bool(&json, "verdict_changed", diff_verdict_changed(diff));
	print_changes(&json, "steps", diff, true);
	print_changes(&json, "ops", diff, false);
	sentences_print_json(&json, "notes", &diff->notes);
	json_print_close(&json, '}');
}
