/* The functions that took the most time, and what the threads waited for. */
#include <sys/param.h>

#include "analysis/sections.h"

#define PLACE_WIDTH 28
#define REASON_WIDTH 72
/* With fewer, the shares are mostly chance. */
#define ENOUGH_SAMPLES 20

static void print_functions(const struct page *page, const char *heading,
			    const function_list *functions, const struct profile *profile)
{
	struct columns table = { 0 };
	size_t count = 0;

	columns_define(&table, heading);
	columns_define(&table, "<In|Self|Share|Total");
	vec_for_each(function, functions) {
		if (!function->self_ns || count++ >= page->limits->others)
			continue;
		page_add_name(page, &table, function->name);
		columns_add_name(&table,
				 function->kind == FRAME_KERNEL
					 ? "kernel"
					 : basename(page_text(page, function->place)),
				 PLACE_WIDTH);
		columns_add_duration(&table, true, function->self_ns);
		columns_add_percent(&table, (double)function->self_ns / (double)profile->total_ns);
		columns_add_duration(&table, true, function->total_ns);
	}
	page_finish_table(page, &table, page->full ? count : 0, page->limits->others);
}

static void add_stackless(struct columns *table, const char *name, uint64_t ns)
{
	if (!ns)
		return;
	columns_add(table, name);
	columns_add(table, UNKNOWN);
	columns_add_duration(table, true, ns);
}

static void print_reasons(const struct page *page, const struct profile *waits)
{
	struct columns table = { 0 };

	columns_define(&table, "<Waited for|Count|Total");
	for (size_t i = 0; i < MIN(waits->reasons.count, page->limits->others); i++) {
		const struct reason_totals *reason = &waits->reasons.items[i];

		columns_add_name(&table, page_text(page, reason->reason), REASON_WIDTH);
		columns_add(&table, format_count(reason->count).text);
		columns_add_duration(&table, true, reason->total_ns);
	}
	add_stackless(&table, "(short waits)", waits->short_ns);
	add_stackless(&table, "(long waits that were not read)", waits->unread_ns);
	page_finish_table(page, &table, waits->reasons.count, page->limits->others);
}

static void print(const struct page *page)
{
	const struct profile *on_cpu = &page->summary->samples.on_cpu;
	const struct profile *off_cpu = &page->summary->samples.off_cpu;

	if (page->full || on_cpu->count >= ENOUGH_SAMPLES) {
		print_functions(page, "<Function on a CPU", &on_cpu->native, on_cpu);
		print_functions(page, "<Python function on a CPU", &on_cpu->python, on_cpu);
	}
	if (!page->full)
		return;
	if (on_cpu->count)
		fprintf(page->out, "\n%s on-CPU samples, of which %s reach their thread's root\n",
			format_count(on_cpu->count).text, format_count(on_cpu->rooted).text);
	print_reasons(page, off_cpu);
	print_functions(page, "<Python function asleep", &off_cpu->python, off_cpu);
}

const struct section samples_section = { NULL, print };
