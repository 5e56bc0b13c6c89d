/* `ebprof merge`: makes one output folder of several inputs. */
#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/record_output.h"
#include "importers/merged_job.h"
#include "importers/merged_plan.h"

#define FROM_START "start"

struct merge_options {
	const char *output, *format, *refine;
	string_list offsets, pids;
};

struct merge_request {
	VEC(struct merge_input) inputs;
	struct merge_input unnamed;  /* what was given without saying for which */
	VEC(struct job_folder) jobs; /* whose ranks are among the inputs */
	export_formats formats;
	unsigned methods; /* of refinement */
};

#define FIELD(name) offsetof(struct merge_options, name)

static const struct option_spec option_specs[] = {
	{ "output", 'o', "DIR", option_text, FIELD(output), "The folder to write" },
	{ "format", 'f', "LIST", option_text, FIELD(format),
	  "The traces to write beside the capture, or none\n(default: chrome,xspace)" },
	{ "offset", 0, "INPUT=DURATION", option_list, FIELD(offsets),
	  "Move an input, named by its path or its place from 1:\n"
	  "from where its clock anchor puts it, or if it has none\n"
	  "from the reference's start. start+5ms is always from\nthat start. Repeatable" },
	{ "pid", 0, "INPUT=PID", option_list, FIELD(pids),
	  "Say that a trace is of this process of a capture, where\n"
	  "it gives another pid or none. Repeatable" },
	{ "refine", 0, "LIST", option_text, FIELD(refine),
	  "What may correct the hosts' wall clocks, or none\n(default: tcp,collectives)" },
	{ 0 },
};

static const struct command_syntax syntax = {
	.name = "merge",
	.usage = "Usage: ebprof merge INPUT... -o DIR [--format LIST] [--offset INPUT=DURATION]\n\n"
		 "Makes one timeline of output folders, captures and other tools' traces, aligned\n"
		 "by their clock anchors to the first capture. The clocks of other hosts are "
		 "corrected\n"
		 "by their TCP connections and collectives. DIR is an input to any command.\n",
	.options = option_specs,
	.footer =
		"Examples:\n"
		"  ebprof merge run1 jax-logs -o both\n"
		"  ebprof merge run1 usd.json --offset usd.json=1.5s --pid usd.json=4242 -o both\n"
		"  ebprof merge rank0 rank1 --offset 2=-350us -o job\n",
};

static bool is_same_file(const char *first, const char *second)
{
	struct stat a, b;

	return strcmp(first, second) == 0 || (stat(first, &a) == 0 && stat(second, &b) == 0 &&
					      a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

/* Returns the input that "NAME=VALUE" is for, and leaves `*value` at the value. */
static struct merge_input *find_input(struct merge_request *request, const char *option,
				      const char **value, struct error *error)
{
	const char *equals = strrchr(*value, '=');
	struct merge_input *found = NULL;

	if (!equals)
		return &request->unnamed;

	char *name = xstrndup(*value, equals - *value), *end;
	unsigned long place = strtoul(name, &end, 10);

	vec_for_each(input, &request->inputs)
		if (is_same_file(input->path, name))
			found = input;
	if (!found && !*end && place >= 1 && place <= request->inputs.count)
		found = &request->inputs.items[place - 1];
	if (!found)
		error_usage(
			error,
			"--%s '%s' names none of the inputs; give one's path, or its place from "
			"1 to %zu",
			option, *value, request->inputs.count);
	free(name);
	*value = equals + 1;
	return found;
}

/* A duration that may have a sign, and may be 0. */
static bool parse_signed(const char *text, int64_t *ns)
{
	static const char minus[] = "\u2212";
	bool is_negative = *text == '-' || strncmp(text, minus, strlen(minus)) == 0;
	uint64_t size = 0;

	text += *text == '-' || *text == '+' ? 1 : is_negative ? strlen(minus) : 0;

	/* If it is a duration but for being 0, it is one with another first digit. */
	char *other = xstrdup(text), *zero = strchr(other, '0');

	if (zero && !strpbrk(other, "123456789"))
		*zero = '1';

	bool is_valid = parse_duration(text, &size) || parse_duration(other, &(uint64_t){ 0 });

	free(other);
	*ns = (int64_t)(is_negative ? -size : size);
	return is_valid && size < INT64_MAX;
}

static int parse_offset(struct merge_request *request, const char *given, struct error *error)
{
	const char *value = given;
	struct merge_input *input = find_input(request, "offset", &value, error);

	if (!input)
		return -EINVAL;
	if (input->has_offset)
		return error_usage(error,
				   "--offset '%s' is the second for one input; give one, as "
				   "INPUT=DURATION",
				   given);
	value += strspn(value, " ");
	input->has_offset = true;
	input->from_start = strncasecmp(value, FROM_START, strlen(FROM_START)) == 0;
	value += input->from_start ? strlen(FROM_START) : 0;
	value += strspn(value, " ");
	if ((*value || !input->from_start) && !parse_signed(value, &input->offset_ns))
		return error_usage(error,
				   "--offset '%s' has no duration; write it like 2=1.5s, "
				   "trace.json=-350us or 2=start+10ms",
				   given);
	return 0;
}

static int parse_pid(struct merge_request *request, const char *given, struct error *error)
{
	const char *value = given;
	struct merge_input *input = find_input(request, "pid", &value, error);

	return input ? option_count(&input->pid, "pid", value, error) : -EINVAL;
}

static int parse_methods(const char *given, unsigned *methods, struct error *error)
{
	static const enum refinement choices[] = { REFINED_BY_NOTHING, REFINED_BY_TCP,
						   REFINED_BY_COLLECTIVES };
	char *copy = xstrdup(given), *rest = NULL;
	bool is_valid = true;

	*methods = 0;
	for (char *word = strtok_r(copy, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
		unsigned method = 0;

		for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
			if (strcasecmp(word, refinement_name(choices[i])) == 0)
				method = 1U << choices[i];
		is_valid &= method != 0;
		*methods |= method;
	}
	free(copy);
	if (is_valid && (*methods & 1U << REFINED_BY_NOTHING ? *methods == 1 : *methods))
		return 0;
	return error_usage(error,
			   "--refine '%s' is not understood; give tcp, collectives, both "
			   "with a comma between, or none",
			   given);
}

static int parse(char **argv, struct merge_options *options, struct merge_request *request,
		 struct error *error)
{
	struct arguments rest;
	int failure = arguments_parse(&syntax, argv, options, &rest, error);

	for (char **word = failure ? NULL : rest.after_dashes; word && *word; word++)
		vec_push(&rest.operands, *word);
	vec_for_each(path, &rest.operands) {
		vec_for_each(earlier, &request->inputs)
			if (!failure && is_same_file(earlier->path, *path))
				failure = error_usage(error, "'%s' is given twice; give it once",
						      *path);
		vec_push(&request->inputs, (struct merge_input){ *path });
	}
	vec_free(&rest.operands);
	if (!failure && !request->inputs.count)
		return error_usage(error, "merge needs inputs, as in 'ebprof merge run1 trace.json "
					  "-o both'");
	if (!failure && (!options->output || strcmp(options->output, "-") == 0))
		return error_usage(error, "merge needs a folder to write; add -o DIR");
	if (!failure && options->format)
		failure = export_parse_formats(options->format, &request->formats, error);
	request->methods = ~0U;
	if (!failure && options->refine)
		failure = parse_methods(options->refine, &request->methods, error);
	vec_for_each(offset, &options->offsets)
		failure = failure ?: parse_offset(request, *offset, error);
	vec_for_each(pid, &options->pids)
		failure = failure ?: parse_pid(request, *pid, error);
	return failure;
}

static int assign_unnamed(struct merge_request *request, const struct merge_plan *plan,
			  struct error *error)
{
	const struct merge_input *unnamed = &request->unnamed;

	if (!unnamed->has_offset && !unnamed->pid)
		return 0;

	int place = merge_plan_guess(plan, unnamed->has_offset);

	if (place < 0)
		return error_usage(error, "it is not clear which input --%s is for; write it as %s",
				   unnamed->has_offset ? "offset" : "pid",
				   unnamed->has_offset ? "INPUT=DURATION" : "INPUT=PID");

	struct merge_input *input = &request->inputs.items[place];

	if (unnamed->has_offset)
		*input = (struct merge_input){ input->path, true, unnamed->from_start,
					       unnamed->offset_ns, input->pid };
	input->pid = unnamed->pid ?: input->pid;
	return 0;
}

/* Each rank is then aligned by itself. A job that stays one input moves as one, like a merge. */
static int take_jobs_apart(struct merge_request *request, struct error *error)
{
	struct merge_input *given = request->inputs.items;
	size_t count = request->inputs.count;
	int failure = 0;

	request->inputs.items = NULL;
	request->inputs.count = request->inputs.capacity = 0;
	for (size_t i = 0; i < count && !failure; i++) {
		struct job_folder job;

		if (!job_folder_is_one(given[i].path)) {
			vec_push(&request->inputs, given[i]);
			continue;
		}
		failure = merged_job_read(given[i].path, &job, error);
		vec_for_each(part, &job.parts)
			vec_push(&request->inputs, (struct merge_input){ *part });
		vec_push(&request->jobs, job);
	}
	free(given);
	return failure;
}

static int write_capture(struct merge_request *request, const struct folder *folder, int fd,
			 struct error *error)
{
	char *name = xasprintf("%s/" CAPTURE_FILE_NAME, folder_path(folder));
	struct merge_plan *plan = NULL;
	int failure = merge_plan_open(request->inputs.items, request->inputs.count, &plan, error);

	merge_plan_refine_by(plan, request->methods);
	vec_for_each(job, &request->jobs)
		if (!failure)
			merged_job_add_gaps(job, plan);
	failure = failure ?: assign_unnamed(request, plan, error);
	failure = failure ?: merge_plan_align(plan, error);
	failure = failure ?: merge_plan_write(plan, fd, name, error);
	merge_plan_free(plan);
	free(name);
	return failure;
}

static int merge(const struct merge_options *options, struct merge_request *request,
		 struct error *error)
{
	const export_formats *formats = options->format ? &request->formats : NULL;
	struct folder *folder = NULL;

	vec_for_each(input, &request->inputs)
		if (is_same_file(input->path, options->output))
			return error_usage(error, "'%s' is an input; give -o a new folder",
					   options->output);

	/* Those two name inputs by their places. */
	int fd =
		options->offsets.count || options->pids.count ? 0 : take_jobs_apart(request, error);

	fd = fd ?: record_output_open(options->output, formats, &folder, error);

	int failure = fd < 0 ? fd : write_capture(request, folder, fd, error);
	bool is_written = !failure;

	if (is_written)
		failure = record_output_finish(folder, fd, formats, UINT64_MAX / 2, stdout, error);
	record_output_close(folder, fd, is_written);
	return failure;
}

int command_merge(char **argv, struct error *error)
{
	struct merge_options options = { 0 };
	struct merge_request request = { 0 };

	/* Under `ulimit -f`, fail with a message and do not die. */
	signal(SIGXFSZ, SIG_IGN);

	int failure = parse(argv, &options, &request, error) ?: merge(&options, &request, error);

	vec_free(&options.offsets);
	vec_free(&options.pids);
	vec_free(&request.inputs);
	vec_for_each(job, &request.jobs)
		job_folder_free(job);
	vec_free(&request.jobs);
	return failure;
}
