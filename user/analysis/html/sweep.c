/* Several inputs, or the groups of --group-by, side by side. */
#include <math.h>

#include "analysis/html/budget.h"
#include "analysis/html/parts.h"

/* Returns how many fitted. */
static size_t write_groups(struct sweep *sweep, struct writer *out)
{
	struct data_list list = data_list_open(
		out, "groups", "title spans self_ns verdict " DURATION_KEYS, BUDGET_GROUPS);
	size_t kept = 0;

	for (; kept < sweep->order.count; kept++) {
		struct group *group = &sweep->groups.items[sweep->order.items[kept]];

		data_open(out, NULL, '[');
		data_name(out, NULL, group_title(group), TITLE_WIDTH);
		data_uint(out, NULL, group->spans);
		data_measure(out, NULL, group->spans, group->self_ns);
		data_text(out, NULL, group_verdict(sweep, group));
		html_write_durations(out, &group->steps);
		data_close(out, ']');
		if (!data_list_keep(&list))
			break;
	}
	data_list_close(&list, sweep->order.count);
	return kept;
}

/* Its total, self time and mean in one group, or null. */
static void write_cell(struct sweep *sweep, struct writer *out, struct cell cell, bool per_step)
{
	const uint32_t *place = table_get(&sweep->ops.places, &cell);

	if (!place)
		return data_null(out, NULL);

	const struct op *op = &sweep->totals.spans.ops.items[*place - 1];
	double steps = per_step ? group_step_count(&sweep->groups.items[cell.group]) : 1;

	data_open(out, NULL, '[');
	data_double(out, NULL, round((double)op->wall_ns / steps));
	data_double(out, NULL, round((double)op->self_ns / steps));
	data_measure(out, NULL, op->finished.count, op->finished.sum / (op->finished.count ?: 1));
	data_close(out, ']');
}

static void write_ops(struct sweep *sweep, struct writer *out, size_t groups, bool per_step)
{
	struct data_list list = data_list_open(out, "ops", "name cat cells", BUDGET_GROUP_OPS);
	sweep_rows rows = sweep_list_rows(sweep, false, false);

	vec_for_each(row, &rows) {
		char *category = sweep_category_name(sweep, &row->cell);

		data_open(out, NULL, '[');
		data_name(out, NULL, sweep_text(sweep, row->cell.name), NAME_WIDTH);
		data_name(out, NULL, category, TITLE_WIDTH);
		free(category);
		data_open(out, NULL, '[');
		for (size_t i = 0; i < groups; i++) {
			row->cell.group = sweep->order.items[i];
			write_cell(sweep, out, row->cell, per_step);
		}
		data_close(out, ']');
		data_close(out, ']');
		if (!data_list_keep(&list))
			break;
	}
	data_list_close(&list, rows.count);
	vec_free(&rows);
}

void html_write_sweep(struct sweep *sweep, struct writer *out)
{
	bool per_step = sweep_goes_per_step(sweep);

	data_open(out, "sweep", '{');
	data_name(out, "key", sweep->key, TITLE_WIDTH);
	data_uint(out, "inputs", sweep->inputs.count);
	data_name(out, "last_input", sweep->inputs.items[sweep->inputs.count - 1].path,
		  TITLE_WIDTH);
	data_bool(out, "per_step", per_step);
	html_write_sentences(out, "notes", &sweep->notes, BUDGET_GROUP_NOTES);
	write_ops(sweep, out, write_groups(sweep, out), per_step);
	data_close(out, '}');
}
