/* `ebprof diff` for people: the answer, the steps, then what moved. */
#include <math.h>

#include "analysis/compare/diff.h"
#include "analysis/page.h"

#define NAME_WIDTH 44
#define CATEGORY_WIDTH 16

static void print_line(FILE *out, char *owned)
{
	page_print_wrapped(&(struct page){ .out = out }, owned);
	free(owned);
}

static struct formatted format_growth(double growth)
{
	struct formatted out = { UNKNOWN };

	if (isfinite(growth) && growth >= 9)
		snprintf(out.text, sizeof(out.text), "x%.3g", 1 + growth);
	else if (isfinite(growth))
		snprintf(out.text, sizeof(out.text), "%+.1f%%", 100 * growth);
	return out;
}

static struct formatted format_ns(double ns)
{
	return format_duration((uint64_t)fmin(ns, 0x1p63));
}

static const char *name_of(const struct diff *diff, const struct change *change)
{
	return change->key.name ? diff_text(diff, change->key.name) : "(no name)";
}

static char *describe_regression(const struct diff *diff, const struct change *change)
{
	const char *name = name_of(diff, change);

	if (change->remark == REMARK_STALLED)
		return xasprintf("step '%s' stalled", name);
	return xasprintf("%s'%.200s' takes %s%s against %s%s (%s)", change->is_step ? "step " : "",
			 name, format_ns(change->new.ns).text,
			 change->is_step    ? ""
			 : change->per_step ? " a step"
					    : " a call",
			 change->has_baseline ? "a baseline of " : "",
			 format_ns(change->base.ns).text,
			 format_growth(change_growth(change)).text);
}

static void print_answer(const struct diff *diff, FILE *out)
{
	if (diff->result == DIFF_PASS)
		print_line(out, xasprintf("No regression past %g%%.", diff->threshold_pct));
	else if (diff->result == DIFF_INCONCLUSIVE)
		print_line(out, xasprintf("Inconclusive: no regression is shown, but one past %g%% "
					  "could be hidden. Record more steps, on a quiet machine.",
					  diff->threshold_pct));
	vec_for_each(change, &diff->changes) {
		if (!change->is_regression)
			continue;

		char *first = describe_regression(diff, change);

		print_line(out, diff->regressions == 1
					? xasprintf("REGRESSION: %s", first)
					: xasprintf("REGRESSION: %s, and %zu more past %g%%", first,
						    diff->regressions - 1, diff->threshold_pct));
		free(first);
		return;
	}
}

static void add_input(struct columns *table, const char *side, const struct measured_run *run)
{
	columns_add(table, side);
	columns_add_name(table, run->input.path, INPUT_NAME_WIDTH);
	columns_add_duration(table, true, run->input.duration_ns);
	columns_add(table, run->main_step ? format_count(run->main_step->finished).text : UNKNOWN);
	columns_add(table, verdict_kind_name(run->input.verdict));
	columns_add_percent(table, run->input.verdict_share);
}

static void print_inputs(const struct diff *diff, FILE *out)
{
	const struct input *base = &diff->base.input, *new = &diff->new.input;
	struct columns table = { 0 };

	columns_define(&table, "<|<Input|Length|Steps|<Verdict|Share");
	if (diff_has_base(diff))
		add_input(&table, "BASE", &diff->base);
	add_input(&table, "NEW", &diff->new);
	columns_finish(&table, out);
	if (diff_verdict_changed(diff))
		print_line(out, xasprintf("The verdict changed from %s to %s: %s",
					  verdict_kind_name(base->verdict),
					  verdict_kind_name(new->verdict), new->headline));
}

static bool calls_differ(const struct change *change)
{
	return fabs(change->new.calls_per_step / change->base.calls_per_step - 1) > 0.05;
}

static void add_remarks(struct columns *table, const struct change *change)
{
	static const char *const remarks[] = {
		[REMARK_NONE] = "",
		[REMARK_SMALL] = ", too small to fail",
		[REMARK_WAITING] = ", only waiting",
		[REMARK_STALLED] = ", stalled",
		[REMARK_HOLDS_STEPS] = ", holds steps",
		[REMARK_UNFINISHED] = ", unfinished",
	};
	char calls[48] = "", mean[64] = "", text[192];
	const char *status = change->is_regression ? "REGRESSION"
			     : change->is_step     ? change_status_name(change->status)
						   : "";

	if (calls_differ(change))
		snprintf(calls, sizeof(calls), ", %.4g -> %.4g calls", change->base.calls_per_step,
			 change->new.calls_per_step);
	if (change->method != METHOD_MEAN)
		snprintf(mean, sizeof(mean), ", %s (mean %s)", change_method_name(change->method),
			 format_growth(change->mean_growth).text);
	snprintf(text, sizeof(text), "%s%s%s%s%s", status,
		 change->has_baseline ? ", against the baseline" : "", remarks[change->remark],
		 calls, mean);
	columns_add(table, text + strspn(text, ", "));
}

static void add_figures(struct columns *table, const struct change *change)
{
	double noise = change_noise(change);

	columns_add_ns(table, change->base.ns);
	columns_add_ns(table, change->new.ns);
	columns_add(table, format_growth(change_growth(change)).text);
	if (isfinite(noise))
		columns_add_format(table, "%s%.*f%%", change->noise_assumed ? "~" : "", noise < 0.1,
				   100 * noise);
	else
		columns_add(table, UNKNOWN);
	add_remarks(table, change);
}

static void add_name(const struct diff *diff, struct columns *table, const struct change *change)
{
	columns_add_name(table, name_of(diff, change), NAME_WIDTH);
}

static void finish_table(struct columns *table, size_t count, size_t rows, FILE *out)
{
	struct page page = { .limits = &(struct limits){ .rest = "ebprof diff --json" },
			     .out = out };

	page_finish_table(&page, table, count, rows);
}

static void print_steps(const struct diff *diff, size_t rows, FILE *out)
{
	struct columns table = { 0 };
	size_t count = 0;

	columns_define(&table, "<Step|Base|New|Change|Noise|<");
	vec_for_each(change, &diff->changes) {
		if (!change->is_step || count++ >= rows)
			continue;
		add_name(diff, &table, change);
		add_figures(&table, change);
	}
	finish_table(&table, count, rows, out);
}

/* Small ops wander past any threshold, and short waits come and go. */
static bool is_listed(const struct diff *diff, const struct change *change)
{
	bool is_wait = (change->new.op ?: change->base.op)->is_wait;

	if (change->status == CHANGE_SAME)
		return !diff_shares_steps(diff) && !is_wait &&
		       change->new.ns * change->weight > 0.1;
	return diff_is_material(diff, change) || (!is_wait && change->status != CHANGE_UNCLEAR);
}

static void print_ops(const struct diff *diff, enum change_status status, const char *heading,
		      size_t rows, FILE *out)
{
	struct columns table = { 0 };
	size_t count = 0;

	columns_define(&table, heading);
	columns_define(&table, "<Category|<Per|Base|New|Change|Noise|<");
	vec_for_each(change, &diff->changes) {
		if (change->is_step || change->status != status || !is_listed(diff, change) ||
		    count++ >= rows)
			continue;
		add_name(diff, &table, change);
		columns_add_name(&table, diff_text(diff, change->key.category), CATEGORY_WIDTH);
		columns_add(&table, change->per_step ? "step" : "call");
		add_figures(&table, change);
	}
	finish_table(&table, count, rows, out);
}

static void print_tally(const struct diff *diff, FILE *out)
{
	size_t counts[CHANGE_NOT_COMPARED + 1] = { 0 }, all = 0;
	const char *before = "\nOperations: ";

	vec_for_each(change, &diff->changes) {
		counts[change->status] += !change->is_step;
		all += !change->is_step;
	}
	for (enum change_status status = 0; status < ARRAY_SIZE(counts); status++) {
		if (!counts[status])
			continue;
		fprintf(out, "%s%s %s", before, format_count(counts[status]).text,
			status == CHANGE_UNCLEAR        ? "moved within the noise"
			: status == CHANGE_NOT_COMPARED ? "not compared"
							: change_status_name(status));
		before = ", ";
	}
	if (all)
		fputc('\n', out);
}

void diff_write_text(const struct diff *diff, size_t rows, FILE *out)
{
	static const char *const headings[] = {
		[CHANGE_GREW] = "<Grew", [CHANGE_UNCLEAR] = "<Within the noise",
		[CHANGE_CAME] = "<Came", [CHANGE_SHRANK] = "<Shrank",
		[CHANGE_WENT] = "<Went", [CHANGE_SAME] = "<Same",
	};

	print_answer(diff, out);
	print_inputs(diff, out);
	print_steps(diff, rows, out);
	for (enum change_status status = 0; status < ARRAY_SIZE(headings); status++)
		print_ops(diff, status, headings[status], rows, out);
	print_tally(diff, out);
	sentences_print_text(&diff->notes, out);
}
