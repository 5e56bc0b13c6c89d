#include "driven/driven.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "base/vec.h"
#include "driven/collector.h"
#include "driven/logdir.h"
#include "record/features.h"

/* The program reads only as it starts and stops, so these must fit in the socket's buffer. */
#define MOST_WARNINGS 32

struct session {
	char *pid_text, *logdir, *server, **options;
	pid_t pid;
	int socket, pid_fd, signal_fd;
	unsigned warnings;
};

static void tell(const struct session *session, enum ebprof_message kind, const char *text)
{
	char *message = xasprintf("%c%s", kind, text);

	io_write(session->socket, message, strlen(message) + 1);
	free(message);
}

static void pass_warning(void *context, const char *text)
{
	struct session *session = context;

	if (session->warnings++ < MOST_WARNINGS)
		tell(session, EBPROF_MESSAGE_WARNING, text);
}

/* A rank is often bound to one CPU, which the collector must not take from it. */
static void shed_inherited(void)
{
	cpu_set_t every_cpu;

	closefrom(STDERR_FILENO + 1);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	memset(&every_cpu, 0xff, sizeof(every_cpu));
	sched_setaffinity(0, sizeof(every_cpu), &every_cpu);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	unsetenv("LD_PRELOAD");
	/* Under a set-user-ID program, exec would otherwise clear the collector's death signal. */
	(void)!setregid(getegid(), -1);
	(void)!setreuid(geteuid(), -1);
}

/*
 * Out of the program's family, where wait() would find it and the agent would have to mind it, and
 * out of its session, where Ctrl-C would. Returns as fork does.
 */
static pid_t detach(struct session *session)
{
	sigset_t ending;

	shed_inherited();
	setsid();
	session->pid_fd = (int)syscall(SYS_pidfd_open, session->pid, 0);

	pid_t child = fork();

	if (child)
		return child;
	/* SIGUSR1, as from pkill, is meant for a flight recorder. */
	signal(SIGUSR1, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_SETMASK, &ending, NULL);
	session->signal_fd = signalfd(-1, &ending, SFD_CLOEXEC);
	session->socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int standard = 0; standard <= STDERR_FILENO; standard++)
		dup2(nothing, standard);
	io_write(session->socket, "", 1);
	return 0;
}

/* The lock is on a folder that lasts as long as the process, and that no other user can open. */
static int lock_process(const struct session *session, int *fd, struct error *error)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/fd", session->pid);
	*fd = open(path, O_RDONLY | O_CLOEXEC);
	if (*fd >= 0 && flock(*fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
		return error_set(error, EBUSY,
				 "this process is recording itself already; stop that capture, or "
				 "wait for it to end");
	return 0;
}

static int check_options(char **options, struct error *error)
{
	for (; *options; options++)
		if (strcmp(*options, "--") == 0 || strcmp(*options, "-o") == 0 ||
		    strncmp(*options, "--output", strlen("--output")) == 0)
			return error_set(
				error, EINVAL,
				"'%s' cannot be given here: the program is the target, and "
				"the logdir the output",
				*options);
	return 0;
}

static int start(const struct session *session, const char *output, struct collector *collector,
		 struct error *error)
{
	VEC(char *) argv = { 0 };

	vec_push(&argv, "ebprof");
	vec_push(&argv, *session->server ? "remote" : "record");
	if (*session->server) {
		vec_push(&argv, session->server);
		vec_push(&argv, "--local-pids");
	}
	vec_push(&argv, "--pid");
	vec_push(&argv, session->pid_text);
	vec_push(&argv, "-o");
	vec_push(&argv, (char *)output);
	for (char **option = session->options; *option; option++)
		vec_push(&argv, *option);
	vec_push(&argv, NULL);

	int failure = collector_start(collector, argv.items, error);

	vec_free(&argv);
	return failure;
}

/* Returns whether the program has asked for the end, has gone, or this process is to end. */
static bool wait_for_either(const struct session *session, bool is_over, int collector_fd,
			    bool *has_said)
{
	struct pollfd waits[] = { { collector_fd, POLLIN },
				  { session->socket, POLLIN },
				  { session->pid_fd, POLLIN },
				  { session->signal_fd, POLLIN } };

	poll(waits, is_over ? 1 : ARRAY_SIZE(waits), -1);
	*has_said = waits[0].revents;
	return waits[1].revents || waits[2].revents || waits[3].revents;
}

static void follow(const struct session *session, struct collector *collector, const char *output)
{
	bool is_over = false, has_said;

	while (collector->errors_fd >= 0) {
		bool was_recording = collector->is_recording;

		if (wait_for_either(session, is_over, collector->errors_fd, &has_said)) {
			is_over = true;
			collector_stop(collector);
		}
		if (has_said)
			collector_read(collector);
		if (collector->is_recording && !was_recording)
			tell(session, EBPROF_MESSAGE_RECORDING, output);
	}
}

/* The collector's own remedies are for someone at a shell. */
static void add_remedies(const struct session *session, struct error *error)
{
	struct error cause = *error;

	if (*session->server && error->usage)
		error_set(
			error, EINVAL,
			"%.800s. With a server, the options are those of 'ebprof remote', and its "
			"own command line says what to record",
			cause.text);
	else if (!*session->server && features_check_privileges(&cause) != 0 &&
		 strcmp(cause.text, error->text) == 0)
		error_set(
			error, EPERM,
			"%.600s. Or have root run 'ebprof serve' for this process, and set "
			"EBPROF_SERVER to its HOST:PORT; or attach from outside with 'sudo ebprof "
			"--pid PID'",
			cause.text);
}

static int capture(struct session *session, bool *has_recorded, struct error *error)
{
	struct collector collector = { .warn = pass_warning, .context = session };
	struct logdir *logdir = NULL;
	struct error warning;
	int lock = -1;
	int failure = check_options(session->options, error) ?: lock_process(session, &lock, error);

	failure = failure ?: logdir_open(session->logdir, &logdir, error);
	failure = failure ?: start(session, logdir_output(logdir), &collector, error);
	if (!failure) {
		follow(session, &collector, logdir_output(logdir));
		failure = collector_wait(&collector, error);
	}
	if (failure)
		add_remedies(session, error);
	*has_recorded = collector.is_recording;
	if (*has_recorded && logdir_publish(logdir, &warning) != 0)
		tell(session, EBPROF_MESSAGE_WARNING, warning.text);
	logdir_close(logdir);
	if (lock >= 0)
		close(lock);
	return failure;
}

static void serve_program(struct session *session)
{
	struct error error = { 0 };
	bool has_recorded, ignored;
	int failure = capture(session, &has_recorded, &error);
	char own[16];

	/* The pid that it may have to wait for must still be this process's then. */
	if (has_recorded)
		wait_for_either(session, false, -1, &ignored);
	snprintf(own, sizeof(own), "%d", getpid());
	if (getppid() == session->pid)
		tell(session, EBPROF_MESSAGE_ADOPTED, own);
	tell(session, failure ? EBPROF_MESSAGE_ERROR : EBPROF_MESSAGE_DONE,
	     failure ? error.text : "");
}

int command_driven(char **argv, struct error *error)
{
	int type;

	if (!argv[1] || !argv[2] || !argv[3] ||
	    getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) }) != 0)
		return error_usage(error, "'" EBPROF_DRIVEN_COMMAND "' is for <ebprof/capture.h> "
					  "and the Python package; see 'ebprof --help'");

	struct session session = { argv[1], argv[2], argv[3], argv + 4,
				   .pid = (pid_t)strtol(argv[1], NULL, 10) };
	pid_t first = getpid(), child = detach(&session);

	if (child < 0)
		return error_set(error, errno, "cannot start: %s; check the limits with ulimit -a",
				 strerror(errno));
	/* Only once that has gone is it known who adopts this one. */
	while (!child && getppid() == first)
		usleep(200);
	if (!child)
		serve_program(&session);
	return 0;
}
