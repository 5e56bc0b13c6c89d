/* The hardware counters of each GPU. */
#include <math.h>
#include <string.h>

#include "analysis/sections.h"
#include "base/units.h"
#include "timeline/vocabulary.h"

#define NAME_WIDTH 70

static const struct counter_totals *find_totals(const struct page *page, const struct row *row)
{
	vec_for_each(counter, &page->summary->counters)
		if (counter->series && counter->finite &&
		    strcmp(page_text(page, counter->name), row->key) == 0)
			return counter;
	return NULL;
}

static void add_value(struct columns *table, double value, const char *unit, bool per_second)
{
	bool is_size = strncmp(unit, "bytes", strlen("bytes")) == 0;
	const char *suffix = per_second || strcmp(unit, "bytes/s") == 0 ? "/s" : "";

	if (!isfinite(value))
		columns_add(table, UNKNOWN);
	else if (strcmp(unit, "%") == 0)
		columns_add_format(table, "%.1f%%", value);
	else if (is_size && value >= 0 && value < (double)UINT64_MAX)
		columns_add_format(table, "%s%s", format_size((uint64_t)value).text, suffix);
	else
		columns_add_format(table, "%.4g%s", value, suffix);
}

static void add_counter(const struct page *page, struct columns *table, const struct row *row)
{
	const struct counter_totals *totals = find_totals(page, row);
	const char *unit = totals ? page_text(page, totals->series->unit) : "";
	bool is_amount = totals && totals->series->kind == SERIES_RATE;

	columns_add_name(table, row_text(row, "address") ?: UNKNOWN, NAME_WIDTH);
	columns_add_name(table, row_text(row, "name") ?: UNKNOWN, NAME_WIDTH);
	add_value(table, totals ? totals->mean : NAN, unit, is_amount);
	add_value(table, totals ? totals->max : NAN, unit, is_amount);
	if (is_amount)
		add_value(table, totals->total, unit, false);
	else
		columns_add(table, "");
	columns_add_percent(table,
			    row_number(row, "measured_ns") / (double)page->summary->duration_ns);
}

/* They were asked for by name, so even the short summary has them all. */
static void print(const struct page *page)
{
	const row_list *rows = rows_of(page->summary->timeline, TABLE_GPU_COUNTERS);
	struct columns table = { 0 };

	if (!rows)
		return;
	columns_define(&table, "<GPU|<Hardware counter|Mean|Peak|Total|Measured");
	vec_for_each(row, rows)
		add_counter(page, &table, *row);
	columns_finish(&table, page->out);
}

static const struct section_table tables[] = {
	{ TABLE_GPU_COUNTERS, "address name metric counter samples measured_ns", true },
	{ 0 },
};

const struct section gpu_counters_section = { tables, print };
