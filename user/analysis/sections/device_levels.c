/* The report's part on what an imported device's firmware measured, such as a TPU's PCIe traffic.
 */
#include "analysis/sections.h"
#include "importers/xspace/xspace.h"

static void print_levels(const struct page *page)
{
	struct columns table = { 0 };
	size_t count = 0;

	columns_define(&table, "<Device counter|<Unit|Min|Mean|Max");
	vec_for_each(counter, &page->summary->counters) {
		if (!counter->series ||
		    strcmp(page_text(page, counter->series->category), XSPACE_SOURCE) != 0 ||
		    count++ >= page->limits->others)
			continue;
		page_add_name(page, &table, counter->name);
		page_add_name(page, &table, counter->series->unit);
		columns_add_number(&table, counter->finite, counter->min);
		columns_add_number(&table, counter->finite, counter->mean);
		columns_add_number(&table, counter->finite, counter->max);
	}
	page_finish_table(page, &table, count, page->limits->others);
}

const struct section device_levels_section = { NULL, print_levels };
