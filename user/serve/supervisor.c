/* Starts and outlives the network process and the workers, one of each at a time. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/temporary.h"
#include "base/text.h"
#include "serve/listener.h"
#include "serve/network/network.h"
#include "serve/worker.h"
#include "target/launch.h"

#define RESTART_INTERVAL NS_PER_S
/* For the last product to be made and sent. */
#define LEAVING_PATIENCE (60 * NS_PER_S)
#define TICK_MS 100
/* Orders, and lines of the network process, so that no caller can fill the log. */
#define RATION_BURST 100
#define RATION_INTERVAL NS_PER_S

struct ration {
	uint64_t whole_at; /* when a full burst is allowed again */
};

struct supervisor {
	const struct serve_plan *plan;
	struct serve_result *result;
	struct allowed allowed;
	struct listener listener;
	struct inherited inherited;
	int signals;
	int channel, log; /* of the network process */
	pid_t network, worker;
	uint32_t serial; /* of the worker's order */
	bool is_broken;  /* the channel is not to be read again */
	uint64_t next_restart;
	uint64_t leave_by; /* 0 while it serves */
	struct ration orders, lines;
	uint64_t lines_left_out;
};

static bool ration_allows(const struct ration *ration)
{
	return ration->whole_at <= clock_now() + (RATION_BURST - 1) * RATION_INTERVAL;
}

static void ration_use(struct ration *ration)
{
	uint64_t now = clock_now();

	ration->whole_at = MAX(ration->whole_at, now) + RATION_INTERVAL;
}

static void close_links(struct supervisor *supervisor)
{
	if (supervisor->channel >= 0)
		close(supervisor->channel);
	if (supervisor->log >= 0)
		close(supervisor->log);
	supervisor->channel = supervisor->log = -1;
}

static void explain_sandbox(const struct sandbox *sandbox)
{
	if (!sandbox->has_no_root)
		warn_user("the network process keeps root's user or group, with no capabilities; "
			  "give ebprof CAP_SETUID and CAP_SETGID");
	if (!sandbox->has_no_files)
		warn_user("the network process keeps its root folder, though it can open nothing; "
			  "give ebprof CAP_SYS_CHROOT");
	if (!sandbox->has_filter)
		warn_user(
			"the network process has no seccomp filter, since the kernel refused one");
}

/* It has taken no connection yet, so this one message can be believed. */
static int await_greeting(struct supervisor *supervisor, struct error *error)
{
	struct greeting greeting;

	if (recv(supervisor->channel, &greeting, sizeof(greeting), 0) != sizeof(greeting))
		return error_set(error, EIO, "the network process ended as it started; see dmesg");
	if (greeting.failure)
		*error = greeting.error;
	else if (!supervisor->next_restart)
		explain_sandbox(&greeting.sandbox);
	return greeting.failure;
}

static int start_network(struct supervisor *supervisor, struct error *error)
{
	int channel[2] = { -1, -1 }, log[2] = { -1, -1 };
	pid_t pid = -1;

	close_links(supervisor);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) == 0 &&
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, log) == 0)
		pid = fork();
	if (pid == 0) {
		dup2(log[1], STDERR_FILENO);
		network_run(&supervisor->listener, channel[1], supervisor->serial);
	}

	int failure = pid < 0 ? errno : 0;

	supervisor->channel = channel[0];
	supervisor->log = log[0];
	supervisor->is_broken = false;
	close(channel[1]);
	close(log[1]);
	if (failure)
		return error_set(error, failure,
				 "cannot start a process: %s; check the limits with ulimit -a",
				 strerror(failure));
	supervisor->network = pid;
	failure = await_greeting(supervisor, error);
	supervisor->next_restart = clock_now() + RESTART_INTERVAL;
	return failure;
}

static void mention_lines_left_out(struct supervisor *supervisor)
{
	if (supervisor->lines_left_out)
		fprintf(stderr, "network: too many lines; left out at least %llu\n",
			(unsigned long long)supervisor->lines_left_out);
	supervisor->lines_left_out = 0;
}

static void relay_log(struct supervisor *supervisor)
{
	char line[2048];
	ssize_t size = recv(supervisor->log, line, sizeof(line) - 1, 0);

	if (size <= 0) {
		close(supervisor->log);
		supervisor->log = -1;
		return;
	}
	if (!ration_allows(&supervisor->lines)) {
		supervisor->lines_left_out++;
		return;
	}
	ration_use(&supervisor->lines);
	mention_lines_left_out(supervisor);
	line[size - (line[size - 1] == '\n')] = '\0';

	char *safe = text_for_terminal(line);

	fprintf(stderr, "network: %s\n", safe);
	free(safe);
}

/* `trouble` is NULL if it ended as it should. */
static void report_worker_gone(struct supervisor *supervisor, const char *trouble)
{
	struct news news = { NEWS_WORKER_GONE, supervisor->serial, .status = RPC_INTERNAL };

	error_set(&news.error, 0,
		  "the recorder ended early (%s); the target is released, so ask again",
		  trouble ?: "without a result");
	if (trouble)
		warn_user("capture %u: %s", supervisor->serial, news.error.text);
	supervisor->worker = 0;
	news_send(supervisor->channel, &news, -1);
}

static void take_request(struct supervisor *supervisor)
{
	struct request request;
	pid_t self = getpid();

	if (!request_receive(supervisor->channel, &request)) {
		supervisor->is_broken = true;
		kill(supervisor->network, SIGKILL);
		return;
	}
	/* Any other was for a worker that has died. */
	if (request.kind != REQUEST_ORDER)
		return;
	supervisor->serial = request.serial;
	if (supervisor->leave_by) {
		struct news news = { NEWS_FAILED, request.serial, 0, RPC_UNAVAILABLE, { LEAVING } };

		news_send(supervisor->channel, &news, -1);
		return;
	}
	ration_use(&supervisor->orders);
	supervisor->worker = fork();
	if (supervisor->worker < 0)
		report_worker_gone(supervisor, strerror(errno));
	else if (supervisor->worker == 0) {
		close(supervisor->listener.fd);
		close(supervisor->signals);
		close(supervisor->log);
		if (!child_follow_parent(self, SIGKILL))
			_exit(1);
		prctl(PR_SET_NAME, "ebprof-record", 0, 0, 0);
		worker_run(supervisor->plan, &supervisor->allowed, &request, supervisor->channel);
	}
}

static void begin_leaving(struct supervisor *supervisor)
{
	supervisor->leave_by = clock_now() + LEAVING_PATIENCE;
	news_send(supervisor->channel, &(struct news){ NEWS_LEAVING }, -1);
	if (supervisor->worker)
		kill(supervisor->worker, SIGTERM);
}

static const char *trouble_of(int status)
{
	if (WIFSIGNALED(status))
		return strsignal(WTERMSIG(status));
	return WEXITSTATUS(status) ? "out of memory, threads or descriptors" : NULL;
}

static void reap(struct supervisor *supervisor)
{
	siginfo_t command = { 0 };
	int status;

	if (supervisor->worker && waitpid(supervisor->worker, &status, WNOHANG) > 0)
		report_worker_gone(supervisor, trouble_of(status));
	if (supervisor->network && waitpid(supervisor->network, &status, WNOHANG) > 0) {
		supervisor->network = 0;
		if (!supervisor->leave_by)
			warn_user("the network process ended (%s), and is started again",
				  trouble_of(status) ?: "by itself");
	}
	if (supervisor->result->command && !supervisor->leave_by &&
	    waitid(P_PID, supervisor->result->command, &command, WEXITED | WNOHANG | WNOWAIT) ==
		    0 &&
	    command.si_pid)
		begin_leaving(supervisor);
}

static void take_signal(struct supervisor *supervisor)
{
	struct signalfd_siginfo caught;

	if (read(supervisor->signals, &caught, sizeof(caught)) != sizeof(caught))
		return;
	if (caught.ssi_signo != SIGINT && caught.ssi_signo != SIGTERM &&
	    caught.ssi_signo != SIGHUP) {
		reap(supervisor);
	} else if (supervisor->result->interruption.number) {
		supervisor->leave_by = clock_now();
	} else {
		supervisor->result->interruption =
			(struct interruption){ (int)caught.ssi_signo,
					       caught.ssi_code == SI_KERNEL };
		begin_leaving(supervisor);
	}
}

static int supervise(struct supervisor *supervisor, struct error *error)
{
	for (;;) {
		bool is_alone = !supervisor->network && !supervisor->worker;
		bool pauses = !supervisor->leave_by && !ration_allows(&supervisor->orders);
		bool reads = supervisor->network && !supervisor->worker && !supervisor->is_broken &&
			     !pauses;

		if (supervisor->leave_by && (is_alone || clock_now() >= supervisor->leave_by))
			return 0;
		if (is_alone && clock_now() >= supervisor->next_restart) {
			int failure = start_network(supervisor, error);

			if (failure)
				return failure;
			continue;
		}

		struct pollfd waits[] = { { supervisor->log, POLLIN },
					  { reads ? supervisor->channel : -1, POLLIN },
					  { supervisor->signals, POLLIN } };

		poll(waits, ARRAY_SIZE(waits),
		     is_alone || pauses || supervisor->leave_by ? TICK_MS : -1);
		if (waits[0].revents)
			relay_log(supervisor);
		if (waits[1].revents)
			take_request(supervisor);
		if (waits[2].revents)
			take_signal(supervisor);
	}
}

static int catch_signals(struct supervisor *supervisor, struct error *error)
{
	sigset_t caught;

	signal(SIGCHLD, SIG_DFL);
	supervisor->signals = signals_catch(&supervisor->inherited.blocked_signals);
	sigemptyset(&caught);
	sigaddset(&caught, SIGCHLD);
	sigprocmask(SIG_BLOCK, &caught, NULL);
	sigprocmask(SIG_BLOCK, NULL, &caught);
	if (supervisor->signals < 0 || signalfd(supervisor->signals, &caught, 0) < 0)
		return error_set(error, errno, "cannot start: %s; check the limits with ulimit -a",
				 strerror(errno));
	return 0;
}

static int run_command(struct supervisor *supervisor, struct error *error)
{
	struct launch *launch = NULL;

	getrlimit(RLIMIT_NOFILE, &supervisor->inherited.open_files);

	int pid = launch_new(supervisor->plan->options->command, &supervisor->inherited, &launch,
			     error)
			  ?: launch_fork(launch, false, error);
	int failure = pid < 0 ? pid : launch_release(launch, error);

	launch_free(launch);
	if (!failure)
		identities_add(&supervisor->allowed.named, supervisor->result->command = pid);
	return failure;
}

static void announce(const struct supervisor *supervisor)
{
	const struct listener *listener = &supervisor->listener;

	if (!listener->is_loopback && !listener->tls)
		warn_user("with --insecure, anyone who reaches this port can record the targets");
	fprintf(stderr, "listening on %s%s\n", listener->address.text,
		listener->tls ? " with mutual TLS" : "");
}

static int set_up(struct supervisor *supervisor, struct error *error)
{
	const struct record_options *options = supervisor->plan->options;
	int trial = temporary_open(error);

	if (trial < 0)
		return trial;
	close(trial);
	vec_for_each(pid, &options->pids)
		if (!identities_add(&supervisor->allowed.named, *pid))
			return error_set(error, ESRCH, "process %d has ended; give another", *pid);
	fflush(NULL);

	int failure = listener_open(&supervisor->listener, supervisor->plan, error)
			      ?: catch_signals(supervisor, error)
				 ?: start_network(supervisor, error);

	if (!failure && options->command)
		failure = run_command(supervisor, error);
	if (!failure)
		announce(supervisor);
	return failure;
}

static void end_child(pid_t pid)
{
	if (pid > 0 && kill(pid, SIGKILL) == 0)
		waitpid(pid, NULL, 0);
}

int serve_run(const struct serve_plan *plan, struct serve_result *result, struct error *error)
{
	struct supervisor supervisor = { plan,          result,        { plan->options }, { -1 },
					 .signals = -1, .channel = -1, .log = -1 };
	int failure = set_up(&supervisor, error) ?: supervise(&supervisor, error);

	mention_lines_left_out(&supervisor);
	end_child(supervisor.worker);
	close_links(&supervisor);
	end_child(supervisor.network);
	listener_close(&supervisor.listener);
	if (supervisor.signals >= 0)
		signals_release(&supervisor.signals, &supervisor.inherited.blocked_signals);
	vec_free(&supervisor.allowed.named);
	return failure;
}
