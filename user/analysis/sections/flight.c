/* The report's part on why the flight recorder saved a window. */
#include "analysis/sections.h"
#include "analysis/verdict/slow_steps.h"
#include "capture/cuts.h"

static const struct section_table tables[] = {
	{ TABLE_FLIGHT, "reason description at_ns window_ns shortened trigger span span_ns "
			"span_open span_pid span_tid pid exit_status signal oom_killed" },
	{ 0 },
};

/* The verdict is of all steps, and the short summary does not list the slowest. */
static void print_slow_step(const struct page *page, const struct row *cause)
{
	const struct account *account = &page->summary->verdict.account;

	if (page->full || !row_text(cause, "trigger") || row_get(cause, "span_open").u ||
	    !account->slowest.count)
		return;

	char *sentence = slow_step_explain(account, account->slowest.items);

	if (sentence)
		page_print_wrapped(page, sentence);
	free(sentence);
}

void flight_print_cause(const struct page *page)
{
	const struct row *cause = rows_find(page->summary->timeline, TABLE_FLIGHT, "");
	const char *description = row_text(cause, "description");

	if (!description)
		return;

	char *sentence = xasprintf("Saved because %s", description);

	page_print_wrapped(page, sentence);
	print_slow_step(page, cause);
	fputc('\n', page->out);
	free(sentence);
}

const struct section flight_section = { tables };
