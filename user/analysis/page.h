/* What the parts of the text report share. */
#pragma once

#include <stdio.h>

#include "analysis/columns.h"
#include "analysis/summary.h"

#define UNKNOWN "-"

struct limits {
	size_t name_width;
	size_t spans, threads, others; /* rows of each table */
	const char *rest;              /* the command that shows more */
};

struct page {
	struct summary *summary;
	bool full;
	const struct limits *limits;
	FILE *out;
};

const char *page_text(const struct page *page, name_id name);
/* The short summary leaves out what took under 1% of the recording's time. */
bool page_is_noteworthy(const struct page *page, double ns);
/* Says how many rows were left out, if any were. */
void page_print_rest(const struct page *page, size_t count, size_t shown);
/* A sentence, made safe, on as many lines as it needs. */
void page_print_wrapped(const struct page *page, const char *raw);
void page_add_name(const struct page *page, struct columns *table, name_id name);
/* Prints the table, which has the first `limit` of `count` rows. */
void page_finish_table(const struct page *page, struct columns *table, size_t count, size_t limit);
/* A table with a row for each name of step. `heading` is as for columns_define. */
void page_print_steps(const struct page *page, struct op_totals *totals, const char *heading);
/* Says how the steps were found, unless the program or the user chose them. */
void page_explain_steps(const struct page *page);

void columns_add_duration(struct columns *table, bool known, uint64_t ns);
void columns_add_number(struct columns *table, bool known, double value);
/* Each takes NaN as unknown, as row_number gives it. */
void columns_add_ns(struct columns *table, double ns);
void columns_add_bytes(struct columns *table, double bytes);
void columns_add_percent(struct columns *table, double share);
void columns_add_percentile(struct columns *table, struct distribution *durations,
			    unsigned percent);
/* Mean, p50, p99, max and a note; without `all`, no p50 or max. */
void columns_add_durations(struct columns *table, struct op *op, bool all);
