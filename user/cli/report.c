/* `ebprof report`: summarizes a capture, or sets several side by side. */
#include "analysis/report.h"

#include <strings.h>

#include "analysis/compare/sweep.h"
#include "analysis/report_styles.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/report_html.h"
#include "importers/import.h"

struct report_options {
	bool json;
	const char *group_by, *html;
	struct op_view view;
	struct import_options import;
};

static int option_order(void *field, const char *option, const char *value, struct error *error)
{
	static const char *const names[] = {
		[ORDER_TOTAL] = "total", [ORDER_SELF] = "self", [ORDER_COUNT] = "count",
		[ORDER_MEAN] = "mean",   [ORDER_P50] = "p50",   [ORDER_P99] = "p99",
		[ORDER_MAX] = "max",
	};

	for (enum op_order order = 0; order < ARRAY_SIZE(names); order++) {
		if (strcasecmp(value, names[order]) == 0) {
			*(enum op_order *)field = order;
			return 0;
		}
	}
	return error_usage(
		error, "--%s '%s' is not a column; give total, self, count, mean, p50, p99 or max",
		option, value);
}

static const struct option_spec option_specs[] = {
	{ "json", 0, NULL, option_flag, offsetof(struct report_options, json),
	  "Print every figure as JSON, with whole names" },
	{ "html", 0, "FILE", option_text, offsetof(struct report_options, html),
	  "Write one page that works offline, with a timeline\nand flame graphs" },
	{ "step", 0, "NAME", option_text, offsetof(struct report_options, import.step),
	  "Treat this scope or function as the step" },
	{ "group-by", 0, "KEY", option_text, offsetof(struct report_options, group_by),
	  "Aggregate by an argument, a --label or metadata" },
	{ "sort", 0, "COLUMN", option_order, offsetof(struct report_options, view.order),
	  "Order operations by total (the default), self, count,\nmean, p50, p99 or max" },
	{ "top", 0, "N", option_count, offsetof(struct report_options, view.top),
	  "List this many operations" },
	{ 0 },
};

static const struct command_syntax syntax = {
	.name = "report",
	.usage = "Usage: ebprof report INPUT... [--json] [--html FILE] [--group-by KEY] [OPTIONS]\n"
		 "\n"
		 "Summarizes a recording: steps, spans, counters, thread states and losses.\n"
		 "Several inputs, or the groups of --group-by, stand side by side.\n"
		 "INPUT is an output folder, a capture file, another tool's trace, or - for\n"
		 "standard input.\n",
	.options = option_specs,
};

static bool is_sweep(const string_list *inputs, const struct report_options *options)
{
	return inputs->count > 1 || options->group_by;
}

/* Leaves the last input in `timeline`, even if it fails. `sweep` may be NULL. */
static int read_inputs(const string_list *inputs, const struct report_options *options,
		       struct sweep *sweep, struct timeline **timeline, struct error *error)
{
	vec_for_each(path, inputs) {
		timeline_free(*timeline);
		*timeline = NULL;

		int failure = import_path(*path, &options->import, timeline, error);

		if (failure)
			*timeline = NULL;
		else if (sweep)
			failure = sweep_add(sweep, *path, *timeline, error);
		if (failure)
			return failure;
	}
	return sweep ? sweep_finish(sweep, options->view, error) : 0;
}

static int write_html(struct html_file *file, struct timeline *timeline, struct sweep *sweep,
		      bool json, struct error *error)
{
	struct summary summary;
	int failure = summary_compute(&summary, timeline, error)
			      ?: html_file_write(file, &summary, sweep, error);

	if (!failure && json && sweep)
		sweep_write_json(sweep, stdout);
	else if (!failure && json)
		report_write_json(&summary, stdout);
	summary_free(&summary);
	return failure;
}

/* `file` may be NULL. */
static int report(const string_list *inputs, const struct report_options *options,
		  struct html_file *file, struct error *error)
{
	struct timeline *timeline = NULL;
	struct sweep groups, *sweep = is_sweep(inputs, options) ? &groups : NULL;

	sweep_init(&groups, options->group_by);

	int failure = read_inputs(inputs, options, sweep, &timeline, error);

	if (!failure && file)
		failure = write_html(file, timeline, sweep, options->json, error);
	else if (!failure && sweep)
		(options->json ? sweep_write_json : sweep_write_text)(sweep, stdout);
	else if (!failure)
		failure = report_print(timeline, options->json ? REPORT_JSON : REPORT_FULL,
				       options->view, stdout, error);
	timeline_free(timeline);
	sweep_free(&groups);
	return failure;
}

/* A place that cannot be written is found before the slow import. */
static int report_to_page(const string_list *inputs, const struct report_options *options,
			  struct error *error)
{
	struct html_file file;
	int failure = html_file_open(&file, options->html, inputs, options->json, error)
			      ?: report(inputs, options, &file, error);

	html_file_close(&file, failure);
	return failure;
}

static int check_usage(const string_list *inputs, const struct report_options *options,
		       struct error *error)
{
	if (!inputs->count)
		return error_usage(error, "report needs an input; give the output folder of a "
					  "recording, or its " CAPTURE_FILE_NAME);
	if (options->html && (options->view.order || options->view.top))
		return error_usage(error, "the page of --html sorts and filters its own tables; "
					  "leave out --sort and --top");
	return arguments_check_stdin(inputs, error);
}

int command_report(char **argv, struct error *error)
{
	struct report_options options = { 0 };
	struct arguments rest;
	int failure = arguments_parse(&syntax, argv, &options, &rest, error);

	arguments_take_rest(&rest);
	failure = failure ?: check_usage(&rest.operands, &options, error);
	if (!failure && options.html)
		failure = report_to_page(&rest.operands, &options, error);
	else if (!failure)
		failure = report(&rest.operands, &options, NULL, error);
	vec_free(&rest.operands);
	return failure;
}
