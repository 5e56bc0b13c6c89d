/* Parses a command's arguments, and prints its help, from one table of options. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/vec.h"

/* Stores `value` (NULL for a flag) in `field`. `option` is the long name, for messages. */
typedef int option_parser(void *field, const char *option, const char *value, struct error *error);

option_parser option_flag;     /* bool */
option_parser option_text;     /* const char * */
option_parser option_list;     /* string_list, for a repeatable option */
option_parser option_duration; /* uint64_t nanoseconds */
option_parser option_size;     /* uint64_t bytes */
option_parser option_count;    /* uint32_t, at least 1 */
option_parser option_pids;     /* pid_list, from "12,34" */

struct option_spec {
	const char *name;
	char letter;
	const char *value_name; /* NULL for a flag */
	option_parser *parse;
	size_t offset; /* of the field in the command's own options */
	const char *help;
};

struct command_syntax {
	const char *name;
	const char *usage;                 /* printed above the options */
	const struct option_spec *options; /* ends with a zeroed entry */
	const char *footer;                /* printed below them; may be NULL */
};

struct arguments {
	string_list operands;
	char **after_dashes; /* what follows "--", or NULL */
};

/* argv[0] is skipped. --help prints the help and exits. The caller frees `rest->operands`. */
int arguments_parse(const struct command_syntax *syntax, char **argv, void *options,
		    struct arguments *rest, struct error *error);
/* For a command whose operands are inputs: what follows "--" is more of them. */
void arguments_take_rest(struct arguments *rest);
/* Standard input can be read only once. */
int arguments_check_stdin(const string_list *inputs, struct error *error);
