/* `ebprof diff`: checks a recording for a regression. */
#include "analysis/compare/diff.h"

#include <errno.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "importers/import.h"

#define DEFAULT_THRESHOLD 10
#define DEFAULT_ROWS 15
#define DIGITS "0123456789."

struct diff_options {
	double threshold;
	uint64_t baseline_ns;
	uint32_t rows;
	bool json;
	struct import_options import;
};

static int option_percent(void *field, const char *option, const char *value, struct error *error)
{
	const char *number = value + strspn(value, " +");
	char *end;
	double percent = strtod(number, &end);
	bool is_plain = end > number && end == number + strspn(number, DIGITS) && percent < 1e9;

	end += strspn(end, " ");
	end += *end == '%';
	if (!is_plain || end[strspn(end, " \r\n")])
		return error_usage(error,
				   "--%s '%s' is not a percentage; write it like 10, 7.5 or 10%%",
				   option, value);
	*(double *)field = percent;
	return 0;
}

/* Taken as seconds, a bare 12 that meant milliseconds would pass every check. */
static int option_latency(void *field, const char *option, const char *value, struct error *error)
{
	if (!value[strspn(value, DIGITS " \t\r\n")])
		return error_usage(error, "--%s '%s' has no unit; write it like 12ms or 0.5s",
				   option, value);
	return option_duration(field, option, value, error);
}

static const struct option_spec option_specs[] = {
	{ "threshold", 0, "PERCENT", option_percent, offsetof(struct diff_options, threshold),
	  "Fail on growth past this (default 10)" },
	{ "baseline", 0, "TIME", option_latency, offsetof(struct diff_options, baseline_ns),
	  "Hold the mean step against this time, such as 12ms" },
	{ "step", 0, "NAME", option_text, offsetof(struct diff_options, import.step),
	  "Treat this scope or function as the step" },
	{ "top", 0, "N", option_count, offsetof(struct diff_options, rows),
	  "Rows in each table (default 15)" },
	{ "json", 0, NULL, option_flag, offsetof(struct diff_options, json),
	  "Print every comparison as JSON" },
	{ 0 },
};

static const struct command_syntax syntax = {
	.name = "diff",
	.usage = "Usage: ebprof diff BASE NEW [--threshold 10] [--json]\n"
		 "       ebprof diff [BASE] NEW --baseline 12ms [--threshold 10] [--json]\n"
		 "\n"
		 "Compares step time and each operation, per step or per call.\n"
		 "An input is an output folder, a capture file, or another tool's trace.\n",
	.options = option_specs,
	.footer = "Exit status: 3 if something grew past the threshold and beyond the noise,\n"
		  "1 if nothing could be compared, 2 for bad usage, and otherwise 0.\n",
};

static int check_inputs(const string_list *inputs, const struct diff_options *options,
			struct error *error)
{
	if (inputs->count != 2 && !(inputs->count == 1 && options->baseline_ns))
		return error_usage(error,
				   "diff needs two inputs, as in 'ebprof diff BASE NEW', or one "
				   "and --baseline 12ms; 'ebprof report' takes any number");
	return arguments_check_stdin(inputs, error);
}

static int read_input(struct diff *diff, const char *path, bool is_base,
		      const struct import_options *options, struct error *error)
{
	struct timeline *timeline;
	int failure = import_path(path, options, &timeline, error);

	if (failure)
		return failure;
	if (options->step && timeline_info(timeline)->step_origin != STEPS_FROM_OPTION)
		failure =
			error_set(error, ENOENT,
				  "--step '%s' matches no span in '%s'; 'ebprof report' lists them",
				  options->step, path);
	else
		failure = (is_base ? diff_read_base : diff_read_new)(diff, path, timeline, error);
	timeline_free(timeline);
	return failure;
}

static int run_diff(const string_list *inputs, const struct diff_options *options,
		    struct error *error)
{
	struct diff diff;
	int outcome = 0;

	diff_init(&diff, options->threshold, options->baseline_ns);
	for (size_t i = 0; !outcome && i < inputs->count; i++)
		outcome = read_input(&diff, inputs->items[i], i + 1 < inputs->count,
				     &options->import, error);
	outcome = outcome ?: diff_judge(&diff, error);
	if (!outcome && options->json)
		diff_write_json(&diff, stdout);
	else if (!outcome)
		diff_write_text(&diff, options->rows, stdout);
	if (!outcome && diff.result == DIFF_REGRESSION)
		outcome = EXIT_REGRESSION;
	diff_free(&diff);
	return outcome;
}

int command_diff(char **argv, struct error *error)
{
	struct diff_options options = { .threshold = DEFAULT_THRESHOLD, .rows = DEFAULT_ROWS };
	struct arguments rest;
	int outcome = arguments_parse(&syntax, argv, &options, &rest, error);

	arguments_take_rest(&rest);
	outcome = outcome ?: check_inputs(&rest.operands, &options, error);
	outcome = outcome ?: run_diff(&rest.operands, &options, error);
	vec_free(&rest.operands);
	return outcome;
}
