#include "top/view.h"

#include <math.h>
#include <stdio.h>

#include "analysis/digest.h"
#include "analysis/page.h"
#include "sources/pcie/labels.h"
#include "timeline/vocabulary.h"

#define MAX_ROWS 2000
#define LEAST_SHARE 0.01

#define TEXT(value)                 \
	{                           \
		NAN, xstrdup(value) \
	}
#define ADD_ROW(grid, ...)                                                             \
	do {                                                                           \
		if ((grid)->rows.count < MAX_ROWS)                                     \
			vec_push(&(grid)->rows, (struct grid_row){ { __VA_ARGS__ } }); \
		else                                                                   \
			(grid)->left_out++;                                            \
	} while (0)

static const struct grid_column span_columns[] = {
	{ "Span", CELL_TEXT, 9 },  { "Category", CELL_TEXT, 2 }, { "Count", CELL_COUNT, 7 },
	{ "Total", CELL_TIME, 8 }, { "Self", CELL_TIME, 5 },     { "Mean", CELL_TIME, 6 },
	{ "p99", CELL_TIME, 4 },   { "Max", CELL_TIME, 1 },
};

static const struct grid_column thread_columns[] = {
	{ "Thread", CELL_TEXT, 9 },      { "TID", CELL_ID, 7 },
	{ "PID", CELL_ID, 1 },           { "Running", CELL_SHARE, 8 },
	{ "Runnable", CELL_SHARE, 6 },   { "Blocked", CELL_SHARE, 5 },
	{ "GIL", CELL_SHARE, 3 },        { "Preempted", CELL_COUNT, 2 },
	{ "Waiting for", CELL_TEXT, 4 },
};

static const struct grid_column network_columns[] = {
	{ "Peer", CELL_TEXT, 9 },       { "Local", CELL_TEXT, 2 }, { "Sent", CELL_RATE, 8 },
	{ "Received", CELL_RATE, 7 },   { "RTT", CELL_TIME, 5 },   { "Retransmits", CELL_COUNT, 4 },
	{ "Limited by", CELL_TEXT, 6 },
};

static const struct grid_column gpu_columns[] = {
	{ "GPU", CELL_TEXT, 9 },      { "Utilization", CELL_SHARE, 8 }, { "Busy", CELL_SHARE, 7 },
	{ "Memory", CELL_SIZE, 6 },   { "MHz", CELL_COUNT, 2 },         { "Watts", CELL_COUNT, 3 },
	{ "Celsius", CELL_COUNT, 1 }, { "Throttled", CELL_SHARE, 5 },
};

static double number_if(bool known, double value)
{
	return known ? value : NAN;
}

static const char *name_of(const struct summary *summary, name_id name)
{
	return name ? timeline_text(summary->timeline, name) : "(no name)";
}

static double percentile(struct distribution *durations, unsigned percent)
{
	uint64_t value = 0;

	return distribution_percentile(durations, percent, &value) ? (double)value : NAN;
}

static void add_spans(struct grid *grid, struct summary *summary)
{
	*grid = (struct grid){ span_columns, ARRAY_SIZE(span_columns), 3,
			       .why_empty = "none began in this window; --func times functions" };
	vec_for_each(op, &summary->totals.spans.ops) {
		const struct distribution *finished = &op->finished;

		ADD_ROW(grid, TEXT(name_of(summary, op->name)),
			TEXT(timeline_text(summary->timeline, op->category)), { (double)op->count },
			{ (double)op->wall_ns }, { (double)op->self_ns },
			{ (double)finished->sum / (double)finished->count },
			{ percentile(&op->finished, 99) },
			{ number_if(finished->count, (double)finished->max) });
	}
}

static void add_threads(struct grid *grid, const struct summary *summary)
{
	double window = (double)summary->duration_ns;

	*grid = (struct grid){ thread_columns, ARRAY_SIZE(thread_columns), 3,
			       .why_empty = "none was seen" };
	vec_for_each(thread, &summary->threads) {
		const struct thread_stack *last = &thread->stacks.last;

		ADD_ROW(grid, TEXT(name_of(summary, thread->name)), { thread->tid },
			{ thread->pid },
			{ number_if(thread->measured, (double)thread->running_ns / window) },
			{ number_if(thread->measured, (double)thread->runnable_ns / window) },
			{ number_if(thread->measured, (double)thread->blocked_ns / window) },
			{ number_if(thread->gil_measured, (double)thread->gil_wait_ns / window) },
			{ number_if(thread->measured, (double)thread->preemptions) },
			TEXT(timeline_text(summary->timeline, last->known ? last->reason : 0)));
	}
}

static struct label limit_of(const struct row *flow)
{
	static const char *const limits[][2] = { { "network_limited_ns", "network" },
						 { "peer_limited_ns", "peer" },
						 { "buffer_limited_ns", "send buffer" } };
	struct label label = { "" };
	double most = LEAST_SHARE;

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		double share = row_number(flow, limits[i][0]) / row_number(flow, "duration_ns");

		if (share > most) {
			most = share;
			snprintf(label.text, sizeof(label.text), "%s %.0f%%", limits[i][1],
				 100 * share);
		}
	}
	return label;
}

static void add_network(struct grid *grid, const struct summary *summary)
{
	const row_list *flows = rows_of(summary->timeline, "network.flows");
	const row_list *protocols = rows_of(summary->timeline, "network.protocols");
	double seconds = (double)summary->duration_ns / NS_PER_S;

	*grid = (struct grid){ network_columns, ARRAY_SIZE(network_columns), 2,
			       .why_empty = flows ? "no connections" : "not recorded" };
	for (size_t i = 0; flows && i < flows->count; i++) {
		const struct row *flow = flows->items[i];
		bool is_udp = strcmp(row_text(flow, "protocol") ?: "", "udp") == 0;

		ADD_ROW(grid,
			{ NAN, xasprintf("%s%s", is_udp ? "UDP " : "",
					 row_text(flow, "peer") ?: "any") },
			TEXT(row_text(flow, "local") ?: UNKNOWN),
			{ row_number(flow, "sent_bytes") / seconds },
			{ row_number(flow, "received_bytes") / seconds },
			{ row_number(flow, "rtt_ns") }, { row_number(flow, "retransmits") },
			TEXT(limit_of(flow).text));
	}
	for (size_t i = 0; protocols && i < protocols->count; i++) {
		const struct row *all = protocols->items[i];
		double rest = row_number(all, "unlisted_flows");

		if (rest > 0)
			ADD_ROW(grid, { NAN, xasprintf("(%.0f more, %s)", rest, all->key) },
				TEXT(""), { row_number(all, "unlisted_sent_bytes") / seconds },
				{ row_number(all, "unlisted_received_bytes") / seconds }, { NAN },
				{ NAN }, TEXT(""));
	}
}

static void add_gpus(struct grid *grid, const struct summary *summary)
{
	const row_list *gpus = rows_of(summary->timeline, TABLE_GPUS);

	*grid = (struct grid){ gpu_columns, ARRAY_SIZE(gpu_columns), 0,
			       .why_empty = "none was seen" };
	for (size_t i = 0; gpus && i < gpus->count; i++) {
		const struct row *gpu = gpus->items[i];

		ADD_ROW(grid, { NAN, xasprintf("%s %s", gpu->key, row_text(gpu, "name") ?: "") },
			{ row_number(gpu, "utilization") }, { row_number(gpu, "busy_share") },
			{ row_number(gpu, "peak_memory_bytes") },
			{ row_number(gpu, "sm_clock_mhz") }, { row_number(gpu, "power_watts") },
			{ row_number(gpu, "peak_temperature_c") },
			{ row_number(gpu, "throttled_share") });
	}
}

static char *headline_of(const struct finding *finding)
{
	return xasprintf("%s: %s", verdict_kind_name(finding->kind), finding->headline ?: "");
}

static void add_finding(sentence_list *lines, const struct finding *finding)
{
	vec_push(lines, headline_of(finding));
	vec_for_each(sentence, &finding->evidence)
		vec_push(lines, xasprintf("- %s", *sentence));
	vec_for_each(sentence, &finding->recommendations)
		vec_push(lines, xasprintf("> %s", *sentence));
	vec_push(lines, xstrdup(""));
}

static void add_details(sentence_list *lines, const struct summary *summary)
{
	struct timeline *timeline = summary->timeline;

	add_finding(lines, &summary->verdict.primary);
	vec_for_each(finding, &summary->verdict.others)
		if (finding->share >= LEAST_SHARE)
			add_finding(lines, finding);
	vec_for_each(source, &summary->info->sources)
		if (source->status != SOURCE_OK)
			vec_push(lines, xasprintf("%s is %s: %s", name_of(summary, source->name),
						  source_status_name(source->status),
						  timeline_text(timeline, source->reason)));
	vec_for_each(warning, &summary->info->warnings)
		vec_push(lines, xasprintf("warning: %s", timeline_text(timeline, *warning)));
}

static char *describe_steps(struct op *steps)
{
	const struct distribution *finished = &steps->finished;
	uint64_t p50 = 0, p99 = 0;

	if (!distribution_percentile(&steps->finished, 50, &p50) ||
	    !distribution_percentile(&steps->finished, 99, &p99))
		return NULL;
	return xasprintf("%s, mean %s, p50 %s, p99 %s",
			 label_of_count((double)finished->count, "step").text,
			 format_duration(finished->sum / finished->count).text,
			 format_duration(p50).text, format_duration(p99).text);
}

static char *describe_target(const struct summary *summary)
{
	uint32_t count;
	const struct timeline_process *first = digest_target(summary->info, &count);
	char others[32] = "";

	if (!first)
		return xstrdup("no process");
	if (count > 1)
		snprintf(others, sizeof(others), " and %u more", count - 1);
	return xasprintf("pid %u%s: %s", first->pid, others,
			 name_of(summary, first->command_line ?: first->name));
}

struct view *view_new(struct summary *summary, struct rolling_extent extent)
{
	struct view *view = xcalloc(1, sizeof(*view));

	*view = (struct view){ extent,
			       summary->info->start_unix_ns + summary->duration_ns,
			       describe_target(summary),
			       headline_of(&summary->verdict.primary),
			       describe_steps(&summary->totals.steps),
			       summary->events,
			       summary->lost };
	vec_for_each(sentence, &summary->verdict.primary.recommendations)
		vec_push(&view->advice, xasprintf("> %s", *sentence));
	add_details(&view->details, summary);
	add_spans(&view->grids[GRID_SPANS], summary);
	add_threads(&view->grids[GRID_THREADS], summary);
	add_network(&view->grids[GRID_NETWORK], summary);
	add_gpus(&view->grids[GRID_GPUS], summary);
	return view;
}

static void free_sentences(sentence_list *sentences)
{
	vec_for_each(sentence, sentences)
		free(*sentence);
	vec_free(sentences);
}

void view_free(struct view *view)
{
	if (!view)
		return;
	for (struct grid *grid = view->grids; grid < view->grids + GRIDS; grid++) {
		vec_for_each(row, &grid->rows)
			for (size_t i = 0; i < grid->column_count; i++)
				free(row->cells[i].text);
		vec_free(&grid->rows);
	}
	free_sentences(&view->advice);
	free_sentences(&view->details);
	free(view->target);
	free(view->verdict);
	free(view->steps);
	free(view);
}

struct order {
	size_t column;
	int sign;
};

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct order *order = context;
	const struct cell *a = &((const struct grid_row *)left)->cells[order->column];
	const struct cell *b = &((const struct grid_row *)right)->cells[order->column];

	if (a->text)
		return COMPARE(!*a->text, !*b->text) ?: order->sign * strverscmp(a->text, b->text);
	return COMPARE(!!isnan(a->number), !!isnan(b->number))
		       ?: order->sign * COMPARE(b->number, a->number);
}

void grid_sort(struct grid *grid, size_t column, bool reversed)
{
	if (grid->rows.count > 1)
		qsort_r(grid->rows.items, grid->rows.count, sizeof(*grid->rows.items), compare_rows,
			&(struct order){ column, reversed ? -1 : 1 });
}

char *grid_text(const struct grid *grid, size_t row, size_t column)
{
	const struct cell *cell = &grid->rows.items[row].cells[column];

	if (cell->text || !(cell->number >= 0 && cell->number < (double)INT64_MAX))
		return xstrdup(cell->text ?: UNKNOWN);

	uint64_t whole = (uint64_t)round(cell->number);

	switch (grid->columns[column].form) {
	case CELL_COUNT:
		return xstrdup(format_count(whole).text);
	case CELL_TIME:
		return xstrdup(format_duration(whole).text);
	case CELL_SHARE:
		return xasprintf("%.1f%%", 100 * cell->number);
	case CELL_SIZE:
		return xstrdup(format_size(whole).text);
	case CELL_RATE:
		return xasprintf("%s/s", format_size(whole).text);
	default:
		return xasprintf("%.0f", cell->number);
	}
}
