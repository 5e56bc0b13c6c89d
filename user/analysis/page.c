#include "analysis/page.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "analysis/display_name.h"
#include "base/text.h"
#include "base/units.h"

#define LINE_WIDTH 100

const char *page_text(const struct page *page, name_id name)
{
	return timeline_text(page->summary->timeline, name);
}

bool page_is_noteworthy(const struct page *page, double ns)
{
	return page->full || ns >= (double)page->summary->duration_ns / 100;
}

void page_print_rest(const struct page *page, size_t count, size_t shown)
{
	if (count > shown)
		fprintf(page->out, "(%s more: see '%s')\n", format_count(count - shown).text,
			page->limits->rest);
}

void page_print_wrapped(const struct page *page, const char *raw)
{
	char *text = text_for_terminal(raw), *rest = NULL;
	size_t column = 0;

	for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
		size_t width = display_width(word);
		bool wraps = column && column + 1 + width > LINE_WIDTH;

		fprintf(page->out, "%s%s", wraps ? "\n  " : column ? " " : "", word);
		column = (wraps ? 2 : column + (column > 0)) + width;
	}
	fputc('\n', page->out);
	free(text);
}

void page_add_name(const struct page *page, struct columns *table, name_id name)
{
	columns_add_name(table, name ? page_text(page, name) : "(no name)",
			 page->limits->name_width);
}

void page_finish_table(const struct page *page, struct columns *table, size_t count, size_t limit)
{
	columns_finish(table, page->out);
	page_print_rest(page, count, limit);
}

void columns_add_duration(struct columns *table, bool known, uint64_t ns)
{
	columns_add(table, known ? format_duration(ns).text : UNKNOWN);
}

void columns_add_number(struct columns *table, bool known, double value)
{
	if (!known)
		columns_add(table, UNKNOWN);
	else if (fabs(value) >= 1000 && fabs(value) < 1e15)
		columns_add_format(table, "%s%s", value < 0 ? "-" : "",
				   format_count(llround(fabs(value))).text);
	else
		columns_add_format(table, "%.4g", value);
}

static bool is_amount(double value)
{
	return value >= 0 && value < (double)UINT64_MAX;
}

void columns_add_ns(struct columns *table, double ns)
{
	columns_add(table, is_amount(ns) ? format_duration((uint64_t)ns).text : UNKNOWN);
}

void columns_add_bytes(struct columns *table, double bytes)
{
	columns_add(table, is_amount(bytes) ? format_size((uint64_t)bytes).text : UNKNOWN);
}

void columns_add_percent(struct columns *table, double share)
{
	if (isfinite(share))
		columns_add_format(table, "%.*f%%", share > 0 && share < 0.1, 100 * share);
	else
		columns_add(table, UNKNOWN);
}

void columns_add_percentile(struct columns *table, struct distribution *durations, unsigned percent)
{
	uint64_t ns = 0;
	bool known = distribution_percentile(durations, percent, &ns);

	columns_add_duration(table, known, ns);
}

void columns_add_durations(struct columns *table, struct op *op, bool all)
{
	struct distribution *finished = &op->finished;
	const char *recursive = op->name && op->wall_ns < op->total_ns ? "recursive" : "";

	columns_add_duration(table, finished->count != 0, finished->sum / MAX(finished->count, 1));
	if (all)
		columns_add_percentile(table, finished, 50);
	columns_add_percentile(table, finished, 99);
	if (all)
		columns_add_percentile(table, finished, 100);
	if (op_unfinished(op))
		columns_add_format(table, "%s unfinished%s%s", format_count(op_unfinished(op)).text,
				   *recursive ? ", " : "", recursive);
	else
		columns_add(table, recursive);
}

/* A step that hangs, or that began before a save, is in none of the table's figures. */
static void mention_long_unfinished(const struct page *page, const struct op *steps)
{
	uint64_t count = op_unfinished(steps), ns = steps->total_ns - steps->finished.sum;

	if (count && steps->finished.count && ns / count / 2 > steps->finished.max)
		fprintf(page->out,
			"Max leaves out the unfinished steps, which took at least %s in all.\n",
			format_duration(ns).text);
}

void page_print_steps(const struct page *page, struct op_totals *totals, const char *heading)
{
	struct columns table = { 0 };
	size_t count = 0;
	/* Such steps keep their categories, and share their ops with the spans that they hold. */
	bool is_adopted = page->summary->info->step_origin == STEPS_FROM_SPAN;

	columns_define(&table, heading);
	columns_define(&table, "Count|Mean|p50|p99|Max|<");
	vec_for_each(op, &totals->spans.ops) {
		if (!op->has_steps || count++ >= page->limits->others)
			continue;

		struct op *steps = is_adopted ? &totals->steps : op;

		page_add_name(page, &table, op->name);
		columns_add(&table, format_count(steps->count).text);
		columns_add_durations(&table, steps, true);
		if (is_adopted)
			break;
	}
	page_finish_table(page, &table, count, page->limits->others);
	if (totals == &page->summary->totals)
		mention_long_unfinished(page, &totals->steps);
}

void page_explain_steps(const struct page *page)
{
	enum step_origin origin = page->summary->info->step_origin;
	const char *span = page_text(page, page->summary->info->step_name);
	char *line = NULL;

	if (origin == STEPS_FROM_SPAN)
		line = xasprintf("No steps were marked, so these are the repeating top-level span. "
				 "--step NAME chooses another.");
	else if (origin == STEPS_FROM_OPTIMIZER || origin == STEPS_FROM_CYCLE)
		line = xasprintf(
			"No steps were marked, so each runs from the end of one '%s' to the "
			"end of the next. --step NAME chooses a span instead.",
			span);
	if (line)
		page_print_wrapped(page, line);
	free(line);
}
