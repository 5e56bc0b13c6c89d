#include "top/session.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/thread.h"
#include "target/process.h"

#define TRIM_INTERVAL_MS 200
#define RELAY_INTERVAL_MS 50

/* In memory that both processes share. */
struct session_outcome {
	atomic_bool released;
	int failure;
	struct error error;
	struct record_result result;
};

struct request {
	enum {
		REQUEST_CUT,
		REQUEST_NAMES,
		REQUEST_LEAVE
	} kind;
	int slot;
	uint64_t most_bytes;
	struct interruption interruption;
};

struct reply {
	int failure;
	struct rolling_extent extent;
};

struct server {
	struct session *session;
	struct rolling *rolling;
	struct rolling_cut cuts[SESSION_SLOTS];
	struct request last;
};

static struct reply answer(struct server *server, const struct request *request)
{
	struct rolling_cut *cut = &server->cuts[request->slot];
	int fd = server->session->slots[request->slot];

	if (request->kind == REQUEST_NAMES)
		return (struct reply){ rolling_add_names(server->rolling, cut, fd) };
	rolling_wait(server->rolling);

	int failure = rolling_cut(server->rolling, request->most_bytes, fd, cut);

	return (struct reply){ failure == -ENODATA && cut->extent.is_last ? -ESRCH : failure,
			       cut->extent };
}

static void *serve(void *context)
{
	struct server *server = context;
	struct session *session = server->session;
	struct request *request = &server->last;

	for (;;) {
		log_trim(&session->output);
		log_trim(&session->messages);
		if (poll(&(struct pollfd){ session->channel, POLLIN }, 1, TRIM_INTERVAL_MS) <= 0)
			continue;
		if (recv(session->channel, request, sizeof(*request), 0) != sizeof(*request) ||
		    request->kind == REQUEST_LEAVE)
			return NULL;

		struct reply reply = answer(server, request);

		send(session->channel, &reply, sizeof(reply), MSG_NOSIGNAL);
	}
}

static void ignore(int number)
{
}

/*
 * What the terminal sends to the whole job is the view's to act on. Unlike an ignored or a blocked
 * signal, a handler is not passed on to a command.
 */
static void disregard_signals(void)
{
	static const int numbers[] = {
		SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU
	};
	struct sigaction action = { .sa_handler = ignore, .sa_flags = SA_RESTART }, before;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
}

/* Descriptors 0 to 2 are then only for a command to inherit. */
static void divert_streams(const struct session *session, const struct session_plan *plan)
{
	FILE *messages = fdopen(session->messages.fd, "a");
	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (messages) {
		setvbuf(messages, NULL, _IOLBF, 0);
		stderr = messages;
	}
	for (int fd = STDIN_FILENO; plan->takes_terminal && fd <= STDERR_FILENO; fd++)
		if (isatty(fd))
			dup2(fd == STDIN_FILENO || session->output.fd < 0 ? nothing
									  : session->output.fd,
			     fd);
	close(nothing);
}

static _Noreturn void record(struct session *session, const struct session_plan *plan, pid_t view)
{
	struct session_outcome *outcome = session->outcome;
	struct server server = { session, rolling_new(plan->length, plan->options->max_size) };
	struct record_tap *tap = rolling_tap(server.rolling);
	pthread_t thread;

	disregard_signals();
	divert_streams(session, plan);
	tap->end_fd = session->lifeline;
	tap->reader = view;

	int failure = thread_start_deaf(&thread, serve, &server);

	if (failure) {
		outcome->failure =
			error_set(&outcome->error, failure,
				  "cannot start a thread: %s; raise the limit on processes",
				  strerror(-failure));
		_exit(0);
	}
	outcome->failure =
		recorder_run_tapped(plan->options, tap, &outcome->result, &outcome->error);
	outcome->released = true;
	rolling_end(server.rolling);
	pthread_join(thread, NULL);
	for (int slot = 0; slot < SESSION_SLOTS; slot++)
		rolling_cut_free(&server.cuts[slot]);
	rolling_free(server.rolling);
	if (outcome->result.command && server.last.kind == REQUEST_LEAVE)
		plan->wait_for_command(plan->options->command[0], outcome->result.command,
				       server.last.interruption.number
					       ? server.last.interruption
					       : outcome->result.interruption);
	fflush(stderr);
	_exit(0);
}

static bool open_links(struct session *session, int channel[2], int lifeline[2])
{
	void *shared = mmap(NULL, sizeof(*session->outcome), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return false;
	session->outcome = shared;
	for (int slot = 0; slot < SESSION_SLOTS; slot++)
		if ((session->slots[slot] = memfd_create("ebprof-window", MFD_CLOEXEC)) < 0)
			return false;
	return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) == 0 &&
	       socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, lifeline) == 0;
}

int session_start(struct session *session, const struct session_plan *plan, struct error *error)
{
	int channel[2] = { -1, -1 }, lifeline[2] = { -1, -1 };
	pid_t view = getpid();

	*session = (struct session){ { -1 }, { -1 }, { -1, -1 }, 0, !plan->takes_terminal, -1, -1 };

	int failure = log_open_in_memory(&session->messages, error);

	if (!failure && plan->takes_terminal && plan->options->command)
		failure = log_open_on_disk(&session->output, error);
	if (failure)
		return failure;
	fflush(NULL);
	if (!open_links(session, channel, lifeline) || (session->pid = fork()) < 0)
		return error_set(error, errno,
				 "cannot start a process: %s; check the limits with ulimit -a",
				 strerror(errno));

	bool is_recorder = session->pid == 0;

	session->channel = channel[is_recorder];
	session->lifeline = lifeline[is_recorder];
	close(channel[!is_recorder]);
	close(lifeline[!is_recorder]);
	if (is_recorder)
		record(session, plan, view);
	return 0;
}

void session_free(struct session *session, bool keep_output)
{
	const int fds[] = { session->slots[0], session->slots[1], session->channel,
			    session->lifeline };

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	log_close(&session->messages, false);
	log_close(&session->output, keep_output);
	if (session->outcome)
		munmap(session->outcome, sizeof(*session->outcome));
}

static struct reply ask(struct session *session, struct request request)
{
	struct reply reply;
	ssize_t got = send(session->channel, &request, sizeof(request), MSG_NOSIGNAL);

	for (bool waits = got > 0 && session->relays; waits;) {
		waits = poll(&(struct pollfd){ session->channel, POLLIN }, 1, RELAY_INTERVAL_MS) <=
			0;
		log_relay(&session->messages, STDERR_FILENO);
	}
	if (got > 0)
		got = TEMP_FAILURE_RETRY(recv(session->channel, &reply, sizeof(reply), 0));
	return got == sizeof(reply) ? reply : (struct reply){ -ESRCH };
}

int session_cut(struct session *session, int slot, uint64_t most_bytes,
		struct rolling_extent *extent)
{
	struct reply reply = ask(session, (struct request){ REQUEST_CUT, slot, most_bytes });

	*extent = reply.extent;
	return reply.failure;
}

int session_add_names(struct session *session, int slot)
{
	return ask(session, (struct request){ REQUEST_NAMES, slot }).failure;
}

void session_stop(struct session *session)
{
	shutdown(session->lifeline, SHUT_RDWR);
}

void session_leave(struct session *session, struct interruption interruption)
{
	struct request request = { REQUEST_LEAVE, .interruption = interruption };

	session_stop(session);
	send(session->channel, &request, sizeof(request), MSG_NOSIGNAL);
}

bool session_is_over(struct session *session, int *failure, struct error *error)
{
	int status = 0;

	if (waitpid(session->pid, &status, WNOHANG) == 0)
		return false;
	*failure = session->outcome->failure;
	if (*failure)
		*error = session->outcome->error;
	else if (!session->outcome->released && WIFSIGNALED(status))
		*failure = error_set(error, EINTR,
				     "the recorder ended on signal %d (%s); the target is released",
				     WTERMSIG(status), strsignal(WTERMSIG(status)));
	else if (!session->outcome->released)
		*failure =
			error_set(error, EIO, "the recorder ended early; the target is released");
	return true;
}

bool session_has_released(const struct session *session)
{
	return session->outcome->released;
}

pid_t session_command(const struct session *session)
{
	pid_t command = session->outcome ? session->outcome->result.command : 0;

	return command && process_is_alive(command) ? command : 0;
}
