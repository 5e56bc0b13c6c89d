#include "cli/record_wait.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/error.h"
#include "target/process.h"

static const pid_t *command_pid;
static bool outlasts_command;

static void on_interrupt(int number, siginfo_t *sender, void *context)
{
	siginfo_t child = { 0 };

	if (number != SIGINT && number != SIGTERM && number != SIGHUP)
		return;
	if ((sender->si_code == SI_KERNEL || outlasts_command) &&
	    waitid(P_PID, *command_pid, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && !child.si_pid)
		return;
	signal(number, SIG_DFL);
	raise(number);
}

static void leave_to_command(int number, const pid_t *command)
{
	struct sigaction action = { .sa_sigaction = on_interrupt,
				    .sa_flags = SA_SIGINFO | SA_RESTART };
	struct sigaction before;

	command_pid = command;
	/* If it is ignored, the command must inherit that. */
	if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
		sigaction(number, &action, NULL);
}

void leave_ctrl_c_to_command(const pid_t *command)
{
	leave_to_command(SIGINT, command);
}

/* The last four only ask a job to do something, such as to save a checkpoint. */
void leave_all_signals_to_command(const pid_t *command)
{
	static const int numbers[] = {
		SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGQUIT
	};

	outlasts_command = true;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		leave_to_command(numbers[i], command);
}

/* A launcher sends SIGTERM to every process. One that is still alive and does not catch it got
 * none. */
static bool was_for_ebprof_alone(pid_t pid, struct interruption interruption)
{
	struct task_status status;

	if (!interruption.number || interruption.typed || outlasts_command)
		return false;
	return interruption.number == SIGINT || task_read_status(pid, &status) != 0 ||
	       !(status.caught_signals >> (interruption.number - 1) & 1);
}

int wait_for_status(const char *name, pid_t pid, struct interruption interruption)
{
	int status = 0;

	fflush(stdout);
	if (process_is_alive(pid))
		fprintf(stderr, "the recording is complete; waiting for pid %d to end\n", pid);
	if (waitpid(pid, &status, 0) < 0)
		return -errno;
	if (WIFEXITED(status) && WEXITSTATUS(status))
		warn_user("%s exited with status %d", name, WEXITSTATUS(status));
	else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGTRAP)
		warn_user("%s ended on SIGTRAP; if it copies or patches its own code, a probe may "
			  "have caused that, so start it alone and use --pid",
			  name);
	else if (WIFSIGNALED(status) && WTERMSIG(status) != interruption.number)
		warn_user("%s ended on signal %d (%s)", name, WTERMSIG(status),
			  strsignal(WTERMSIG(status)));
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void wait_for_command(const char *name, pid_t pid, struct interruption interruption)
{
	fflush(stdout);
	if (process_is_alive(pid) && was_for_ebprof_alone(pid, interruption))
		warn_user("%s is still running, as pid %d", name, pid);
	else
		wait_for_status(name, pid, interruption);
}
