#include "analysis/verdict/text.h"

#include <math.h>

#include "analysis/verdict/judge.h"
#include "analysis/verdict/slow_steps.h"
#include "analysis/verdict/words.h"

/* Another kind is worth its own words from this share on. */
#define NOTABLE_SHARE 0.1

static void print_line(const struct page *page, const char *before, const char *text)
{
	char *line = xasprintf("%s %s", before, text);

	page_print_wrapped(page, line);
	free(line);
}

static void print_headline(const struct page *page, const char *before,
			   const struct finding *finding)
{
	print_line(page, phrase_of("%s%s:", before, verdict_kind_name(finding->kind)).text,
		   finding->headline);
}

static void print_list(const struct page *page, const sentence_list *list)
{
	vec_for_each(text, list)
		print_line(page, "-", *text);
}

void verdict_print_opening(const struct page *page)
{
	const struct finding *primary = &page->summary->verdict.primary;
	const sentence_list *advice = &primary->recommendations;

	print_headline(page, "", primary);
	if (page->full && advice->count > 1) {
		fputs("What to do:\n", page->out);
		print_list(page, advice);
	} else if (advice->count) {
		print_line(page, "What to do:", advice->items[0]);
	}
}

static void print_shares(const struct page *page, const char *heading, const struct shares *shares)
{
	enum verdict_kind kinds[VERDICT_KINDS];
	size_t count = shares_order(shares, kinds);
	struct columns table = { 0 };

	columns_define(&table, heading);
	columns_define(&table, "Share|Time");
	for (size_t i = 0; i < count; i++) {
		double share = shares_fraction(shares, kinds[i]);

		columns_add(&table, verdict_kind_name(kinds[i]));
		if (share < 0.001)
			columns_add(&table, "<0.1%");
		else
			columns_add_percent(&table, share);
		columns_add_duration(&table, true, shares->ns[kinds[i]]);
	}
	columns_finish(&table, page->out);
}

static void print_leaders(const struct page *page)
{
	const struct account *account = &page->summary->verdict.account;

	if (!account->path.total_ns)
		return;

	struct phrase who = phrase_thread(page->summary, account->leaders.items[0]);

	if (account->leaders.count > 1)
		who = phrase_of("%s and %zu more", who.text, account->leaders.count - 1);
	print_line(page, "The path follows",
		   account->by_steps ? phrase_of("the steps of %s.", who.text).text
				     : phrase_of("%s, for want of steps.", who.text).text);
}

static void print_ratios(const struct page *page)
{
	const struct verdict *verdict = &page->summary->verdict;
	const struct {
		const char *label;
		double value;
		bool is_percent;
	} figures[] = {
		{ "Compute to communication", verdict->compute_to_comm_ratio, false },
		{ "Memory transfers", verdict->memory_transfer_pct, true },
		{ "Collectives", verdict->collective_comm_pct, true },
		{ "Overlap with compute", verdict->overlap_pct, true },
	};
	struct columns table = { 0 };

	columns_define(&table, "<Ratio|Value");
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		if (!isfinite(figures[i].value))
			continue;
		columns_add(&table, figures[i].label);
		if (figures[i].is_percent)
			columns_add_percent(&table, figures[i].value / 100);
		else
			columns_add_format(&table, "%.2f", figures[i].value);
	}
	columns_finish(&table, page->out);
}

static void print_slow_steps(const struct page *page)
{
	const struct account *account = &page->summary->verdict.account;

	vec_for_each(step, &account->slowest) {
		char *text = slow_step_explain(account, step);

		if (text && step == account->slowest.items)
			fputs("\nSlowest steps:\n", page->out);
		if (text)
			print_line(page, "-", text);
		free(text);
	}
}

void verdict_print_details(const struct page *page)
{
	const struct verdict *verdict = &page->summary->verdict;

	if (verdict->primary.evidence.count)
		fputs("\nEvidence:\n", page->out);
	print_list(page, &verdict->primary.evidence);
	print_shares(page, "<Critical path", &verdict->account.path);
	print_leaders(page);
	vec_for_each(other, &verdict->others) {
		if (other->share < NOTABLE_SHARE)
			break;
		fputc('\n', page->out);
		print_headline(page, "Also ", other);
		print_list(page, &other->evidence);
		print_list(page, &other->recommendations);
	}
	if (verdict->gpu_idle_measured)
		print_shares(page, "<GPU idle for", &verdict->gpu_idle);
	print_ratios(page);
	print_slow_steps(page);
}
