#include "analysis/compare/sweep.h"

#include <math.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/text.h"

#define OTHER_NAMES "(other names)"
/* As much of the list as an error has room for. */
#define KEY_LIST_LENGTH 600

void sweep_init(struct sweep *sweep, const char *key)
{
	struct cells none = { .places = TABLE_OF(struct cell, uint32_t) };

	*sweep = (struct sweep){ key,
				 .ops = none,
				 .categories = none,
				 .values = TABLE_OF(XXH128_hash_t, uint32_t),
				 .rest = NO_GROUP,
				 .none = NO_GROUP };
	names_init(&sweep->names);
	names_init(&sweep->seen_keys);
	op_totals_init(&sweep->totals, NULL);
}

static uint32_t add_group(struct sweep *sweep, enum group_kind kind, char *value)
{
	vec_push(&sweep->groups, (struct group){ kind, value });
	return (uint32_t)sweep->groups.count - 1;
}

static uint32_t only_group(struct sweep *sweep, uint32_t *group, enum group_kind kind)
{
	if (*group == NO_GROUP)
		*group = add_group(sweep, kind, NULL);
	return *group;
}

uint32_t sweep_group(struct sweep *sweep, const char *value, size_t length)
{
	if (!value)
		return only_group(sweep, &sweep->none, GROUP_NONE);

	XXH128_hash_t hash = XXH3_128bits(value, length);
	uint32_t *group = table_get(&sweep->values, &hash);

	if (group)
		return *group;
	if (sweep->values.count == SWEEP_MAX_VALUES)
		return only_group(sweep, &sweep->rest, GROUP_REST);
	group = table_put(&sweep->values, &hash);
	*group = add_group(sweep, GROUP_VALUE, text_to_utf8(value, length));
	return *group;
}

uint32_t sweep_input_group(struct sweep *sweep, const char *path)
{
	return add_group(sweep, GROUP_INPUT, text_to_utf8(path, strlen(path)));
}

static uint32_t find_or_add(struct cells *cells, const struct cell *cell)
{
	uint32_t *place = table_put(&cells->places, cell);

	if (!*place) {
		vec_push(&cells->list, *cell);
		*place = (uint32_t)cells->list.count;
	}
	return *place - 1;
}

static uint32_t add_cell(struct sweep *sweep, struct cell cell)
{
	if (sweep->ops.list.count >= SWEEP_MAX_CELLS) {
		cell.name = names_intern(&sweep->names, OTHER_NAMES, strlen(OTHER_NAMES));
		cell.category = 0;
		sweep->out_of_cells = true;
	}

	uint32_t place = find_or_add(&sweep->ops, &cell);

	cell.name = 0;
	if (place == sweep->cell_categories.count)
		vec_push(&sweep->cell_categories, find_or_add(&sweep->categories, &cell));
	return place;
}

void sweep_add_span(struct sweep *sweep, struct cell cell, const struct event *span)
{
	const uint32_t *known = table_get(&sweep->ops.places, &cell);
	uint32_t place = known ? *known - 1 : add_cell(sweep, cell);
	struct group *group = &sweep->groups.items[cell.group];
	struct event renamed = *span;

	renamed.name = place;
	renamed.category = sweep->cell_categories.items[place];
	op_totals_add(&sweep->totals, &renamed);
	group->spans++;
	if (span->is_step)
		op_totals_add_duration(&sweep->totals, &group->steps, span);
}

static bool read_number(const char *text, long double *number)
{
	char *end;

	*number = strtold(text, &end);
	return end > text && !*end && !isnan(*number);
}

/* Numbers come first, by value. Other text is in natural order, so "v9" is before "v10". */
static int group_order(const void *left, const void *right, void *context)
{
	const struct sweep *sweep = context;
	const struct group *a = &sweep->groups.items[*(const uint32_t *)left];
	const struct group *b = &sweep->groups.items[*(const uint32_t *)right];
	long double x, y;

	if (a->kind != GROUP_VALUE || b->kind != GROUP_VALUE)
		return COMPARE(a->kind, b->kind) ?: COMPARE(a, b);

	bool a_is_number = read_number(a->value, &x), b_is_number = read_number(b->value, &y);

	if (a_is_number != b_is_number)
		return COMPARE(b_is_number, a_is_number);
	return (a_is_number ? COMPARE(x, y) : 0) ?: strverscmp(a->value, b->value);
}

static int highest_first(const void *left, const void *right, void *context)
{
	const struct op *ops = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return COMPARE(ops[b].rank, ops[a].rank) ?: COMPARE(a, b);
}

static void deal_cells(struct sweep *sweep)
{
	struct op *ops = sweep->totals.spans.ops.items;
	struct op *categories = sweep->totals.categories.ops.items;

	for (uint32_t i = 0; i < sweep->ops.list.count; i++) {
		struct group *group = &sweep->groups.items[sweep->ops.list.items[i].group];

		ops[i].rank = op_figure(&ops[i], sweep->view.order);
		add_saturating(&group->self_ns, ops[i].is_wait ? 0 : ops[i].self_ns);
		vec_push(&group->cells, i);
	}
	for (uint32_t i = 0; i < sweep->categories.list.count; i++) {
		struct group *group = &sweep->groups.items[sweep->categories.list.items[i].group];

		categories[i].rank = categories[i].wall_ns;
		vec_push(&group->category_cells, i);
	}
	vec_for_each(group, &sweep->groups) {
		if (!group->cells.count)
			continue;
		qsort_r(group->cells.items, group->cells.count, sizeof(uint32_t), highest_first,
			ops);
		qsort_r(group->category_cells.items, group->category_cells.count, sizeof(uint32_t),
			highest_first, categories);
	}
}

static int refuse_key(const struct sweep *sweep, struct error *error)
{
	char list[KEY_LIST_LENGTH + 64] = "", hint[128] = "";
	size_t count = sweep->seen_keys.texts.count, shown = 1, length = 0;
	const char *const *keys = sweep->seen_keys.texts.items;

	if (count == 1)
		return error_usage(error,
				   "--group-by '%.100s': no input has any argument, label or "
				   "metadata; record with --label KEY=VALUE",
				   sweep->key);
	for (; shown < count && length < KEY_LIST_LENGTH; shown++)
		length += snprintf(list + length, sizeof(list) - length, "%s%.60s",
				   length ? ", " : "", keys[shown]);
	for (size_t i = 1; i < count && !*hint; i++)
		if (strlen(keys[i]) <= 60 && text_distance(sweep->key, keys[i]) <= 2)
			snprintf(hint, sizeof(hint), " (did you mean '%s'?)", keys[i]);
	return error_usage(error,
			   "--group-by '%.100s' is no argument, label or metadata here%s; there "
			   "are: %s%s",
			   sweep->key, hint, list, shown < count ? ", and more" : "");
}

static void add_notes(struct sweep *sweep)
{
	vec_for_each(input, &sweep->inputs)
		input_add_doubts(input, input->path, &sweep->notes);
	if (sweep->rest != NO_GROUP)
		vec_push(&sweep->notes,
			 xasprintf("'%s' has more than %d values. The later ones are together in "
				   "(rest).",
				   sweep->key, SWEEP_MAX_VALUES));
	if (sweep->out_of_cells)
		vec_push(&sweep->notes,
			 xasprintf("The groups have more than %s operations in all. The later ones "
				   "are together in " OTHER_NAMES ".",
				   format_count(SWEEP_MAX_CELLS).text));
	if (sweep->out_of_periods)
		vec_push(&sweep->notes,
			 xasprintf("'%s' changes too often to follow to other threads and GPUs, so "
				   "some of their spans are in (none).",
				   sweep->key));
}

int sweep_finish(struct sweep *sweep, struct op_view view, struct error *error)
{
	if (sweep->key && !sweep->values.count)
		return refuse_key(sweep, error);
	sweep->view = view;
	for (uint32_t i = 0; i < sweep->groups.count; i++)
		vec_push(&sweep->order, i);
	if (sweep->order.count)
		qsort_r(sweep->order.items, sweep->order.count, sizeof(uint32_t), group_order,
			sweep);
	deal_cells(sweep);
	add_notes(sweep);
	return 0;
}

static void free_cells(struct cells *cells)
{
	vec_free(&cells->list);
	table_free(&cells->places);
}

void sweep_free(struct sweep *sweep)
{
	vec_for_each(input, &sweep->inputs)
		input_free(input);
	vec_for_each(group, &sweep->groups) {
		free(group->value);
		distribution_free(&group->steps.finished);
		vec_free(&group->inputs);
		vec_free(&group->cells);
		vec_free(&group->category_cells);
	}
	vec_free(&sweep->inputs);
	vec_free(&sweep->groups);
	vec_free(&sweep->order);
	vec_free(&sweep->cell_categories);
	free_cells(&sweep->ops);
	free_cells(&sweep->categories);
	op_totals_free(&sweep->totals);
	table_free(&sweep->values);
	names_free(&sweep->names);
	names_free(&sweep->seen_keys);
	sentences_free(&sweep->notes);
}

const char *sweep_text(const struct sweep *sweep, name_id name)
{
	return sweep->names.texts.items[name];
}

double group_step_count(const struct group *group)
{
	const struct distribution *finished = &group->steps.finished;
	double count = (double)finished->count;

	if (!finished->count)
		return NAN;
	if (!finished->sum)
		return count;
	return fmin(count * (double)group->steps.total_ns / (double)finished->sum,
		    (double)group->steps.count);
}

const char *group_verdict(const struct sweep *sweep, const struct group *group)
{
	if (group->has_part || !group->inputs.count)
		return NULL;

	enum verdict_kind first = sweep->inputs.items[group->inputs.items[0]].verdict;

	vec_for_each(input, &group->inputs)
		if (sweep->inputs.items[*input].verdict != first)
			return "mixed";
	return verdict_kind_name(first);
}

char *sweep_category_name(const struct sweep *sweep, const struct cell *cell)
{
	struct cell on_host = { .category = cell->category };
	bool is_shared = false;

	for (; cell->on_gpu && on_host.group < sweep->groups.count; on_host.group++)
		is_shared |= table_get(&sweep->categories.places, &on_host) != NULL;
	return xasprintf("%s%s", sweep_text(sweep, cell->category), is_shared ? " (on GPU)" : "");
}

const char *group_title(const struct group *group)
{
	if (group->value)
		return *group->value ? group->value : "\"\"";
	return group->kind == GROUP_REST ? "(rest)" : "(none)";
}

bool sweep_goes_per_step(const struct sweep *sweep)
{
	vec_for_each(group, &sweep->groups)
		if (group->spans && group->value && !group->steps.finished.count)
			return false;
	return true;
}

static int row_order(const void *left, const void *right)
{
	const struct sweep_row *a = left, *b = right;

	return COMPARE(b->rank, a->rank) ?: memcmp(&a->cell, &b->cell, sizeof(a->cell));
}

void sweep_sort_rows(sweep_rows *rows)
{
	vec_sort(rows, row_order);
}

sweep_rows sweep_list_rows(const struct sweep *sweep, bool of_categories, bool only_with_steps)
{
	const struct cells *cells = of_categories ? &sweep->categories : &sweep->ops;
	const struct op_list *list =
		of_categories ? &sweep->totals.categories : &sweep->totals.spans;
	struct table by_cell = TABLE_OF(struct cell, struct sweep_row);
	size_t position = 0;
	sweep_rows rows = { 0 };

	for (size_t i = 0; i < cells->list.count; i++) {
		struct cell cell = cells->list.items[i];

		if (only_with_steps && !sweep->groups.items[cell.group].steps.finished.count)
			continue;
		cell.group = 0;

		struct sweep_row *row = table_put(&by_cell, &cell);

		row->cell = cell;
		if (of_categories || op_order_adds_up(sweep->view.order))
			add_saturating(&row->rank, list->ops.items[i].rank);
		else
			row->rank = MAX(row->rank, list->ops.items[i].rank);
	}
	for (const struct sweep_row *row; (row = table_next(&by_cell, &position, NULL));)
		vec_push(&rows, *row);
	table_free(&by_cell);
	sweep_sort_rows(&rows);
	return rows;
}
