/* The command line of `ebprof record`. */
#pragma once

#include "cli/arguments.h"
#include "exporters/export.h"
#include "flight/options.h"
#include "record/options.h"

struct record_request {
	struct record_options options;
	const char *output; /* NULL: a new folder */
	bool to_stdout;
	bool gives_command_status;
	struct flight_options flight;
	const export_formats *formats; /* NULL: the default */

	const char *format_list;
	export_formats chosen_formats;
};

int record_request_parse(char **argv, struct record_request *request, struct error *error);
/* For a command with these options and more, whose own request begins with this one. */
extern const struct option_spec record_specs[];
int record_request_parse_as(const struct command_syntax *syntax, char **argv,
			    struct record_request *request, struct error *error);
void record_request_free(struct record_request *request);
