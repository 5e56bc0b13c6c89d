#include "driven/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"

static void become_collector(char **argv, int errors_fd, pid_t parent)
{
	sigset_t interrupt;

	/* It takes SIGINT from a signalfd, so a late one stays pending and cannot cut an export. */
	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigprocmask(SIG_SETMASK, &interrupt, NULL);
	signal(SIGUSR1, SIG_DFL);
	dup2(errors_fd, STDERR_FILENO);
	/* Not through /proc/self/exe itself, which would give it the name "exe". */
	if (child_follow_parent(parent, SIGINT))
		execv(realpath("/proc/self/exe", NULL) ?: "/proc/self/exe", argv);
	_exit(error_report(&(struct error){ "cannot run ebprof; check that /proc is mounted" }));
}

int collector_start(struct collector *collector, char **argv, struct error *error)
{
	pid_t own = getpid();
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0 || (collector->pid = fork()) < 0)
		return error_set(error, errno, "cannot start: %s; check the limits with ulimit -a",
				 strerror(errno));
	if (!collector->pid)
		become_collector(argv, ends[1], own);
	close(ends[1]);
	collector->errors_fd = ends[0];
	return 0;
}

static const char *after(const char *line, const char *start)
{
	return strncmp(line, start, strlen(start)) == 0 ? line + strlen(start) : NULL;
}

static void take_line(struct collector *collector, const char *line)
{
	const char *text;

	if (after(line, "recording"))
		collector->is_recording = true;
	else if ((text = after(line, "ebprof: warning: ")))
		collector->warn(collector->context, text);
	else if ((text = after(line, "ebprof: ")))
		strcpy(collector->last_error, text);
}

void collector_read(struct collector *collector)
{
	char bytes[4096];
	ssize_t count = read(collector->errors_fd, bytes, sizeof(bytes));

	for (ssize_t i = 0; i < count; i++) {
		if (bytes[i] == '\n') {
			collector->line[collector->length] = '\0';
			collector->length = 0;
			take_line(collector, collector->line);
		} else if (collector->length + 1 < sizeof(collector->line)) {
			collector->line[collector->length++] = bytes[i];
		}
	}
	if (count <= 0) {
		close(collector->errors_fd);
		collector->errors_fd = -1;
	}
}

void collector_stop(const struct collector *collector)
{
	kill(collector->pid, SIGINT);
}

int collector_wait(struct collector *collector, struct error *error)
{
	int status = 0;

	waitpid(collector->pid, &status, 0);
	if (WIFSIGNALED(status))
		return error_set(
			error, EINTR,
			"ebprof was ended by signal %d (%s); any capture that it had begun "
			"is kept, without its traces",
			WTERMSIG(status), strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status) == 2)
		return error_usage(error, "%s", collector->last_error);
	if (status)
		return error_set(error, EIO, "%s",
				 collector->last_error[0] ? collector->last_error
							  : "ebprof failed; run 'ebprof doctor'");
	if (!collector->is_recording)
		return error_set(error, EINVAL,
				 "ebprof ended without recording; leave out --dry-run and --help");
	return 0;
}
