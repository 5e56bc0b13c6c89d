/* The report for people: first the verdict and what to trust, then where the time went. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "analysis/display_name.h"
#include "analysis/report_styles.h"
#include "analysis/sections.h"
#include "analysis/verdict/text.h"
#include "base/strings.h"
#include "sources/plugins/records.h"
#include "timeline/vocabulary.h"

#define CATEGORY_WIDTH 16
#define COMMAND_WIDTH 100
#define MESSAGE_WIDTH 1024
#define SELF_ROWS 10

static const struct limits short_limits = { 40, 8, 4, 3, "ebprof report" };
static const struct limits full_limits = { 72, 50, 30, 20, "ebprof report --json" };

static void put_name(const struct page *page, const char *before, name_id name, size_t width)
{
	char *safe = display_name(page_text(page, name), width);

	fprintf(page->out, "%s%s", before, safe);
	free(safe);
}

static void put_count(const struct page *page, const char *before, uint64_t count, const char *noun)
{
	fprintf(page->out, "%s%s %s%s", before, format_count(count).text, noun,
		count == 1 ? "" : "s");
}

/* Returns how many processes were traced, and the first of them. */
static size_t find_target(const struct page *page, const struct timeline_process **first)
{
	size_t count = 0;

	vec_for_each(process, &page->summary->info->processes)
		if (process->traced && !count++)
			*first = process;
	return count;
}

static void print_title(const struct page *page)
{
	const struct summary *summary = page->summary;
	const struct timeline_process *first = NULL;
	size_t processes = find_target(page, &first);
	bool is_trace = summary->info->format;

	fprintf(page->out, "%s %s", is_trace ? "Imported" : "Recorded",
		format_duration(summary->duration_ns).text);
	/* A trace's pids may be made up, and it does not say what its writer lost. */
	if (summary->info->producer) {
		put_name(page, " from ", summary->info->producer, page->limits->name_width);
	} else if (processes > 1) {
		fprintf(page->out, " of %s processes", format_count(processes).text);
	} else if (first && first->name) {
		put_name(page, " of ", first->name, page->limits->name_width);
		if (!is_trace)
			fprintf(page->out, " (pid %" PRIu32 ")", first->pid);
	} else if (first && !is_trace) {
		fprintf(page->out, " of pid %" PRIu32, first->pid);
	}
	put_count(page, ": ", summary->events, "event");
	if (summary->threads.count)
		put_count(page, " on ", summary->threads.count, "thread");
	if (!summary->lost && !summary->lost_unknown && !is_trace)
		fputs(", none lost", page->out);
	fputc('\n', page->out);
}

static void print_origin(const struct page *page)
{
	const struct timeline_info *info = page->summary->info;
	time_t seconds = (time_t)(info->start_unix_ns / NS_PER_S);
	struct tm fields;
	char date[64];

	if (!seconds || !localtime_r(&seconds, &fields) ||
	    !strftime(date, sizeof(date), "%F %T %Z", &fields))
		return;
	fprintf(page->out, "Started %s", date);
	if (info->anchor) {
		put_name(page, " (by ", info->anchor, MESSAGE_WIDTH);
		fputc(')', page->out);
	}
	if (info->host)
		put_name(page, " on ", info->host, page->limits->name_width);
	if (info->kernel_release)
		put_name(page, ", Linux ", info->kernel_release, page->limits->name_width);
	fputc('\n', page->out);
}

/* What the agent records does not pass through the ring buffers. */
static const char *remedy_for_losses(const struct summary *summary)
{
	uint64_t in_agent = 0, in_plugins = 0;

	if (summary->info->format && summary->info->warnings.count)
		return "see the warnings";
	vec_for_each(source, &summary->info->sources) {
		const char *name = timeline_text(summary->timeline, source->name);

		if (strcmp(name, ACTIVITY_SOURCE) == 0)
			in_agent = source->lost;
		else if (starts_with(name, PLUGIN_PREFIX))
			in_plugins += source->lost;
	}
	if (in_plugins == summary->lost)
		return "only plugins lost them, and their rows say why";
	if (!in_agent)
		return "record less, or raise --buffer-size";
	if (in_agent == summary->lost)
		return "see the warnings";
	return "see the warnings for " ACTIVITY_SOURCE ", and raise --buffer-size for the rest";
}

static void print_losses(const struct page *page)
{
	const struct summary *summary = page->summary;

	if (summary->lost) {
		double percent = 100 * (double)summary->lost /
				 ((double)summary->lost + (double)summary->events);

		put_count(page, summary->lost_unknown ? "LOST at least " : "LOST ", summary->lost,
			  "event");
		fprintf(page->out, " (%s%.1f%%), so counts and totals are too low; %s\n",
			percent < 0.1 ? "under " : "", MAX(percent, 0.1),
			remedy_for_losses(summary));
	} else if (summary->lost_unknown && !summary->info->truncated) {
		fputs("EVENTS MAY BE LOST without a count, so counts and totals may be too low\n",
		      page->out);
	}
	if (summary->info->truncated)
		fprintf(page->out,
			"TRUNCATED: the %s was cut off or damaged; this is the part that could be "
			"read\n",
			summary->info->format ? "trace" : "capture");
}

static void print_warnings(const struct page *page)
{
	const struct timeline_info *info = page->summary->info;
	size_t shown = MIN(info->warnings.count, page->limits->others);

	for (size_t i = 0; i < shown; i++) {
		put_name(page, "Warning: ", info->warnings.items[i], MESSAGE_WIDTH);
		fputc('\n', page->out);
	}
	page_print_rest(page, info->warnings.count, shown);
}

/* The name, category and count. */
static void add_op(const struct page *page, struct columns *table, const struct op *op)
{
	page_add_name(page, table, op->name);
	columns_add_name(table, page_text(page, op->category), CATEGORY_WIDTH);
	columns_add(table, format_count(op->count).text);
}

/* Among many spans, the outer ones fill the table by Total and hide those that do the work. */
static void print_self_times(const struct page *page, size_t limit)
{
	const struct op *top[SELF_ROWS + 1];
	struct columns table = { 0 };
	size_t count = 0;
	double sum = 0;

	vec_for_each(op, &page->summary->totals.spans.ops) {
		size_t place = count;

		if (op->is_wait || op->on_gpu)
			continue;
		sum += (double)op->self_ns;
		for (; place && top[place - 1]->self_ns < op->self_ns; place--)
			top[place] = top[place - 1];
		top[place] = op;
		count = MIN(count + 1, limit);
	}
	columns_define(&table, "<Most self time|<Category|Count|Self|Share");
	for (size_t i = 0; i < count; i++) {
		add_op(page, &table, top[i]);
		columns_add_duration(&table, true, top[i]->self_ns);
		columns_add_percent(&table, (double)top[i]->self_ns / sum);
	}
	columns_finish(&table, page->out);
}

static void print_spans(const struct page *page)
{
	struct op_list *spans = &page->summary->totals.spans;
	struct columns table = { 0 };
	size_t count = 0, limit = page->summary->totals.view.top ?: page->limits->spans;

	columns_define(&table, "<Span|<Category|Count|Total|Self");
	columns_define(&table, page->full ? "Mean|p50|p99|Max|<" : "Mean|p99|<");
	vec_for_each(op, &spans->ops) {
		if (op->is_wait || op->on_gpu || count++ >= limit)
			continue;
		add_op(page, &table, op);
		columns_add_duration(&table, true, op->wall_ns);
		columns_add_duration(&table, true, op->self_ns);
		columns_add_durations(&table, op, page->full);
	}
	page_finish_table(page, &table, count, limit);
	if (page->full && count > SELF_ROWS && page->summary->totals.view.order == ORDER_TOTAL)
		print_self_times(page, MIN(limit, SELF_ROWS));
}

static void print_categories(const struct page *page)
{
	const struct op_list *categories = &page->summary->totals.categories;
	struct columns table = { 0 };

	columns_define(&table, "<Category|Total");
	for (size_t i = 0; i < MIN(categories->ops.count, page->limits->others); i++) {
		char *name = op_category_name(&page->summary->totals, page->summary->timeline,
					      &categories->ops.items[i]);

		columns_add_name(&table, *name ? name : "(no name)", page->limits->name_width);
		free(name);
		columns_add_duration(&table, true, categories->ops.items[i].wall_ns);
	}
	page_finish_table(page, &table, categories->ops.count, page->limits->others);
}

static void print_instants(const struct page *page)
{
	const struct op_list *instants = &page->summary->totals.instants;
	struct columns table = { 0 };

	columns_define(&table, "<Instant|<Category|Count");
	for (size_t i = 0; i < MIN(instants->ops.count, page->limits->others); i++)
		add_op(page, &table, &instants->ops.items[i]);
	page_finish_table(page, &table, instants->ops.count, page->limits->others);
}

static void print_counters(const struct page *page)
{
	const struct summary *summary = page->summary;
	struct columns table = { 0 };
	size_t count = 0;

	columns_define(&table, "<Counter|PID|Samples|Min|Mean|Max|Last");
	vec_for_each(counter, &summary->counters) {
		bool known = counter->finite != 0;

		if (counter->series || count++ >= page->limits->others)
			continue;
		page_add_name(page, &table, counter->name);
		columns_add_format(&table, "%" PRIu32, counter->pid);
		columns_add(&table, format_count(counter->samples).text);
		columns_add_number(&table, known, counter->min);
		columns_add_number(&table, known, counter->mean);
		columns_add_number(&table, known, counter->max);
		columns_add_number(&table, known, counter->last);
	}
	page_finish_table(page, &table, count, page->limits->others);
}

static void add_states(struct columns *table, const struct thread_times *thread)
{
	columns_add_duration(table, true, thread->running_ns);
	columns_add_duration(table, true, thread->runnable_ns);
	columns_add_duration(table, true, thread->blocked_ns);
	columns_add(table, format_count(thread->preemptions).text);
}

static void print_threads(const struct page *page)
{
	struct columns table = { 0 };
	struct thread_times rest = { 0 };
	size_t count = 0, limit = page->limits->threads;

	columns_define(&table, "<Thread|TID|Running|Runnable|Blocked|Preemptions");
	vec_for_each(thread, &page->summary->threads) {
		if (!thread->measured)
			continue;
		if (count++ < limit) {
			page_add_name(page, &table, thread->name);
			columns_add_format(&table, "%" PRIu32, thread->tid);
			add_states(&table, thread);
			continue;
		}
		add_saturating(&rest.running_ns, thread->running_ns);
		add_saturating(&rest.runnable_ns, thread->runnable_ns);
		add_saturating(&rest.blocked_ns, thread->blocked_ns);
		rest.preemptions += thread->preemptions;
	}
	if (count > limit) {
		columns_add_format(&table, "(%s more)", format_count(count - limit).text);
		columns_add(&table, "");
		add_states(&table, &rest);
	}
	columns_finish(&table, page->out);
}

static void print_processes(const struct page *page)
{
	struct columns table = { 0 };
	size_t count = 0;

	columns_define(&table, "<Process|PID|<Command");
	vec_for_each(process, &page->summary->info->processes) {
		if (!process->traced || count++ >= page->limits->others)
			continue;
		page_add_name(page, &table, process->name);
		columns_add_format(&table, "%" PRIu32, process->pid);
		columns_add_name(&table, page_text(page, process->command_line), COMMAND_WIDTH);
	}
	page_finish_table(page, &table, count, page->limits->others);
}

static void print_labels(const struct page *page)
{
	const struct timeline_info *info = page->summary->info;
	struct columns table = { 0 };

	columns_define(&table, "<Label|<From|<Value");
	for (size_t i = 0; i < MIN(info->labels.count, page->limits->others); i++) {
		const struct timeline_label *label = &info->labels.items[i];

		page_add_name(page, &table, label->key);
		if (label->pid)
			columns_add_format(&table, "pid %" PRIu32, label->pid);
		else
			columns_add(&table, "--label");
		columns_add_name(&table, page_text(page, label->value), COMMAND_WIDTH);
	}
	page_finish_table(page, &table, info->labels.count, page->limits->others);
}

static void print_sources(const struct page *page)
{
	struct columns table = { 0 };

	columns_define(&table, "<Source|<Status|Events|Lost|<");
	vec_for_each(source, &page->summary->info->sources) {
		bool measured = source_was_measured(source);

		page_add_name(page, &table, source->name);
		columns_add(&table, source_status_name(source->status));
		columns_add(&table, measured ? format_count(source->events).text : UNKNOWN);
		if (!measured || (source->lost_unknown && !source->lost))
			columns_add(&table, measured ? "unknown" : UNKNOWN);
		else
			columns_add_format(&table, "%s%s", format_count(source->lost).text,
					   source->lost_unknown ? "+" : "");
		columns_add_name(&table, page_text(page, source->reason), MESSAGE_WIDTH);
	}
	columns_finish(&table, page->out);
}

/* Whether --func, --usdt or --scope had probes in place. */
static bool has_probes(const struct page *page)
{
	vec_for_each(source, &page->summary->info->sources)
		if (strcmp(page_text(page, source->name), "funcs") == 0 &&
		    source_was_measured(source))
			return true;
	return false;
}

/* Then --func would not work either. */
static bool bpf_was_refused(const struct page *page)
{
	vec_for_each(warning, &page->summary->info->warnings)
		if (strncmp(page_text(page, *warning), WARNING_NO_BPF, strlen(WARNING_NO_BPF)) == 0)
			return true;
	return false;
}

/* As opposed to what ebprof records of any program. */
static bool has_own_events(const struct page *page)
{
	static const char *const unasked[] = { CAT_NET, CAT_PCIE, CAT_NVML };
	const struct summary *summary = page->summary;
	bool found = false;

	vec_for_each(op, &summary->totals.spans.ops)
		found |= !op->is_wait;
	vec_for_each(op, &summary->totals.instants.ops) {
		bool own = true;

		for (size_t i = 0; i < ARRAY_SIZE(unasked); i++)
			own &= strcmp(page_text(page, op->category), unasked[i]) != 0;
		found |= own;
	}
	vec_for_each(counter, &summary->counters)
		found |= !counter->series;
	return found;
}

static void print_hint(const struct page *page)
{
	const struct summary *summary = page->summary;
	const struct timeline_process *first = NULL;

	if (strcmp(page_text(page, summary->info->producer), "ebprof") == 0)
		fputs("\nAn export lacks the stacks, connections and devices of its capture; for "
		      "those, give the capture.\n",
		      page->out);
	if (summary->info->format || has_own_events(page))
		return;
	if (has_probes(page)) {
		if (summary->lost || summary->lost_unknown)
			fputs("\nNo spans were recorded.\n", page->out);
		else
			fputs("\nNo spans were recorded: the probes were never hit. Calls that "
			      "were inlined, or began before the recording, are not seen.\n",
			      page->out);
		return;
	}
	if (bpf_was_refused(page))
		return;
	fputs("\nNo scopes were recorded. --func GLOB times any function; 'ebprof list --pid ",
	      page->out);
	if (find_target(page, &first) == 1 && !page->full)
		fprintf(page->out, "%" PRIu32, first->pid);
	else
		fputs("PID", page->out);
	fputs("' names them.\n", page->out);
}

void report_write_text(struct summary *summary, bool full, FILE *out)
{
	struct page page = { summary, full, full ? &full_limits : &short_limits, out };

	flight_print_cause(&page);
	verdict_print_opening(&page);
	fputc('\n', out);
	print_title(&page);
	if (full)
		print_origin(&page);
	print_losses(&page);
	print_warnings(&page);
	if (full)
		verdict_print_details(&page);
	page_print_steps(&page, &summary->totals, "<Step");
	page_explain_steps(&page);
	print_spans(&page);
	if (full)
		print_categories(&page);
	print_instants(&page);
	print_counters(&page);
	print_threads(&page);
	sections_print_text(&page);
	if (full) {
		print_processes(&page);
		print_labels(&page);
	}
	print_sources(&page);
	print_hint(&page);
}
