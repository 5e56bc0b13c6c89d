/* `ebprof report --json` with groups. Scripts rely on these keys: see docs/sweeps.md. */
#include <math.h>
#include <sys/param.h>

#include "analysis/compare/sweep.h"
#include "analysis/report_styles.h"

#define SCHEMA 1

static void print_ops(struct json_printer *json, struct sweep *sweep, const struct group *group)
{
	double steps = group_step_count(group);

	json_print_open(json, "ops", '[');
	for (size_t i = 0; i < MIN(group->cells.count, sweep->view.top ?: SIZE_MAX); i++) {
		const struct cell *cell = &sweep->ops.list.items[group->cells.items[i]];
		struct op *op = &sweep->totals.spans.ops.items[group->cells.items[i]];

		json_print_open(json, NULL, '{');
		json_print_text(json, "name", sweep_text(sweep, cell->name));
		json_print_text(json, "cat", sweep_text(sweep, cell->category));
		json_print_uint(json, "count", op->count);
		report_print_times(json, op);
		json_print_bool(json, "on_gpu", cell->on_gpu);
		json_print_double(json, "per_step_ns", round((double)op->wall_ns / steps));
		json_print_double(json, "calls_per_step", (double)op->count / steps);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static void print_categories(struct json_printer *json, const struct sweep *sweep,
			     const struct group *group)
{
	json_print_open(json, "categories", '{');
	vec_for_each(place, &group->category_cells) {
		char *name = sweep_category_name(sweep, &sweep->categories.list.items[*place]);

		json_print_uint(json, name, sweep->totals.categories.ops.items[*place].wall_ns);
		free(name);
	}
	json_print_close(json, '}');
}

static void print_group(struct json_printer *json, struct sweep *sweep, struct group *group)
{
	static const char *const kinds[] = { [GROUP_INPUT] = "input",
					     [GROUP_VALUE] = "value",
					     [GROUP_REST] = "rest",
					     [GROUP_NONE] = "none" };

	json_print_open(json, NULL, '{');
	json_print_text(json, "kind", kinds[group->kind]);
	json_print_text(json, "value", group->value);
	json_print_open(json, "inputs", '[');
	vec_for_each(input, &group->inputs)
		json_print_uint(json, NULL, *input);
	json_print_close(json, ']');
	json_print_text(json, "primary_verdict", group_verdict(sweep, group));
	json_print_open(json, "steps", '{');
	json_print_uint(json, "count", group->steps.count);
	report_print_durations(json, &group->steps);
	json_print_close(json, '}');
	print_categories(json, sweep, group);
	print_ops(json, sweep, group);
	json_print_close(json, '}');
}

void sweep_write_json(struct sweep *sweep, FILE *out)
{
	struct json_printer json = { out };

	json_print_open(&json, NULL, '{');
	json_print_uint(&json, "schema", SCHEMA);
	json_print_text(&json, "group_by", sweep->key);
	json_print_open(&json, "inputs", '[');
	vec_for_each(input, &sweep->inputs) {
		json_print_open(&json, NULL, '{');
		input_print_json(&json, input);
		json_print_close(&json, '}');
	}
	json_print_close(&json, ']');
	json_print_open(&json, "groups", '[');
	vec_for_each(group, &sweep->order)
		print_group(&json, sweep, &sweep->groups.items[*group]);
	json_print_close(&json, ']');
	sentences_print_json(&json, "notes", &sweep->notes);
	json_print_close(&json, '}');
}
