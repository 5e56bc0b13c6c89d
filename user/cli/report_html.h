/* The file of `ebprof report --html`. */
#pragma once

#include "analysis/html/html.h"
#include "cli/arguments.h"
#include "exporters/output.h"

struct html_file {
	struct export_target target;
	struct output output; /* has no target until it is opened */
};

/* With `json`, standard output is taken. Call html_file_close even if it fails. */
int html_file_open(struct html_file *file, const char *path, const string_list *inputs, bool json,
		   struct error *error);
/* As html_encode. */
int html_file_write(struct html_file *file, struct summary *summary, struct sweep *sweep,
		    struct error *error);
void html_file_close(struct html_file *file, int failure);
