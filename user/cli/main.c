/* Picks the command. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "driven/driven.h"
#include "gpu/nvml/monitor/monitor.h"
#include "record/signals.h"
#include "sources/plugins/host/guard.h"

#define EBPROF_VERSION "0.1.0"

static const struct command {
	const char *name;
	int (*run)(char **argv, struct error *error);
} commands[] = {
	{ "record", command_record }, { "report", command_report }, { "export", command_export },
	{ "list", command_list },     { "doctor", command_doctor }, { "diff", command_diff },
	{ "merge", command_merge },   { "top", command_top },       { "ls", command_ls },
	{ "serve", command_serve },   { "remote", command_remote },
};

static int unknown_command(const char *word, struct error *error)
{
	if (!word[strspn(word, "0123456789")])
		return error_usage(error, "'%s' is not a command; did you mean --pid %s?", word,
				   word);
	/* Any short word is within two edits of a short name. */
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (text_distance(word, commands[i].name) <= MIN(2, strlen(commands[i].name) / 2))
			return error_usage(error, "'%s' is not a command; did you mean '%s'?", word,
					   commands[i].name);
	return error_usage(error,
			   "'%s' is not a command; to run and record a program, write "
			   "'ebprof -- %s', or see 'ebprof --help'",
			   word, word);
}

static int run_command(char **argv, struct error *error)
{
	const char *word = argv[1];

	if (word && (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0)) {
		puts("ebprof " EBPROF_VERSION);
		return 0;
	}
	if (word && strcmp(word, "help") == 0)
		return run_command((char *[]){ argv[0], argv[2] ?: "record", "--help", NULL },
				   error);
	if (word && strcmp(word, MONITOR_COMMAND) == 0)
		return command_gpu_monitor(argv + 1, error);
	if (word && strcmp(word, EBPROF_DRIVEN_COMMAND) == 0)
		return command_driven(argv + 1, error);
	if (word && strcmp(word, PLUGIN_COMMAND) == 0)
		return command_plugin(argv + 1, error);
	if (!word || word[0] == '-')
		return command_record(argv, error);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(word, commands[i].name) == 0)
			return commands[i].run(argv + 1, error);
	return unknown_command(word, error);
}

int main(int argc, char **argv)
{
	struct error error = { 0 };

	signals_hold_save_requests();

	int failure = argc ? run_command(argv, &error) : error_usage(&error, "no arguments");
	int status = MAX(failure, 0);

	failure -= status;
	if (!failure && (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
		failure = error_set(&error, errno,
				    "cannot write to standard output: %s; send it elsewhere",
				    strerror(errno));
	return failure ? error_report(&error) : status;
}
