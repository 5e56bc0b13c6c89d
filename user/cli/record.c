/* ebprof [record]: records a target, writes the output folder and prints the summary. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "analysis/report.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/record_options.h"
#include "cli/record_wait.h"
#include "importers/import.h"
#include "record/recorder.h"

static char *new_folder_name(void)
{
	time_t now = time(NULL);
	struct tm local;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "ebprof-%Y%m%d-%H%M%S", localtime_r(&now, &local));

	char *name = xstrdup(stamp);

	for (int twin = 2; access(name, F_OK) == 0; twin++) {
		free(name);
		name = xasprintf("%s-%d", stamp, twin);
	}
	return name;
}

/* Returns the capture's descriptor. */
static int open_output(const struct record_request *request, struct folder **folder,
		       struct error *error)
{
	char *path = request->output ? xstrdup(request->output) : new_folder_name();
	int failure = folder_open(path, folder, error);

	free(path);
	if (failure)
		return failure;

	const char *taken = folder_has(*folder, CAPTURE_FILE_NAME)
				    ? "a capture"
				    : export_find_conflict(*folder, request->formats);

	if (taken)
		return error_set(
			error, EEXIST,
			"'%s' already holds %s; choose another folder with -o, or remove it",
			folder_path(*folder), taken);
	return folder_create_file(*folder, CAPTURE_FILE_NAME, error);
}

/* The summary comes even if an export fails, since the capture is whole. */
static int write_results(const struct record_request *request, struct folder *folder,
			 int capture_fd, struct error *error)
{
	char *guide = NULL, *name = xasprintf("%s/" CAPTURE_FILE_NAME, folder_path(folder));
	struct timeline *timeline = NULL;
	struct error report_error;
	size_t guide_size;
	int failure = import_capture(capture_fd, name, folder_fd(folder),
				     &(struct import_options){ 0 }, &timeline, error);

	free(name);
	if (failure)
		return failure;

	FILE *guide_stream = open_memstream(&guide, &guide_size);

	failure =
		export_to_folder(timeline, folder, request->formats, guide_stream ?: stdout, error);
	if (guide_stream)
		fclose(guide_stream);
	if (report_print(timeline, REPORT_SHORT, stdout, &report_error) != 0 && !failure) {
		*error = report_error;
		failure = -EIO;
	}
	printf("\n%s", guide ?: "");
	free(guide);
	timeline_free(timeline);
	return failure;
}

static int record_to_folder(const struct record_request *request, struct record_result *result,
			    struct error *error)
{
	struct folder *folder = NULL;
	int fd = open_output(request, &folder, error);
	int failure = fd < 0 ? fd : recorder_run(&request->options, fd, result, error);

	if (result->started && failure) {
		struct error ignored;
		export_formats none = 0;

		/* The disk has refused the capture, so it would refuse the traces too. */
		write_results(&(struct record_request){ .formats = &none }, folder, fd, &ignored);
	} else if (result->started) {
		failure = write_results(request, folder, fd, error);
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
