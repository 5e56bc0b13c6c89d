/*
 * A folder that a program records into again and again, as TensorFlow's and JAX's users do:
 *
 *	ebprof-YYYYmmdd-HHMMSS/		an output folder for each capture
 *	capture.ebprof, trace.json	links into the one that was finished last
 *	plugins/profile/RUN/		the XSpace of each, where XProf looks for it
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct logdir;

/* Creates it if need be, and in it an empty output folder that no other capture will get. */
int logdir_open(const char *path, struct logdir **logdir, struct error *error);
/* The output folder's absolute path. */
const char *logdir_output(const struct logdir *logdir);
/* Makes the output the newest. On failure the output itself is still whole. */
int logdir_publish(struct logdir *logdir, struct error *error);
/* Whether the capture at `path` is only a link to one of the folders in it. */
bool logdir_has_links(const char *path);
/* Removes the folders that it created, if they are empty. */
void logdir_close(struct logdir *logdir);
