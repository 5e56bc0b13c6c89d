/* The report's part on the ranks of a job. */
#include <math.h>
#include <sys/param.h>

#include "analysis/ranks/lineup.h"
#include "analysis/sections.h"
#include "timeline/ranks.h"

#define SHORT_RANKS 6
#define FULL_RANKS 16

static const struct section_table tables[] = {
	{ TABLE_RANKS,
	  "rank pid host node pod gpu steps step_ns collectives matched matched_by times_last "
	  "lateness_ns waiting_ns late never_arrived cause cause_in",
	  true },
	{ 0 },
};

static double urgency_of(const struct row *rank)
{
	return row_number(rank, "never_arrived") > 0 ? INFINITY
						     : fmax(row_number(rank, "lateness_ns"), 0);
}

static int latest_first(const void *left, const void *right)
{
	const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;

	return COMPARE(row_get(b, "late").u, row_get(a, "late").u) ?:
		       COMPARE(urgency_of(b), urgency_of(a)) ?:
		       COMPARE(row_get(a, "rank").u, row_get(b, "rank").u) ?: strcmp(a->key, b->key);
}

static void add_count(struct columns *table, const struct row *rank, const char *key)
{
	struct field count = row_get(rank, key);

	columns_add(table, count.type == FIELD_UINT ? format_count(count.u).text : UNKNOWN);
}

static void add_rank(const struct page *page, struct columns *table, const struct row *rank)
{
	const char *cause = row_text(rank, "cause"), *place = row_text(rank, "cause_in");
	bool is_named = cause && strcmp(cause, verdict_kind_name(VERDICT_UNKNOWN)) != 0;
	char *why = xasprintf("%s%s%s%s", row_get(rank, "never_arrived").u ? "never arrived; " : "",
			      is_named                  ? cause
			      : place                   ? "time"
			      : row_get(rank, "late").u ? "cause not measured"
							: "",
			      place ? " in " : "", place ?: "");
	uint32_t pid = (uint32_t)row_get(rank, "pid").u;

	process_label_number(page->summary->timeline, pid, LABEL_OWN_PID, &pid);
	add_count(table, rank, "rank");
	columns_add_name(table, row_text(rank, "node") ?: row_text(rank, "host") ?: UNKNOWN, 20);
	columns_add_format(table, "%u", pid);
	columns_add_ns(table, row_number(rank, "step_ns"));
	add_count(table, rank, "matched");
	add_count(table, rank, "times_last");
	columns_add_ns(table, row_number(rank, "lateness_ns"));
	columns_add_ns(table, row_number(rank, "waiting_ns"));
	columns_add_name(table, why, page->limits->name_width);
	free(why);
}

static void print_ranks(const struct page *page)
{
	const row_list *ranks = rows_of(page->summary->timeline, TABLE_RANKS);
	size_t limit = page->full ? FULL_RANKS : SHORT_RANKS;
	struct columns table = { 0 };
	row_list order = { 0 };

	if (!ranks || ranks->count < 2)
		return;
	vec_for_each(rank, ranks)
		vec_push(&order, *rank);
	if (order.count > limit)
		vec_sort(&order, latest_first);
	columns_define(&table, "Rank|<Host|PID|Step|Matched|Last|Late by|Waits|<Late because of");
	for (size_t i = 0; i < MIN(order.count, limit); i++)
		add_rank(page, &table, order.items[i]);
	columns_finish(&table, page->out);
	if (order.count > limit)
		fprintf(page->out, "(%zu more, which are less late: see 'ebprof report --json')\n",
			order.count - limit);
	vec_free(&order);
}

const struct section ranks_section = { tables, print_ranks };
