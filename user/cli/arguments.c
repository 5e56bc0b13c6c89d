#include "cli/arguments.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "target/process.h"

#define HELP_COLUMN 30

int option_flag(void *field, const char *option, const char *value, struct error *error)
{
	*(bool *)field = true;
	return 0;
}

int option_text(void *field, const char *option, const char *value, struct error *error)
{
	*(const char **)field = value;
	return 0;
}

int option_list(void *field, const char *option, const char *value, struct error *error)
{
	vec_push((string_list *)field, value);
	return 0;
}

int option_duration(void *field, const char *option, const char *value, struct error *error)
{
	if (parse_duration(value, field))
		return 0;
	return error_usage(error,
			   "--%s '%s' is not a length of time; write it like 5s, 500ms or 1m30s",
			   option, value);
}

int option_size(void *field, const char *option, const char *value, struct error *error)
{
	if (parse_size(value, field))
		return 0;
	return error_usage(error, "--%s '%s' is not a size; write it like 256K, 64M or 2G", option,
			   value);
}

/* Reads a positive int, and leaves *text after it. */
static bool read_positive(const char **text, uint32_t *number)
{
	size_t digits = strspn(*text, "0123456789");
	unsigned long value = digits ? strtoul(*text, NULL, 10) : 0;

	*text += digits;
	*number = (uint32_t)value;
	return value >= 1 && value <= INT_MAX;
}

int option_count(void *field, const char *option, const char *value, struct error *error)
{
	const char *at = value;

	if (read_positive(&at, field) && !*at)
		return 0;
	return error_usage(error, "--%s '%s' is not a count; give a whole number from 1", option,
			   value);
}

int option_pids(void *field, const char *option, const char *value, struct error *error)
{
	/* White space too, so that the output of pidof and pgrep can be passed as it is. */
	static const char separators[] = ", \t\r\n";
	const char *at = value + strspn(value, separators);
	uint32_t pid;

	do {
		if (!read_positive(&at, &pid) || !strchr(separators, *at))
			return error_usage(error,
					   "--%s '%s' is not a process id; give numbers, like 1234 "
					   "or 1234,1240 (pgrep NAME finds them)",
					   option, value);
		vec_push((pid_list *)field, (pid_t)pid);
		at += strspn(at, separators);
	} while (*at);
	return 0;
}

static void print_help(const struct command_syntax *syntax)
{
	printf("%s\nOptions:\n", syntax->usage);
	for (const struct option_spec *spec = syntax->options; spec->name; spec++) {
		if (!spec->help)
			continue;

		int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");

		width += printf("--%s %s", spec->name, spec->value_name ?: "");
		if (width >= HELP_COLUMN) {
			putchar('\n');
			width = 0;
		}
		for (const char *line = spec->help; *line; width = 0) {
			int length = (int)strcspn(line, "\n");

			printf("%*s%.*s\n", HELP_COLUMN - width, "", length, line);
			line += length + (line[length] == '\n');
		}
	}
	printf("%-*sShow this help\n", HELP_COLUMN, "  -h, --help");
	if (syntax->footer)
		printf("\n%s", syntax->footer);
}

static int unknown_option(const struct command_syntax *syntax, const char *word,
			  struct error *error)
{
	const char *bare = word + strspn(word, "-");
	char *name = xstrndup(bare, strcspn(bare, "="));
	const struct option_spec *nearest = NULL;
	size_t best = strlen(name) > 2 ? 3 : 0;

	for (const struct option_spec *spec = syntax->options; spec->name; spec++) {
		bool prefix = strncmp(spec->name, name, strlen(name)) == 0;
		size_t distance = prefix ? 1 : text_distance(name, spec->name);

		if (distance < best && spec->help) {
			best = distance;
			nearest = spec;
		}
	}
	free(name);
	if (nearest)
		return error_usage(error, "unknown option '%s'; did you mean --%s?", word,
				   nearest->name);
	return error_usage(error, "unknown option '%s'; see 'ebprof %s --help'", word,
			   syntax->name);
}

/* What follows the option's name in `text`: "" or "=VALUE". NULL if `text` is something else. */
static const char *after_name(const struct option_spec *spec, const char *text)
{
	size_t length = strlen(spec->name);

	return strncmp(text, spec->name, length) == 0 && strchr("=", text[length]) ? text + length
										   : NULL;
}

/*
 * Finds the option that `word` names, and the value joined to it. Unlike getopt_long this takes no
 * abbreviations: a script that used one would break when an option is added.
 */
static const struct option_spec *find_option(const struct option_spec *spec, const char *word,
					     const char **value)
{
	const struct option_spec *by_letter = NULL;

	for (; spec->name; spec++) {
		const char *rest = word[1] == '-' ? after_name(spec, word + 2) : NULL;

		if (rest) {
			*value = *rest ? rest + 1 : NULL;
			return spec;
		}
		/* "-output=x" lacks a dash; it does not mean "-o utput=x". */
		if (after_name(spec, word + 1))
			return NULL;
		if (word[1] == spec->letter)
			by_letter = spec;
	}
	*value = word[2] ? word + 2 + (word[2] == '=') : NULL;
	return by_letter;
}

int arguments_parse(const struct command_syntax *syntax, char **argv, void *options,
		    struct arguments *rest, struct error *error)
{
	*rest = (struct arguments){ 0 };
	while (*++argv) {
		const char *word = *argv, *value;

		if (strcmp(word, "--") == 0) {
			rest->after_dashes = argv + 1;
			break;
		}
		if (word[0] != '-' || !word[1]) {
			vec_push(&rest->operands, word);
			continue;
		}
		if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
			print_help(syntax);
			exit(0);
		}

		const struct option_spec *spec = find_option(syntax->options, word, &value);

		if (!spec)
			return unknown_option(syntax, word, error);
		if (!spec->value_name && value)
			return error_usage(error, "--%s takes no value; leave out '%s'", spec->name,
					   value);
		if (spec->value_name && !value && argv[1] && strncmp(argv[1], "--", 2) != 0)
			value = *++argv;
		if (spec->value_name && (!value || !*value))
			return error_usage(error, "--%s needs a value; write --%s %s", spec->name,
					   spec->name, spec->value_name);

		int failure = spec->parse((char *)options + spec->offset, spec->name, value, error);

		if (failure)
			return failure;
	}
	return 0;
}

void arguments_take_rest(struct arguments *rest)
{
	for (char **word = rest->after_dashes; word && *word; word++)
		vec_push(&rest->operands, *word);
}

int arguments_check_stdin(const string_list *inputs, struct error *error)
{
	size_t count = 0;

	vec_for_each(input, inputs)
		count += strcmp(*input, "-") == 0;
	if (count > 1)
		return error_usage(error, "only one input can be '-'; save the others to files");
	return 0;
}
