/* Turns what the user gave as INPUT into a sealed timeline. */
#pragma once

#include "base/error.h"
#include "timeline/timeline.h"

#define CAPTURE_FILE_NAME "capture.ebprof"

struct import_options {
	const char *step; /* replaces the --step that was recorded; may be NULL */
};

/* `path` is a capture, another tool's trace, a folder with one, or "-" for standard input. */
int import_path(const char *path, const struct import_options *options, struct timeline **timeline,
		struct error *error);
/* Tells the format by the content. `fd` may be a pipe. `name` is its path, if it has one. */
int import_descriptor(int fd, const char *name, const struct import_options *options,
		      struct timeline **timeline, struct error *error);
/* `name` is for messages, and `spill_fd` as for timeline_new. */
int import_capture(int fd, const char *name, int spill_fd, const struct import_options *options,
		   struct timeline **timeline, struct error *error);

/* The file that import_path reads for `path`. For a job's shared folder, which is read as a merge
 * of its ranks, it is not there. The caller frees it. */
int import_find_file(const char *path, char **file, struct error *error);
/* Returns a descriptor of that file. Unless it fails, the caller frees `*file`. */
int import_open(const char *path, char **file, struct error *error);
