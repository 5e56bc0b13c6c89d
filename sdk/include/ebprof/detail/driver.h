/*
 * The program's end of messages.h. It needs no feature macro, installs no handler, starts no
 * thread and keeps no child: between start and stop there is only a socket.
 */
#ifndef EBPROF_DETAIL_DRIVER_H
#define EBPROF_DETAIL_DRIVER_H

#include <stdarg.h>
#include <stdio.h>

#define EBPROF_DRIVER static inline __attribute__((unused))
#define EBPROF_DRIVER_NAME_(id) ebprof_capture_##id
#define EBPROF_DRIVER_NAME(id) EBPROF_DRIVER_NAME_(id)

/* Called when a signal may have come. If it returns true, the capture is left to end alone. */
typedef int ebprof_driver_gives_up(void);

/* NOLINTBEGIN(cert-dcl50-cpp): this is C too */
__attribute__((format(printf, 2, 3))) EBPROF_DRIVER int
ebprof_driver_fail(struct ebprof_capture *capture, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vsnprintf(capture->error, sizeof(capture->error), format, values);
	va_end(values);
	return -1;
}
/* NOLINTEND(cert-dcl50-cpp) */

#if defined(EBPROF_DISABLE) || !defined(__x86_64__) || !defined(__linux__)

EBPROF_DRIVER int ebprof_driver_stop(struct ebprof_capture *capture, ebprof_driver_gives_up *hook)
{
	(void)capture, (void)hook;
#ifdef EBPROF_DISABLE
	return 0;
#else
	return ebprof_driver_fail(capture, "ebprof records only on x86-64 Linux");
#endif
}

EBPROF_DRIVER int ebprof_driver_start(struct ebprof_capture *capture, const char *logdir,
				      const struct ebprof_capture_options *options,
				      ebprof_driver_gives_up *hook)
{
	(void)logdir, (void)options;
	return ebprof_driver_stop(capture, hook);
}

EBPROF_DRIVER void ebprof_driver_disown(struct ebprof_capture *capture)
{
	(void)capture;
}

#else

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "messages.h"

#define EBPROF_DRIVER_MOST_ARGUMENTS 1024
#define EBPROF_DRIVER_DUPFD_CLOEXEC 1030 /* strict C hides its name */

/* Under a name of its own, so that it cannot clash with the program's declaration. */
extern char **ebprof_environ __asm__("environ");

/* 0 if it is closed. A program that closes all descriptors may have given the number to another. */
EBPROF_DRIVER unsigned long ebprof_driver_inode(int descriptor)
{
	struct stat status;

	return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

EBPROF_DRIVER void ebprof_driver_close(struct ebprof_capture *capture)
{
	if (capture->owner && ebprof_driver_inode(capture->socket) == capture->socket_inode)
		close(capture->socket);
	capture->owner = 0;
}

/* A forked child has a copy of its parent's capture, which is not its to stop. */
EBPROF_DRIVER void ebprof_driver_disown(struct ebprof_capture *capture)
{
	if (capture->owner != getpid())
		ebprof_driver_close(capture);
}

/* It fails at once if the program has reaped it already, or ignores SIGCHLD. */
EBPROF_DRIVER void ebprof_driver_reap(int pid)
{
	while (pid > 0 && waitpid(pid, NULL, 0) < 0 && errno == EINTR)
		;
}

/* Reads up to a NUL. Returns 1, or 0 at the end, or -1 if the hook gave up. */
EBPROF_DRIVER int ebprof_driver_read(int descriptor, char *text, size_t size,
				     ebprof_driver_gives_up *hook)
{
	size_t length = 0;

	text[0] = '\0';
	/* For a signal that came between two waits. */
	if (hook && hook())
		return -1;
	for (;;) {
		char byte = '\0';
		long got = read(descriptor, &byte, 1);

		if (got < 0 && errno == EINTR) {
			if (hook && hook())
				return -1;
		} else if (got <= 0 || !byte) {
			return got > 0;
		} else if (length + 1 < size) {
			text[length++] = byte;
			text[length] = '\0';
		}
	}
}

EBPROF_DRIVER void ebprof_driver_warn(struct ebprof_capture *capture, const char *text)
{
	size_t used = strlen(capture->warnings), length = strlen(text);

	if (used + length + 2 > sizeof(capture->warnings))
		return;
	memcpy(capture->warnings + used, text, length + 1);
	memcpy(capture->warnings + used + length, "\n", 2);
}

/* Takes messages until the recording has begun, or is over. */
EBPROF_DRIVER int ebprof_driver_listen(struct ebprof_capture *capture, ebprof_driver_gives_up *hook)
{
	char message[1 + sizeof(capture->folder)] = "";
	int adopted = 0, got;

	while ((got = ebprof_driver_read(capture->socket, message, sizeof(message), hook)) > 0) {
		if (message[0] == EBPROF_MESSAGE_WARNING)
			ebprof_driver_warn(capture, message + 1);
		if (message[0] == EBPROF_MESSAGE_ADOPTED)
			adopted = (int)strtol(message + 1, NULL, 10);
		if (message[0] == EBPROF_MESSAGE_ERROR || message[0] == EBPROF_MESSAGE_DONE)
			break;
		if (message[0] == EBPROF_MESSAGE_RECORDING) {
			memcpy(capture->folder, message + 1, sizeof(capture->folder));
			return 0;
		}
	}
	/* Closing would not be enough while a forked child has the socket too. */
	shutdown(capture->socket, SHUT_RDWR);
	ebprof_driver_close(capture);
	if (got < 0)
		return ebprof_driver_fail(capture, "interrupted; ebprof ends by itself");
	if (!got)
		return ebprof_driver_fail(capture, "ebprof was killed; any capture that it had "
						   "begun is kept, without its traces");
	ebprof_driver_reap(adopted);
	if (message[0] == EBPROF_MESSAGE_ERROR)
		return ebprof_driver_fail(capture, "%.1270s", message + 1);
	return 0;
}

/* The environment of a set-user-ID program is its caller's choice, and must not pick what runs. */
EBPROF_DRIVER const char *ebprof_driver_setting(const char *given, const char *variable)
{
	const char *value = given || getauxval(AT_SECURE) ? given : getenv(variable);

	return value ? value : "";
}

/* Returns an errno. posix_spawn copies no page tables, and runs no fork handlers. */
EBPROF_DRIVER int ebprof_driver_spawn(struct ebprof_capture *capture, const char **words, int *pid)
{
	posix_spawn_file_actions_t actions;
	union {
		const char **given;
		char *const *taken;
	} argv;
	/* A set-user-ID program's caller must not choose, say, who owns the files. */
	char *nothing = NULL, **variables = getauxval(AT_SECURE) ? &nothing : ebprof_environ;
	int ends[2], failure;

	argv.given = words;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
		return errno;
	/* In a program with no standard output, what it prints must not reach the socket. */
	for (int i = 0; i < 2; i++) {
		int low = ends[i];

		if (low > STDERR_FILENO)
			continue;
		ends[i] = fcntl(low, EBPROF_DRIVER_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		close(low);
	}
	failure = ends[0] < 0 || ends[1] < 0 ? EMFILE : posix_spawn_file_actions_init(&actions);
	if (!failure) {
		for (int standard = 0; standard <= STDERR_FILENO && !failure; standard++)
			failure = posix_spawn_file_actions_adddup2(&actions, ends[1], standard);
		if (!failure)
			failure =
				posix_spawnp(pid, words[0], &actions, NULL, argv.taken, variables);
		posix_spawn_file_actions_destroy(&actions);
	}
	close(ends[1]);
	capture->owner = getpid();
	capture->socket = ends[0];
	capture->socket_inode = ebprof_driver_inode(ends[0]);
	if (failure)
		ebprof_driver_close(capture);
	return failure;
}

/* What comes before the first NUL is not ebprof's answer, and may say why there is none. */
EBPROF_DRIVER int ebprof_driver_greet(struct ebprof_capture *capture, const char *program, int pid,
				      ebprof_driver_gives_up *hook)
{
	char said[512];
	int got = ebprof_driver_read(capture->socket, said, sizeof(said), hook);

	if (got <= 0)
		ebprof_driver_close(capture);
	ebprof_driver_reap(pid);
	if (got > 0)
		return ebprof_driver_listen(capture, hook);
	said[strcspn(said, "\n")] = '\0';
	return ebprof_driver_fail(capture,
				  "'%.500s' did not answer as ebprof does%s%s; set EBPROF_PROGRAM "
				  "to an ebprof that runs here and is as new as this program",
				  program, said[0] ? ", and said: " : "", said);
}

EBPROF_DRIVER int ebprof_driver_start(struct ebprof_capture *capture, const char *logdir,
				      const struct ebprof_capture_options *options,
				      ebprof_driver_gives_up *hook)
{
	const char *program =
		ebprof_driver_setting(options ? options->program : NULL, "EBPROF_PROGRAM");
	const char *const *more = options ? options->arguments : NULL;
	const char *words[EBPROF_DRIVER_MOST_ARGUMENTS + 6];
	char own_pid[16];
	int count = 0, pid = 0, failure;

	ebprof_driver_disown(capture);
	if (capture->owner)
		return ebprof_driver_fail(capture, "this capture is running; stop it first");
	capture->folder[0] = capture->error[0] = capture->warnings[0] = '\0';
	if (!logdir || !logdir[0])
		return ebprof_driver_fail(capture, "the logdir is empty; name a folder");
	if (program[0] != '/' && getauxval(AT_SECURE))
		return ebprof_driver_fail(capture, "a set-user-ID program must give ebprof's "
						   "absolute path, in the option `program`");
	snprintf(own_pid, sizeof(own_pid), "%d", getpid());
	words[count++] = program[0] ? program : "ebprof";
	words[count++] = EBPROF_DRIVEN_COMMAND;
	words[count++] = own_pid;
	words[count++] = logdir;
	words[count++] = ebprof_driver_setting(options ? options->server : NULL, "EBPROF_SERVER");
	for (int i = 0; more && more[i]; i++) {
		if (i == EBPROF_DRIVER_MOST_ARGUMENTS)
			return ebprof_driver_fail(capture, "over %d arguments; end them with NULL",
						  i);
		words[count++] = more[i];
	}
	words[count] = NULL;
	failure = ebprof_driver_spawn(capture, words, &pid);
	if (failure)
		return ebprof_driver_fail(
			capture,
			"cannot run '%.900s': %s; put the ebprof program in PATH, "
			"or set EBPROF_PROGRAM to its path",
			words[0], strerror(failure));
	return ebprof_driver_greet(capture, words[0], pid, hook);
}

EBPROF_DRIVER int ebprof_driver_stop(struct ebprof_capture *capture, ebprof_driver_gives_up *hook)
{
	ebprof_driver_disown(capture);
	if (!capture->owner)
		return ebprof_driver_fail(capture, "this process has not started this capture, or "
						   "has stopped it already");
	if (ebprof_driver_inode(capture->socket) != capture->socket_inode) {
		capture->owner = 0;
		return ebprof_driver_fail(capture, "the program closed the capture's descriptor, "
						   "which ended it early; its files are kept");
	}
	capture->error[0] = '\0';
	send(capture->socket, "", 1, MSG_NOSIGNAL);
	return ebprof_driver_listen(capture, hook);
}

#endif

EBPROF_DRIVER struct ebprof_capture
ebprof_driver_begin_block(const char *logdir, const struct ebprof_capture_options *options)
{
	struct ebprof_capture capture = EBPROF_CAPTURE_INIT;

	ebprof_driver_start(&capture, logdir, options, NULL);
	return capture;
}

EBPROF_DRIVER void ebprof_driver_end_block(struct ebprof_capture *capture)
{
	ebprof_driver_disown(capture);
	if (capture->owner)
		ebprof_driver_stop(capture, NULL);
	if (capture->error[0])
		fprintf(stderr, "ebprof: %s\n", capture->error);
}

#endif
