/* Groups for people: a row for each, then tables with a column for each. */
#include <math.h>
#include <sys/param.h>

#include "analysis/compare/sweep.h"
#include "analysis/display_name.h"
#include "analysis/page.h"

#define DEFAULT_ROWS 15
#define NAME_WIDTH 36
#define CATEGORY_WIDTH 16
#define HEADING_WIDTH 20
#define LINE_WIDTH 110
#define CELL_WIDTH 7
#define MAX_COLUMNS 24
/* Many values with no steps are shapes or sizes, and each operation has few of them. */
#define MOST_STEPLESS_COLUMNS 8

struct sheet {
	struct sweep *sweep;
	struct page page;
	VEC(uint32_t) columns; /* the groups that have one */
	bool per_step;
	size_t folder_length; /* of what all the inputs' paths begin with */
};

/* One of the tables. */
struct matrix {
	const char *heading;
	bool of_categories;
	enum op_order figure;
	bool per_step;
};

static void print_inputs(const struct sheet *sheet)
{
	struct columns table = { 0 };

	columns_define(&table, "<Input|Length|Events|<Verdict|Share");
	vec_for_each(input, &sheet->sweep->inputs) {
		columns_add_name(&table, input->path, INPUT_NAME_WIDTH);
		columns_add_duration(&table, true, input->duration_ns);
		columns_add(&table, format_count(input->events).text);
		columns_add(&table, verdict_kind_name(input->verdict));
		columns_add_percent(&table, input->verdict_share);
	}
	columns_finish(&table, sheet->page.out);
}

static void print_groups(const struct sheet *sheet)
{
	static const unsigned percents[] = { 50, 99, 100 };
	struct sweep *sweep = sheet->sweep;
	struct columns table = { 0 };

	columns_define_name(&table, sweep->key ?: "Input", INPUT_NAME_WIDTH, true);
	columns_define(&table, sweep->key ? "Inputs" : "Length");
	columns_define(&table, "Spans|Self|Steps|Mean|p50|p99|Max|<Verdict");
	vec_for_each(place, &sweep->order) {
		struct group *group = &sweep->groups.items[*place];
		struct distribution *steps = &group->steps.finished;

		columns_add_name(&table, group_title(group), INPUT_NAME_WIDTH);
		if (sweep->key)
			columns_add(&table, format_count(group->inputs.count).text);
		else
			columns_add_duration(&table, true, sweep->inputs.items[*place].duration_ns);
		columns_add(&table, format_count(group->spans).text);
		columns_add_duration(&table, group->spans != 0, group->self_ns);
		columns_add(&table, format_count(group->steps.count).text);
		columns_add_duration(&table, steps->count != 0, steps->sum / MAX(steps->count, 1));
		for (size_t i = 0; i < ARRAY_SIZE(percents); i++)
			columns_add_percentile(&table, steps, percents[i]);
		columns_add(&table, group_verdict(sweep, group) ?: UNKNOWN);
	}
	columns_finish(&table, sheet->page.out);
}

static void choose_columns(struct sheet *sheet)
{
	const struct sweep *sweep = sheet->sweep;

	sheet->per_step = sweep_goes_per_step(sweep);
	vec_for_each(place, &sweep->order)
		if (sweep->groups.items[*place].spans)
			vec_push(&sheet->columns, *place);
}

static size_t common_folder_length(const struct sweep *sweep)
{
	const char *first = sweep->groups.items[0].value;
	size_t length = strlen(first);

	vec_for_each(group, &sweep->groups)
		while (length &&
		       (first[length - 1] != '/' || strncmp(first, group->value, length) != 0 ||
			!group->value[length]))
			length--;
	return length;
}

static bool has_column(const struct sheet *sheet, const struct matrix *matrix, uint32_t group)
{
	return !matrix->per_step || sheet->sweep->groups.items[group].steps.finished.count;
}

static void add_figure(const struct sheet *sheet, const struct matrix *matrix,
		       struct columns *table, struct op *op, uint32_t group)
{
	double steps = matrix->per_step ? group_step_count(&sheet->sweep->groups.items[group]) : 1;
	double figure = op ? (double)op_figure(op, matrix->figure) / steps : NAN;

	if (matrix->figure == ORDER_COUNT)
		columns_add_number(table, op != NULL, figure);
	else if (op_order_adds_up(matrix->figure))
		columns_add_ns(table, figure);
	else
		columns_add_ns(table, op && op->finished.count && (figure || !op->finished.min)
					      ? figure
					      : NAN);
}

static void add_row_name(const struct sweep *sweep, const struct matrix *matrix,
			 struct columns *table, const struct cell *cell)
{
	char *category = sweep_category_name(sweep, cell);
	const char *name = matrix->of_categories ? category : sweep_text(sweep, cell->name);

	columns_add_name(table, *name ? name : "(no name)", NAME_WIDTH);
	if (!matrix->of_categories)
		columns_add_name(table, category, CATEGORY_WIDTH);
	free(category);
}

/* Adds a column for as many groups as fit on a line, and returns the place of the next. */
static size_t define_band(const struct sheet *sheet, const struct matrix *matrix,
			  struct columns *table, size_t next, uint32_t *groups, size_t *count)
{
	size_t width = NAME_WIDTH + CATEGORY_WIDTH / 2;

	columns_define(table, matrix->heading);
	for (*count = 0; next < MIN(sheet->columns.count, MAX_COLUMNS); next++) {
		uint32_t group = sheet->columns.items[next];
		const char *title =
			group_title(&sheet->sweep->groups.items[group]) + sheet->folder_length;

		if (!has_column(sheet, matrix, group))
			continue;
		width += 2 + MAX(MIN(display_width(title), HEADING_WIDTH), CELL_WIDTH);
		if (table->count == COLUMNS_MAX || width > LINE_WIDTH)
			break;
		columns_define_name(table, title, HEADING_WIDTH, false);
		groups[(*count)++] = group;
	}
	return next;
}

static void print_matrix(const struct sheet *sheet, struct matrix matrix)
{
	struct sweep *sweep = sheet->sweep;
	const struct cells *cells = matrix.of_categories ? &sweep->categories : &sweep->ops;
	struct op_list *list =
		matrix.of_categories ? &sweep->totals.categories : &sweep->totals.spans;
	sweep_rows rows = sweep_list_rows(sweep, matrix.of_categories, matrix.per_step);
	size_t limit = sweep->view.top ?: DEFAULT_ROWS, count;
	uint32_t groups[COLUMNS_MAX];

	for (size_t next = 0; next < MIN(sheet->columns.count, MAX_COLUMNS);) {
		struct columns table = { 0 };

		next = define_band(sheet, &matrix, &table, next, groups, &count);
		for (size_t row = 0; count && row < MIN(rows.count, limit); row++) {
			struct cell cell = rows.items[row].cell;

			add_row_name(sweep, &matrix, &table, &cell);
			for (size_t i = 0; i < count; i++) {
				cell.group = groups[i];

				const uint32_t *place = table_get(&cells->places, &cell);

				add_figure(sheet, &matrix, &table,
					   place ? &list->ops.items[*place - 1] : NULL, groups[i]);
			}
		}
		columns_finish(&table, sheet->page.out);
	}
	page_print_rest(&sheet->page, rows.count, limit);
	vec_free(&rows);
}

static void print_matrices(const struct sheet *sheet)
{
	static const char *const headings[][2] = {
		[ORDER_TOTAL] = { "<Total|<Category", "<Total per step|<Category" },
		[ORDER_SELF] = { "<Self|<Category", "<Self per step|<Category" },
		[ORDER_COUNT] = { "<Calls|<Category", "<Calls per step|<Category" },
		[ORDER_MEAN] = { "<Mean per call|<Category" },
		[ORDER_P50] = { "<p50 of calls|<Category" },
		[ORDER_P99] = { "<p99 of calls|<Category" },
		[ORDER_MAX] = { "<Longest call|<Category" },
	};
	enum op_order order = sheet->sweep->view.order;
	enum op_order sum = op_order_adds_up(order) ? order : ORDER_TOTAL;
	enum op_order each = op_order_adds_up(order) ? ORDER_MEAN : order;
	bool per_step = sheet->per_step;

	print_matrix(sheet, (struct matrix){ headings[sum][per_step], false, sum, per_step });
	print_matrix(sheet, (struct matrix){ headings[each][0], false, each, false });
	print_matrix(sheet, (struct matrix){ per_step ? "<Category per step" : "<Category", true,
					     ORDER_TOTAL, per_step });
	if (sheet->columns.count > MAX_COLUMNS)
		fprintf(sheet->page.out, "\n(%zu more groups have no column: see '%s')\n",
			sheet->columns.count - MAX_COLUMNS, sheet->page.limits->rest);
}

/* A row for each pair of operation and value. */
static void print_pairs(const struct sheet *sheet)
{
	struct sweep *sweep = sheet->sweep;
	size_t limit = sweep->view.top ?: 2 * DEFAULT_ROWS;
	struct columns table = { 0 };
	sweep_rows rows = { 0 };

	for (size_t i = 0; i < sweep->ops.list.count; i++)
		if (sweep->groups.items[sweep->ops.list.items[i].group].kind != GROUP_NONE)
			vec_push(&rows,
				 (struct sweep_row){ sweep->ops.list.items[i],
						     sweep->totals.spans.ops.items[i].rank });
	sweep_sort_rows(&rows);
	columns_define(&table, "<Span|<Category");
	columns_define_name(&table, sweep->key, INPUT_NAME_WIDTH, true);
	columns_define(&table, "Count|Total|Self|Mean|p99|<");
	for (size_t i = 0; i < MIN(rows.count, limit); i++) {
		const struct cell *cell = &rows.items[i].cell;
		const uint32_t *place = table_get(&sweep->ops.places, cell);
		struct op *op = &sweep->totals.spans.ops.items[*place - 1];

		add_row_name(sweep, &(struct matrix){ 0 }, &table, cell);
		columns_add_name(&table, group_title(&sweep->groups.items[cell->group]),
				 INPUT_NAME_WIDTH);
		columns_add(&table, format_count(op->count).text);
		columns_add_duration(&table, true, op->wall_ns);
		columns_add_duration(&table, true, op->self_ns);
		columns_add_durations(&table, op, false);
	}
	page_finish_table(&sheet->page, &table, rows.count, limit);
	vec_free(&rows);
}

void sweep_write_text(struct sweep *sweep, FILE *out)
{
	static const struct limits limits = { .rest = "ebprof report --json" };
	struct sheet sheet = { sweep, { .limits = &limits, .out = out } };
	size_t inputs = sweep->inputs.count;
	char *title = xasprintf("%zu input%s%s%s", inputs, inputs == 1 ? "" : "s",
				sweep->key ? ", by " : " side by side", sweep->key ?: "");

	page_print_wrapped(&sheet.page, title);
	free(title);
	sentences_print_text(&sweep->notes, out);
	print_groups(&sheet);
	choose_columns(&sheet);
	sheet.folder_length = sweep->key ? 0 : common_folder_length(sweep);
	if (sweep->key && !sheet.per_step && sheet.columns.count > MOST_STEPLESS_COLUMNS)
		print_pairs(&sheet);
	else
		print_matrices(&sheet);
	if (sweep->key)
		print_inputs(&sheet);
	vec_free(&sheet.columns);
}
