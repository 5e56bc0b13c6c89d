/* The report's part on why the flight recorder saved a window. */
#include "analysis/sections.h"
#include "capture/cuts.h"

static const struct section_table tables[] = {
	{ TABLE_FLIGHT, "reason description at_ns window_ns shortened trigger span span_ns "
			"span_open span_pid span_tid pid exit_status signal oom_killed" },
	{ 0 },
};

void flight_print_cause(const struct page *page)
{
	const char *cause =
		row_text(rows_find(page->summary->timeline, TABLE_FLIGHT, ""), "description");

	if (!cause)
		return;

	char *sentence = xasprintf("Saved because %s", cause);

	page_print_wrapped(page, sentence);
	fputc('\n', page->out);
	free(sentence);
}

const struct section flight_section = { tables };
