/* `ebprof report`: summarizes a capture, or sets several side by side. */
#include "analysis/report.h"

#include <strings.h>

#include "analysis/compare/sweep.h"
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

static int print_sweep(const string_list *inputs, const struct report_options *options,
		       struct error *error)
{
	struct sweep sweep;
	int failure = arguments_check_stdin(inputs, error);

	sweep_init(&sweep, options->group_by);
	for (size_t i = 0; !failure && i < inputs->count; i++) {
		struct timeline *timeline;

		failure = import_path(inputs->items[i], &options->import, &timeline, error);
		if (failure)
			break;
		failure = sweep_add(&sweep, inputs->items[i], timeline, error);
		timeline_free(timeline);
	}
	failure = failure ?: sweep_finish(&sweep, options->view, error);
	if (!failure)
		(options->json ? sweep_write_json : sweep_write_text)(&sweep, stdout);
	sweep_free(&sweep);
	return failure;
}

static int write_html(const string_list *inputs, const struct report_options *options,
		      struct error *error)
{
	if (inputs->count > 1)
		return error_usage(error, "--html shows one input; run it for each, or join them "
					  "with 'ebprof merge'");
	if (options->group_by)
		return error_usage(error, "--html shows no groups; leave out it or --group-by");
	if (options->view.order || options->view.top)
		return error_usage(error, "the page of --html sorts and filters its own tables; "
					  "leave out --sort and --top");
	return report_html(inputs->items[0], &options->import, options->html, options->json, error);
}

static int print_report(const string_list *inputs, const struct report_options *options,
			struct error *error)
{
	struct timeline *timeline;

	if (!inputs->count)
		return error_usage(error, "report needs an input; give the output folder of a "
					  "recording, or its " CAPTURE_FILE_NAME);
	if (options->html)
		return write_html(inputs, options, error);
	if (inputs->count > 1 || options->group_by)
		return print_sweep(inputs, options, error);

	int failure = import_path(inputs->items[0], &options->import, &timeline, error);

	if (failure)
		return failure;
	failure = report_print_view(timeline, options->json ? REPORT_JSON : REPORT_FULL,
				    options->view, stdout, error);
	timeline_free(timeline);
	return failure;
}

int command_report(char **argv, struct error *error)
{
	struct report_options options = { 0 };
	struct arguments rest;
	int failure = arguments_parse(&syntax, argv, &options, &rest, error);

	arguments_take_rest(&rest);
	if (!failure)
		failure = print_report(&rest.operands, &options, error);
	vec_free(&rest.operands);
	return failure;
}
