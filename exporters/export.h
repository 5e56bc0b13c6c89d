/* Writes a sealed timeline in the viewers' formats. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/folder.h"
#include "timeline/timeline.h"

#define EXPORT_FORMAT_NAMES "chrome, xspace, perfetto, hta, folded, folded-off-cpu, pprof or pstats"

/* A set of formats, one bit for each. */
typedef unsigned export_formats;

/* Parses "chrome,xspace" or "none". */
int export_parse_formats(const char *list, export_formats *formats, struct error *error);

/* A file that one of the formats would replace in the folder, or NULL. NULL formats: the default.
 */
const char *export_find_conflict(const struct folder *folder, const export_formats *formats);

/* Whether a format puts a file or a folder of this name at the top of an output folder. */
bool export_is_usual_name(const char *name);

/*
 * Writes each format under its usual name, and prints to `guide` how to open it. With NULL
 * formats it writes the default ones, and Perfetto in place of JSON that is too big for a viewer.
 */
int export_to_folder(struct timeline *timeline, struct folder *folder,
		     const export_formats *formats, FILE *guide, struct error *error);

/* What `ebprof export` adds: a choice of place, and replacing. */

struct export_target {
	struct folder *folder; /* NULL to write one format to `stream` */
	int stream;
	const char *name;      /* of the one file, or of the stream; NULL for the usual names */
	bool replace;          /* a file that exists */
	bool skip_empty;       /* a format with nothing to write is only a warning */
	bool marks_planes;     /* with a process_id, without which JAX would not merge them */
	uint64_t json_limit;   /* the default writes no bigger JSON; 0 for what viewers can open */
	uint64_t xspace_limit; /* a bigger XSpace is split; 0 for what protobuf allows */
	const struct stat *input; /* a file that must not be replaced; may be NULL */
	FILE *guide;              /* is told how to open each file; may be NULL */
};

/* The format that the end of a file's name stands for, or 0. */
export_formats export_format_of_name(const char *name);
/* Whether people give a file of this one format such a name. */
bool export_suits_name(export_formats format, const char *name);
/* Whether the format is one that is usually a tree of files, and not one file. */
bool export_is_tree(export_formats format);
bool export_is_text(export_formats format);
int export_to_target(struct timeline *timeline, const struct export_target *target,
		     const export_formats *formats, struct error *error);
