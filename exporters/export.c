/* The table of formats, and the choice between them. */
#include "exporters/export.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"
#include "exporters/format.h"
#include "exporters/guide.h"
#include "exporters/output.h"
#include "exporters/tracks.h"

/* A browser holds no longer string, and Perfetto needs several times a file's size in memory. */
#define VIEWER_JSON_LIMIT (512 * MIB)
#define SHORTEST_JSON_EVENT 64
#define PERFETTO_VIEWER                                            \
	{                                                          \
		"Perfetto", "open ", " at https://ui.perfetto.dev" \
	}
#define FLAME_VIEWER(title)                                                         \
	{                                                                           \
		title, "open ", " at https://speedscope.app, or with flamegraph.pl" \
	}

enum {
	CHROME,
	PERFETTO,
	XSPACE,
	HTA,
	FOLDED,
	FOLDED_OFF_CPU,
	PPROF,
	PSTATS,
};

static const struct format {
	const char *names[4]; /* its own, then others that people use */
	const char *suffixes[4];
	const char *other_suffixes[4]; /* that suit it too, but do not stand for it */
	const char *file_name;
	bool text;
	struct {
		const char *name, *before, *after;
	} viewer; /* of the one file; see guide_print */
	format_encoder *encode;
	format_exporter *export_files;
} formats[] = {
	[CHROME] = { .names = { "chrome", "json" },
		     .suffixes = { ".json" },
		     .file_name = "trace.json",
		     .text = true,
		     .viewer = PERFETTO_VIEWER,
		     .encode = chrome_encode },
	[PERFETTO] = { .names = { "perfetto", "pftrace" },
		       .suffixes = { ".pftrace", ".perfetto-trace", ".perfetto" },
		       .file_name = "trace.pftrace",
		       .viewer = PERFETTO_VIEWER,
		       .encode = perfetto_encode },
	[XSPACE] = { .names = { "xspace", "xplane", "xprof" },
		     .suffixes = { ".pb" },
		     .export_files = xspace_export },
	[HTA] = { .names = { "hta" }, .text = true, .export_files = hta_export },
	[FOLDED] = { .names = { "folded", "collapsed", "flamegraph" },
		     .suffixes = { ".folded", ".collapsed" },
		     .file_name = "stacks.folded",
		     .text = true,
		     .viewer = FLAME_VIEWER("On-CPU"),
		     .encode = folded_encode },
	[FOLDED_OFF_CPU] = { .names = { "folded-off-cpu" },
			     .other_suffixes = { ".folded", ".collapsed" },
			     .file_name = "off-cpu.folded",
			     .text = true,
			     .viewer = FLAME_VIEWER("Off-CPU"),
			     .encode = folded_off_cpu_encode },
	[PPROF] = { .names = { "pprof" },
		    .suffixes = { ".pb.gz", ".pprof", ".pprof.gz" },
		    .other_suffixes = { ".gz", ".pb", ".prof" },
		    .file_name = "profile.pb.gz",
		    .viewer = { "pprof", "go tool pprof -top ", "" },
		    .encode = pprof_encode },
	[PSTATS] = { .names = { "pstats", "cprofile" },
		     .suffixes = { ".pstats", ".prof" },
		     .file_name = PSTATS_FILE_NAME,
		     .export_files = pstats_export },
};

static const struct format *format_of(export_formats set)
{
	return &formats[__builtin_ctz(set)];
}

static int parse_format(const char *word, export_formats *set, struct error *error)
{
	const char *nearest = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		for (const char *const *name = formats[i].names; *name; name++) {
			if (strcasecmp(word, *name) == 0) {
				*set |= 1U << i;
				return 0;
			}
		}
		if (text_distance(word, formats[i].names[0]) <= 2)
			nearest = formats[i].names[0];
	}
	if (nearest)
		return error_usage(error, "'%s' is not a format; did you mean %s?", word, nearest);
	return error_usage(error,
			   "'%s' is not a format that ebprof writes; choose " EXPORT_FORMAT_NAMES,
			   word);
}

int export_parse_formats(const char *list, export_formats *set, struct error *error)
{
	char *copy = xstrdup(list), *rest = copy, *word;
	bool none = false;
	int failure = 0;

	*set = 0;
	while (!failure && (word = strsep(&rest, ", "))) {
		if (strcasecmp(word, "none") == 0)
			none = true;
		else if (*word)
			failure = parse_format(word, set, error);
	}
	free(copy);
	if (!failure && none && *set)
		return error_usage(error, "--format '%s' asks for none and for some; choose one",
				   list);
	if (!failure && !none && !*set)
		return error_usage(
			error, "--format '%s' names no format; choose " EXPORT_FORMAT_NAMES, list);
	return failure;
}

static bool ends_in_one(const char *name, const char *const *suffixes)
{
	size_t length = strlen(name);

	for (; *suffixes; suffixes++)
		if (length >= strlen(*suffixes) &&
		    strcasecmp(name + length - strlen(*suffixes), *suffixes) == 0)
			return true;
	return false;
}

export_formats export_format_of_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (ends_in_one(name, formats[i].suffixes))
			return 1U << i;
	return 0;
}

bool export_suits_name(export_formats format, const char *name)
{
	return format && (ends_in_one(name, format_of(format)->suffixes) ||
			  ends_in_one(name, format_of(format)->other_suffixes));
}

bool export_is_tree(export_formats format)
{
	return !format_of(format)->file_name;
}

bool export_is_text(export_formats format)
{
	return format_of(format)->text;
}

const char *export_find_conflict(const struct folder *folder, const export_formats *wanted)
{
	/* A tree of files never conflicts: it takes a folder that is new. */
	for (export_formats set = wanted ? *wanted : 1U << CHROME | 1U << PERFETTO; set;
	     set &= set - 1) {
		const char *name = format_of(set)->file_name;

		if (name && folder_has(folder, name))
			return name;
	}
	return NULL;
}

bool export_is_usual_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (formats[i].file_name && strcmp(name, formats[i].file_name) == 0)
			return true;
	return strcmp(name, XSPACE_FOLDER) == 0 || strcmp(name, HTA_FOLDER) == 0;
}

static int write_format(const struct format *format, struct timeline *timeline,
			const struct export_target *target, uint64_t limit, struct error *error)
{
	if (format->export_files)
		return format->export_files(timeline, target, error);

	struct output output;
	int failure = output_open(&output, target, target->name ?: format->file_name, false, error);

	output.writer.limit = limit;
	failure = failure ?: format->encode(timeline, &output.writer, error);
	failure = failure ?: output_publish(&output, error);
	if (!failure)
		guide_print(target, format->viewer.name, format->viewer.before, output.name,
			    format->viewer.after);
	output_close(&output);
	return failure;
}

static int write_default(struct timeline *timeline, const struct export_target *target,
			 struct error *error)
{
	uint64_t limit = target->json_limit ?: VIEWER_JSON_LIMIT;
	int failure = -EOVERFLOW;

	if (tracks_row_events(timeline) <= limit / SHORTEST_JSON_EVENT)
		failure = write_format(&formats[CHROME], timeline, target, limit, error);
	if (failure == -EOVERFLOW) {
		failure = write_format(&formats[PERFETTO], timeline, target, 0, error);
		if (!failure)
			guide_remark(target,
				     "(in place of trace.json, which would pass %s, too big for a "
				     "viewer)",
				     format_size(limit).text);
	}
	return failure ?: write_format(&formats[XSPACE], timeline, target, 0, error);
}

int export_to_target(struct timeline *timeline, const struct export_target *target,
		     const export_formats *wanted, struct error *error)
{
	/* Under `ulimit -f`, fail with a message and do not die. */
	sighandler_t before = signal(SIGXFSZ, SIG_IGN);
	int failure = wanted ? 0 : write_default(timeline, target, error);

	for (export_formats set = wanted ? *wanted : 0; set && !failure; set &= set - 1) {
		failure = write_format(format_of(set), timeline, target, 0, error);
		if (failure == -ENODATA && target->skip_empty) {
			warn_user("no %s was written: %s",
				  format_of(set)->file_name ?: format_of(set)->names[0],
				  error->text);
			failure = 0;
		}
	}
	signal(SIGXFSZ, before);
	return failure;
}

int export_to_folder(struct timeline *timeline, struct folder *folder, const export_formats *wanted,
		     FILE *guide, struct error *error)
{
	const struct export_target target = { .folder = folder,
					      .skip_empty = true,
					      .guide = guide };

	return export_to_target(timeline, &target, wanted, error);
}
