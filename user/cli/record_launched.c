#include "cli/record_launched.h"

#include <errno.h>

#include "cli/record_wait.h"

/* An MPI launcher may keep the size to itself. RANK with no size is anybody's variable. */
bool launched_among_others(const struct job_place *place)
{
	if (place->world_size)
		return place->world_size > 1;
	return place->launcher && place->launcher != LAUNCHER_TORCH &&
	       place->launcher != LAUNCHER_JAX && place->launcher != LAUNCHER_KUBERNETES;
}

void launched_prepare(const struct record_result *result, struct inherited *inherited)
{
	signals_blocked_for_command(&inherited->blocked_signals);
	getrlimit(RLIMIT_NOFILE, &inherited->open_files);
	leave_all_signals_to_command(&result->command);
	launch_leave_cpus_to_command();
}

int launched_carry_on(char **command, bool stdout_is_taken, const struct inherited *inherited,
		      struct record_result *result, struct error *error)
{
	/* The launcher is ending the job. */
	if (!result->command && result->interruption.number)
		return -EINTR;

	pid_t pid = result->command ?: launch_at_once(command, inherited, stdout_is_taken, error);

	if (pid < 0)
		return pid;
	result->command = pid;
	warn_user("%s: %s",
		  result->started ? "this rank's output is incomplete"
				  : "this rank is not recorded",
		  error->text);
	return 0;
}
