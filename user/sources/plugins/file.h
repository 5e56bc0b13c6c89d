/* What `--plugin FILE[:ARGS]` names, checked without running any of it. */
#pragma once

#include <limits.h>

#include "base/error.h"

#define PLUGIN_ENTRY "ebprof_plugin_entry"

struct plugin_file {
	char path[PATH_MAX]; /* absolute, with no links */
	const char *args;    /* within the option */
	char name[32];
};

int plugin_file_find(const char *option, struct plugin_file *file, struct error *error);
