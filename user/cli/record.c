/* ebprof [record]: records a target, writes the output folder and prints the summary. */
#include <stdio.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/record_flight.h"
#include "cli/record_launched.h"
#include "cli/record_options.h"
#include "cli/record_output.h"
#include "cli/record_share.h"
#include "cli/record_wait.h"
#include "importers/import.h"
#include "record/identify.h"
#include "record/recorder.h"

/* How far apart a launcher may start its ranks, without the first seeming to be alone. */
#define LAUNCH_SPREAD (2 * NS_PER_S)

static int finish(const struct record_request *request, struct folder *folder, int fd, int failure,
		  FILE *out, struct error *error)
{
	export_formats none = 0;

	if (!failure)
		return record_output_finish(folder, fd, request->formats, request->options.max_size,
					    out, error);
	/* The disk has refused the capture, so it would refuse the traces too. */
	record_output_finish(folder, fd, &none, 0, out, &(struct error){ 0 });
	return failure;
}

/* `share` is NULL unless this is one of several ranks. */
static int record_to_folder(const struct record_request *request, struct record_share *share,
			    struct record_result *result, struct error *error)
{
	const char *path = share ? folder_path(share->own) : request->output;
	struct folder *folder = NULL;

	if (request->flight.length)
		return record_in_flight(request, path, result, error);

	int fd = record_output_open(path, request->formats, &folder, error);
	int failure = fd < 0 ? fd : recorder_run(&request->options, fd, result, error);

	if (result->started && !share) {
		failure = finish(request, folder, fd, failure, stdout, error);
	} else if (result->started &&
		   record_share_take_over(share, request->options.command ? LAUNCH_SPREAD : 0)) {
		failure = finish(request, share->job, fd, failure, stdout, error);
	} else if (result->started) {
		failure = finish(request, folder, fd, failure, NULL, error);
		record_share_tell(share);
	}
	if (fd >= 0)
		close(fd);
	if (fd >= 0 && !result->started)
		folder_remove_file(folder, CAPTURE_FILE_NAME);
	(result->started ? folder_close : folder_abandon)(folder);
	return failure;
}

static int record(const struct record_request *request, bool is_launched,
		  struct record_result *result, struct error *error)
{
	const struct record_options *options = &request->options;
	struct record_share share;
	struct job_place place;
	int failure = recorder_check(options, error);

	if (failure || options->dry_run || request->to_stdout)
		return failure ?: recorder_run(options, STDOUT_FILENO, result, error);
	/* Without a launcher, only a folder that is named can be meant for several. */
	if (!(is_launched || request->output) || !identify_recording(options, &place) ||
	    place.world_size == 1)
		return record_to_folder(request, NULL, result, error);
	failure = record_share_join(&share, &place, request->output, request->formats, error)
			  ?: record_to_folder(request, &share, result, error);
	record_share_leave(&share);
	return failure;
}

int command_record(char **argv, struct error *error)
{
	struct record_request request;
	static struct record_result result; /* a signal handler looks at it */
	const struct record_options *options = &request.options;
	struct inherited inherited;
	struct job_place place;
	int failure = record_request_parse(argv, &request, error);
	bool is_launched = job_place_own(&place) && place.world_size != 1;
	bool carries_job = !failure && is_launched && options->command && !options->dry_run;

	if (carries_job)
		launched_prepare(&result, &inherited);
	else if (options->command)
		leave_ctrl_c_to_command(&result.command);
	failure = failure ?: record(&request, is_launched, &result, error);
	if (failure && carries_job)
		failure = launched_carry_on(options->command, request.to_stdout, &inherited,
					    &result, error);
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
