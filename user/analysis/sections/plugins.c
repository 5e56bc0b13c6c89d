/* The report's part on plugins' counters. Their spans are among the others. */
#include <math.h>

#include "analysis/sections.h"
#include "base/strings.h"
#include "sources/plugins/records.h"

static void add_total(const struct page *page, struct columns *table,
		      const struct counter_totals *counter)
{
	bool known = isfinite(counter->total);

	if (counter->series->kind == SERIES_SHARE && counter->total >= 0 && counter->total < 1e19)
		columns_add_duration(table, known, (uint64_t)counter->total);
	else
		columns_add_number(table, known, counter->total);
}

static void print(const struct page *page)
{
	struct columns table = { 0 };
	size_t count = 0;

	columns_define(&table, "<Plugin counter|Total|Min|Mean|Max|<");
	vec_for_each(counter, &page->summary->counters) {
		if (!counter->series ||
		    !starts_with(page_text(page, counter->series->category), PLUGIN_PREFIX) ||
		    count++ >= page->limits->others)
			continue;
		page_add_name(page, &table, counter->name);
		add_total(page, &table, counter);
		columns_add_number(&table, counter->finite, counter->min);
		columns_add_number(&table, counter->finite, counter->mean);
		columns_add_number(&table, counter->finite, counter->max);
		page_add_name(page, &table, counter->series->graph_unit);
	}
	page_finish_table(page, &table, count, page->limits->others);
}

const struct section plugins_section = { NULL, print };
