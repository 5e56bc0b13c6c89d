/* ebprof [record]: records a target, writes the output folder and prints the summary. */
#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/record_options.h"
#include "cli/record_output.h"
#include "cli/record_wait.h"
#include "importers/import.h"
#include "record/recorder.h"

static int record_to_folder(const struct record_request *request, struct record_result *result,
			    struct error *error)
{
	struct folder *folder = NULL;
	int fd = record_output_open(request->output, request->formats, &folder, error);
	int failure = fd < 0 ? fd : recorder_run(&request->options, fd, result, error);

	if (result->started && failure) {
		struct error ignored;
		export_formats none = 0;

		/* The disk has refused the capture, so it would refuse the traces too. */
		record_output_finish(folder, fd, &none, 0, stdout, &ignored);
	} else if (result->started) {
		failure = record_output_finish(folder, fd, request->formats,
					       request->options.max_size, stdout, error);
	}
	if (fd >= 0)
		close(fd);
	if (fd >= 0 && !result->started)
		folder_remove_file(folder, CAPTURE_FILE_NAME);
	(result->started ? folder_close : folder_abandon)(folder);
	return failure;
}

int command_record(char **argv, struct error *error)
{
	struct record_request request;
	static struct record_result result; /* a signal handler looks at it */
	const struct record_options *options = &request.options;
	int failure = record_request_parse(argv, &request, error);

	failure = failure ?: recorder_check(options, error);
	if (options->command)
		leave_ctrl_c_to_command(&result.command);
	if (!failure && (options->dry_run || request.to_stdout))
		failure = recorder_run(options, STDOUT_FILENO, &result, error);
	else if (!failure)
		failure = record_to_folder(&request, &result, error);
	if (!failure && options->dry_run)
		puts("Nothing was changed. When ebprof ends or dies, each change is undone unless "
		     "it is said to stay.");
	/* Whoever reads the capture need not wait for the command. */
	if (result.command && request.to_stdout)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (options->command && result.command)
		wait_for_command(options->command[0], result.command, result.interruption);
	record_request_free(&request);
	return failure;
}
