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

static int record_to_folder(const struct record_request *request, struct record_result *result,
			    struct error *error)
{
	struct folder *folder = NULL;

	if (request->flight.length)
		return record_in_flight(request, request->output, result, error);

	int fd = record_output_open(request->output, request->formats, &folder, error);
	int failure = fd < 0 ? fd : recorder_run(&request->options, fd, result, error);

	if (result->started)
		failure = finish(request, folder, fd, failure, stdout, error);
	record_output_close(folder, fd, result->started);
	return failure;
}

static int record_to_share(const struct record_request *request, struct record_share *share,
			   struct record_result *result, struct error *error)
{
	if (request->flight.length)
		return record_in_flight(request, folder_path(share->own), result, error);

	int fd = record_share_create_capture(share, request->formats, error);

	if (fd < 0)
		return fd;

	int failure = recorder_run(&request->options, fd, result, error);

	if (!result->started) {
		record_share_remove_capture(share);
	} else if (record_share_take_over(share, request->options.command ? LAUNCH_SPREAD : 0)) {
		failure = finish(request, share->job, fd, failure, stdout, error);
	} else {
		failure = finish(request, share->own, fd, failure, NULL, error);
		record_share_tell(share);
	}
	close(fd);
	return failure;
}

static int record(const struct record_request *request, bool is_launched,
		  struct record_result *result, struct error *error)
{
	const struct record_options *options = &request->options;
	struct record_share share;
	struct job_place place;

	if (options->dry_run || request->to_stdout)
		return recorder_run(options, STDOUT_FILENO, result, error);
	/* Without a launcher, only a folder that is named can be meant for several. */
	if (!(is_launched || request->output) || !identify_recording(options, &place) ||
	    place.world_size == 1)
		return record_to_folder(request, result, error);

	int failure = record_share_join(&share, &place, request->output, request->formats, error)
			      ?: record_to_share(request, &share, result, error);
	record_share_leave(&share);
	return failure;
}

static int give_status(const char *name, const struct record_result *result, int failure,
		       struct error *error)
{
	int status = wait_for_status(name, result->command, result->interruption);

	if (!failure && status < 0)
		return error_set(error, status,
				 "the status of %s is lost; start ebprof without SIGCHLD ignored",
				 name);
	return failure ?: status;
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
	bool carries_job =
		!failure && launched_among_others(&place) && options->command && !options->dry_run;

	failure = failure ?: recorder_check(options, error);
	/* That is the same in every rank, so the job fails before it has begun. */
	if (failure && error->usage)
		carries_job = false;
	if (carries_job)
		launched_prepare(&result, &inherited);
	else if (options->command)
		leave_ctrl_c_to_command(&result.command);
	failure = failure ?: record(&request, is_launched, &result, error);
	if (failure && carries_job && request.gives_command_status)
		failure = launched_carry_on(options->command, request.to_stdout, &inherited,
					    &result, error);
	if (!failure && options->dry_run)
		puts("Nothing was changed. When ebprof ends or dies, each change is undone unless "
		     "it is said to stay.");
	/* Whoever reads the capture need not wait for the command. */
	if (result.command && request.to_stdout)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (options->command && result.command && request.gives_command_status)
		failure = give_status(options->command[0], &result, failure, error);
	else if (options->command && result.command)
		wait_for_command(options->command[0], result.command, result.interruption);
	record_request_free(&request);
	return failure;
}
