/* `ebprof export`: works out what the user means by -o, and writes there. */
#include "exporters/export.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "exporters/output.h"
#include "importers/import.h"

struct export_options {
	const char *input, *output;
	char *file;             /* the one that the input stands for */
	export_formats formats; /* 0: none was named */
	struct import_options import;
	uint64_t split_size, json_size;
};

static int option_formats(void *field, const char *option, const char *value, struct error *error)
{
	export_formats more;
	int failure = export_parse_formats(value, &more, error);

	if (!failure && !more)
		return error_usage(
			error, "--format none would write nothing; choose " EXPORT_FORMAT_NAMES);
	*(export_formats *)field |= more;
	return failure;
}

#define FIELD(name) offsetof(struct export_options, name)

static const struct option_spec option_specs[] = {
	{ "format", 'f', "LIST", option_formats, FIELD(formats),
	  "chrome, xspace, perfetto, hta, folded, folded-off-cpu,\n"
	  "pprof, pstats (default: by the end of PATH, or else\nchrome,xspace)" },
	{ "output", 'o', "PATH", option_text, FIELD(output),
	  "A file, a folder, or - for standard output\n(default: the folder of the capture)" },
	{ "step", 0, "NAME", option_text, FIELD(import.step),
	  "Treat this scope or function as the step" },
	{ "max-xspace-size", 0, "SIZE", option_size, FIELD(split_size),
	  "Split a bigger XSpace by time (default and most: 2G)" },
	{ "max-json-size", 0, "SIZE", option_size, FIELD(json_size),
	  "With no format given, write Perfetto in place of\nbigger JSON (default: 512M)" },
	{ 0 },
};

static const struct command_syntax syntax = {
	.name = "export",
	.usage = "Usage: ebprof export INPUT [--format LIST] [-o PATH]\n\n"
		 "Writes a capture in a viewer's format. INPUT is an output folder, a capture "
		 "file,\n"
		 "another tool's trace, or - for standard input. Needs no root.\n",
	.options = option_specs,
	.footer = "Examples:\n"
		  "  ebprof export run1 -o trace.pftrace          for https://ui.perfetto.dev\n"
		  "  ebprof export run1 --format xspace -o logs   for xprof --logdir logs\n"
		  "  ebprof export run1 -o profile.pb.gz          for go tool pprof\n"
		  "  ebprof export run1 --format folded -o - | flamegraph.pl > cpu.svg\n"
		  "  ebprof export run1 --format chrome -o - | gzip > trace.json.gz\n",
};

static int parse(char **argv, struct export_options *options, struct error *error)
{
	struct arguments rest;
	int failure = arguments_parse(&syntax, argv, options, &rest, error);

	for (char **word = failure ? NULL : rest.after_dashes; word && *word; word++)
		vec_push(&rest.operands, *word);
	if (!failure && rest.operands.count == 1)
		options->input = rest.operands.items[0];
	else if (!failure && rest.operands.count)
		failure = error_usage(error,
				      "export takes one input; to write to '%s', put -o before it",
				      rest.operands.items[1]);
	else if (!failure)
		failure = error_usage(error, "export needs an input; give an output folder or a "
					     "capture file, as in 'ebprof export DIR'");
	vec_free(&rest.operands);
	return failure;
}

static bool is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_several(export_formats formats)
{
	return formats & (formats - 1);
}

static int open_stream(struct export_options *options, struct export_target *target,
		       struct error *error)
{
	bool standard = strcmp(options->output, "-") == 0;

	target->name = standard ? "standard output" : options->output;
	options->formats = options->formats ?: export_format_of_name(options->output);
	options->formats = options->formats ?: export_format_of_name(".json");
	if (is_several(options->formats))
		return error_usage(error, "%s can take only one format; give -o a folder",
				   target->name);
	target->stream = standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
				  : open(options->output, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (target->stream < 0)
		return error_set(error, errno, "cannot write %s: %s; choose another place with -o",
				 target->name, strerror(errno));
	if (isatty(target->stream) && !export_is_text(options->formats))
		return error_usage(error,
				   "this format is binary, and %s is a terminal; redirect it, "
				   "or give -o a file",
				   target->name);
	return 0;
}

static int open_folder_of(const char *file, struct export_target *target, struct error *error)
{
	char *copy = xstrdup(file);
	int failure = folder_open(dirname(copy), &target->folder, error);

	free(copy);
	return failure;
}

static int open_file(struct export_options *options, struct export_target *target,
		     struct error *error)
{
	const char *path = options->output, *slash = strrchr(path, '/'), *dot = strrchr(path, '.');
	struct stat status;
	bool exists = stat(path, &status) == 0;

	target->name = slash ? slash + 1 : path;
	options->formats = options->formats ?: export_format_of_name(path);
	if (dot && strcmp(dot, ".ebprof") == 0)
		return error_usage(error,
				   "'%s' is a capture's name, and an export never replaces one; "
				   "give -o another",
				   path);
	if (exists && target->input && status.st_dev == target->input->st_dev &&
	    status.st_ino == target->input->st_ino)
		return error_usage(error,
				   "'%s' is the input, and an export never replaces a capture or a "
				   "trace that it reads; give -o another",
				   path);
	if (exists && !S_ISREG(status.st_mode))
		return error_usage(error, "'%s' is not an ordinary file; give -o another", path);
	if (dot && strcmp(dot, ".gz") == 0 && !export_suits_name(options->formats, path))
		return error_usage(error, "export does not compress; write '-o - | gzip > %s'",
				   path);
	if (!options->formats)
		return error_usage(error,
				   "cannot tell a format from the name '%s'; add --format, end "
				   "it in .json, .pftrace, .xplane.pb, .folded or .pb.gz, or in / "
				   "for a folder",
				   path);
	if (is_several(options->formats))
		return error_usage(
			error, "the file '%s' can take only one format; give -o a folder", path);
	return open_folder_of(path, target, error);
}

static bool means_folder(const char *path, export_formats formats)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

	if (!*name || is_folder(path))
		return true;
	if (!formats)
		return !strchr(name, '.');
	if (is_several(formats))
		return !export_format_of_name(name);
	return export_is_tree(formats) && export_format_of_name(name) != formats;
}

/* Captures under other names may share a folder, so each gets one of its own. */
static int open_beside(const char *capture, struct export_target *target, struct error *error)
{
	const char *slash = strrchr(capture, '/'), *name = slash ? slash + 1 : capture;

	if (strcmp(name, CAPTURE_FILE_NAME) == 0 || output_is_stream(capture))
		return open_folder_of(output_is_stream(capture) ? "." : capture, target, error);

	char *path = xasprintf("%s.traces", capture);
	int failure = folder_open(path, &target->folder, error);

	free(path);
	return failure;
}

static int open_target(struct export_options *options, struct export_target *target,
		       struct error *error)
{
	if (!options->output)
		return open_beside(options->file, target, error);
	if (output_is_stream(options->output))
		return open_stream(options, target, error);

	export_formats named =
		is_folder(options->output) ? 0 : export_format_of_name(options->output);

	if (named && options->formats && !is_several(options->formats) &&
	    !export_suits_name(options->formats, options->output))
		return error_usage(error,
				   "the name '%s' is that of another format than --format gives; "
				   "change one of them",
				   options->output);
	if (means_folder(options->output, options->formats))
		return folder_open(options->output, &target->folder, error);
	return open_file(options, target, error);
}

int command_export(char **argv, struct error *error)
{
	struct export_options options = { 0 };
	struct export_target target = { .stream = -1, .replace = true, .guide = stdout };
	struct timeline *timeline = NULL;
	struct stat input;
	int failure = parse(argv, &options, error);

	failure = failure ?: import_find_file(options.input, &options.file, error);
	if (failure)
		return failure;
	if ((strcmp(options.file, "-") == 0 ? fstat(STDIN_FILENO, &input)
					    : stat(options.file, &input)) == 0)
		target.input = &input;
	target.xspace_limit = options.split_size;
	target.json_limit = options.json_size;
	/* A bad -o is found before the slow import. With none, a bad input comes first. */
	if (options.output)
		failure = open_target(&options, &target, error);
	failure = failure ?: import_path(options.input, &options.import, &timeline, error);
	if (!failure && !options.output)
		failure = open_target(&options, &target, error);
	failure = failure
			  ?: export_to_target(timeline, &target,
					      options.formats ? &options.formats : NULL, error);

	if (!failure && timeline_info(timeline)->truncated)
		warn_user("the input is truncated or damaged, so the export lacks some events");
	timeline_free(timeline);
	free(options.file);
	output_close_target(&target, failure);
	return failure;
}
