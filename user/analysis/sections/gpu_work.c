/* The report's part on what GPUs ran: how busy each was, with what, and for which scopes. */
#include <math.h>
#include <sys/param.h>

#include "analysis/sections.h"
#include "base/units.h"
#include "sources/pcie/labels.h"
#include "timeline/gpu/devices.h"
#include "timeline/gpu/links.h"
#include "timeline/vocabulary.h"

#define SHORT_GPUS 2
#define SHORT_COPIES 1

#define COPY_KEYS(class) " " class "_bytes " class "_ns " class "_bytes_per_s"
#define HOST_COPY_KEYS(class) \
	COPY_KEYS(class) COPY_KEYS(class "_pinned") COPY_KEYS(class "_pageable")
#define ALL_COPY_KEYS \
	HOST_COPY_KEYS("htod") HOST_COPY_KEYS("dtoh") COPY_KEYS("dtod") COPY_KEYS("ptop")

static const struct section_table tables[] = {
	{ TABLE_GPUS,
	  "busy_share busy_ns kernel_ns collective_ns copy_ns memset_ns "
	  "pcie_path_bytes_per_s" ALL_COPY_KEYS,
	  true },
	{ 0 },
};

struct copies {
	name_id gpu;
	const struct copy_class *class;
	double ns;
};

static void add_gpu(const struct page *page, struct columns *table, name_id gpu)
{
	char *title = gpu_title(page->summary->timeline, gpu);

	columns_add_name(table, title, page->limits->name_width);
	free(title);
}

static int least_busy_first(const void *a, const void *b, void *timeline)
{
	return COMPARE(row_number(gpu_row(timeline, *(const name_id *)a), "busy_ns"),
		       row_number(gpu_row(timeline, *(const name_id *)b), "busy_ns"));
}

static void print_gpus(const struct page *page, gpu_list *gpus)
{
	static const char *const times[] = { "kernel_ns", "collective_ns", "copy_ns", "memset_ns" };
	size_t limit = page->full ? page->limits->others : SHORT_GPUS;
	struct columns table = { 0 };

	/* If not all fit, the idlest are the news. */
	if (gpus->count > limit)
		qsort_r(gpus->items, gpus->count, sizeof(name_id), least_busy_first,
			page->summary->timeline);
	columns_define(&table, "<Work on|Busy|Kernels|Collectives|Copies|Memsets");
	for (size_t i = 0; i < MIN(gpus->count, limit); i++) {
		const struct row *row = gpu_row(page->summary->timeline, gpus->items[i]);

		add_gpu(page, &table, gpus->items[i]);
		columns_add_percent(&table, row_number(row, "busy_share"));
		for (size_t kind = 0; kind < ARRAY_SIZE(times); kind++)
			columns_add_ns(&table, row_number(row, times[kind]));
	}
	page_finish_table(page, &table, gpus->count, limit);
}

static void print_kernels(const struct page *page)
{
	const struct summary *summary = page->summary;
	struct columns table = { 0 };
	size_t count = 0;

	columns_define(&table, "<Kernel or copy|Count|Total|Share");
	columns_define(&table, page->full ? "Mean|p50|p99|Max|<" : "Mean|p99|<");
	vec_for_each(op, &summary->totals.spans.ops) {
		if (!op->on_gpu || count++ >= page->limits->others)
			continue;
		page_add_name(page, &table, op->name);
		columns_add(&table, format_count(op->count).text);
		columns_add_duration(&table, true, op->total_ns);
		columns_add_percent(&table, (double)op->total_ns / (double)summary->gpu.work_ns);
		columns_add_durations(&table, op, page->full);
	}
	page_finish_table(page, &table, count, page->limits->others);
}

/* A direction as a whole is shown only if pinned and pageable memory do not account for it. */
static bool has_own_row(const struct row *gpu, const struct copy_class *class)
{
	double bytes = gpu_copy_figure(gpu, class, "bytes");

	for (const struct copy_class *part = copy_classes; part < copy_classes + COPY_CLASSES;
	     part++)
		if (!class->host_kind && part->host_kind &&
		    strcmp(part->direction, class->direction) == 0)
			bytes -= gpu_copy_figure(gpu, part, "bytes");
	return bytes > 0;
}

static int longest_first(const void *a, const void *b)
{
	return COMPARE(((const struct copies *)b)->ns, ((const struct copies *)a)->ns);
}

static void add_copies(const struct page *page, struct columns *table, const struct copies *copies)
{
	const struct row *row = gpu_row(page->summary->timeline, copies->gpu);
	const struct copy_class *class = copies->class;
	bool with_host = strchr(class->direction, 'H');

	add_gpu(page, table, copies->gpu);
	columns_add_format(table, "%s %s", class->direction,
			   class->host_kind
				   ?: with_host ? "(all)"
						: "");
	columns_add_bytes(table, gpu_copy_figure(row, class, "bytes"));
	columns_add_ns(table, copies->ns);
	columns_add(table, label_of_rate(gpu_copy_figure(row, class, "bytes_per_s")).text);
	columns_add(table,
		    with_host ? label_of_rate(row_number(row, "pcie_path_bytes_per_s")).text : "");
}

static void print_copies(const struct page *page, const gpu_list *gpus)
{
	size_t limit = page->full ? page->limits->spans : SHORT_COPIES;
	VEC(struct copies) list = { 0 };
	struct columns table = { 0 };

	vec_for_each(gpu, gpus) {
		const struct row *row = gpu_row(page->summary->timeline, *gpu);

		for (const struct copy_class *class = copy_classes;
		     class < copy_classes + COPY_CLASSES; class ++) {
			struct copies copies = { *gpu, class, gpu_copy_figure(row, class, "ns") };

			if (has_own_row(row, class) && page_is_noteworthy(page, copies.ns))
				vec_push(&list, copies);
		}
	}
	vec_sort(&list, longest_first);
	columns_define(&table, "<Copies on|<Kind|Bytes|Time|Achieved|PCIe allows");
	for (size_t i = 0; i < MIN(list.count, limit); i++)
		add_copies(page, &table, &list.items[i]);
	page_finish_table(page, &table, page->full ? list.count : 0, limit);
	vec_free(&list);
}

static int most_launched_first(const void *left, const void *right)
{
	const struct op *a = *(const struct op *const *)left, *b = *(const struct op *const *)right;

	return COMPARE(b->gpu_ns, a->gpu_ns) ?: COMPARE(a, b);
}

static void print_scopes(const struct page *page)
{
	const struct summary *summary = page->summary;
	VEC(const struct op *) scopes = { 0 };
	struct columns table = { 0 };

	vec_for_each(op, &summary->totals.spans.ops)
		if (op->gpu_ns && !gpu_category_is_call(page_text(page, op->category)))
			vec_push(&scopes, op);
	vec_sort(&scopes, most_launched_first);
	columns_define(&table, "<GPU time launched in|Total|Self|Share");
	for (size_t i = 0; i < MIN(scopes.count, page->limits->others); i++) {
		page_add_name(page, &table, scopes.items[i]->name);
		columns_add_duration(&table, true, scopes.items[i]->gpu_ns);
		columns_add_duration(&table, true, scopes.items[i]->gpu_self_ns);
		columns_add_percent(&table,
				    (double)scopes.items[i]->gpu_ns / (double)summary->gpu.work_ns);
	}
	if (scopes.count && summary->gpu.unscoped_ns) {
		columns_add(&table, "(no scope, or launch not seen)");
		columns_add_duration(&table, true, summary->gpu.unscoped_ns);
		columns_add(&table, "");
		columns_add_percent(&table, (double)summary->gpu.unscoped_ns /
						    (double)summary->gpu.work_ns);
	}
	page_finish_table(page, &table, scopes.count, page->limits->others);
	vec_free(&scopes);
}

static void print_guess(const struct page *page)
{
	if (!page->summary->gpu.guessed_ns)
		return;

	char *text = xasprintf("The steps include %s of GPU work from threads that have no steps. "
			       "It is counted in the step that was open at its launch, which suits "
			       "a backward pass, but not a prefetch or a checkpoint.",
			       format_duration(page->summary->gpu.guessed_ns).text);

	page_print_wrapped(page, text);
	free(text);
}

static void print(const struct page *page)
{
	if (!page->summary->gpu.any_work)
		return;

	gpu_list gpus = gpus_with_work(page->summary->timeline);

	print_gpus(page, &gpus);
	print_kernels(page);
	print_copies(page, &gpus);
	if (page->full) {
		print_scopes(page);
		page_print_steps(page, &page->summary->gpu.steps, "<GPU time per step");
		print_guess(page);
	}
	vec_free(&gpus);
}

const struct section gpu_work_section = { tables, print };
