/* The interpreters that were read, and how long their threads waited for the GIL. */
#include "analysis/sections.h"
#include "base/units.h"
#include "timeline/vocabulary.h"

static const struct section_table tables[] = { { TABLE_PYTHON, "pid version gil_measured" },
					       { 0 } };

static void print(const struct page *page)
{
	const struct thread_times *worst = NULL;
	uint64_t total = 0;
	size_t waiters = 0;

	vec_for_each(thread, &page->summary->threads) {
		if (thread->is_bystander)
			continue;
		add_saturating(&total, thread->gil_wait_ns);
		waiters += thread->gil_wait_ns > 0;
		if (!worst || thread->gil_wait_ns > worst->gil_wait_ns)
			worst = thread;
	}
	if (!waiters || !(page->full || page_is_noteworthy(page, (double)worst->gil_wait_ns)))
		return;

	char *text = xasprintf("GIL: %zu thread%s waited %s in all; thread %u (%s) waited most, "
			       "for %.0f%% of the recording.",
			       waiters, waiters == 1 ? "" : "s", format_duration(total).text,
			       worst->tid, page_text(page, worst->name),
			       100.0 * (double)worst->gil_wait_ns /
				       (double)(page->summary->duration_ns ?: 1));

	fputc('\n', page->out);
	page_print_wrapped(page, text);
	free(text);
}

const struct section python_section = { tables, print };
