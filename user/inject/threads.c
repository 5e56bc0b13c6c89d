#include "inject/threads.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include "base/io.h"

#define SAMPLE_PERIOD_NS 20000
#define RUNNING (-2)

struct call {
	long number; /* -1 in a page fault, or RUNNING */
	uint64_t arguments[6];
};

enum rank {
	UNTIMED_WAIT,
	TIMED_WAIT,
	BUSY,
	RANKS
};

static struct call parse_call(const char *text)
{
	struct call call = { RUNNING };
	char *at;

	if (text[0] == 'r')
		return call;
	call.number = text[0] ? strtol(text, &at, 10) : -1;
	for (int i = 0; i < 6 && call.number >= 0; i++)
		call.arguments[i] = strtoull(at, &at, 16);
	return call;
}

/* A timed wait goes on through restart_syscall, which a seccomp filter may forbid. */
static enum rank rank_of(const struct call *call)
{
	switch (call->number) {
	case RUNNING:
		return BUSY;
	case SYS_futex:
		return call->arguments[3] ? TIMED_WAIT : UNTIMED_WAIT;
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_poll:
	case SYS_restart_syscall:
		return TIMED_WAIT;
	default:
		return UNTIMED_WAIT;
	}
}

static bool has_children(pid_t pid, pid_t tid)
{
	char children[8];

	return io_read_text(children, sizeof(children), "/proc/%d/task/%d/children", pid, tid) > 0;
}

/*
 * The kernel drops an ignored signal, such as SIGCHLD, unless the thread that it is meant for is
 * traced. Then it wakes another thread, whose epoll_wait would fail.
 */
static bool is_addressed_by_signals(pid_t pid, pid_t tid)
{
	return tid == pid || has_children(pid, tid);
}

/* A child may end at any moment, so this one is not risked even as a last resort. */
static bool awaits_ignored_sigchld(pid_t tid, const struct task_status *status)
{
	return status->threads > 1 && !(status->caught_signals >> (SIGCHLD - 1) & 1) &&
	       has_children(status->pid, tid);
}

void threads_rank(pid_t pid, bool choosy, pid_list *tids)
{
	pid_list all = { 0 }, ranked[2 * RANKS] = { 0 };

	process_list_threads(pid, &all);
	vec_for_each(tid, &all) {
		bool addressed = is_addressed_by_signals(pid, *tid);
		char text[192] = "";

		if (choosy && addressed && all.count > 1)
			continue;
		io_read_text(text, sizeof(text), "/proc/%d/task/%d/syscall", pid, *tid);

		struct call call = parse_call(text);

		vec_push(&ranked[RANKS * addressed + rank_of(&call)], *tid);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ranked); i++) {
		vec_for_each(tid, &ranked[i])
			vec_push(tids, *tid);
		vec_free(&ranked[i]);
	}
	vec_free(&all);
}

/* Taking a copy of a socket moves it into the taker's network class, in cgroup v1. */
static bool shares_network_class(pid_t tid)
{
	char ours[4096] = "", theirs[4096] = "", *rest = theirs;

	io_read_text(ours, sizeof(ours), "/proc/thread-self/cgroup");
	io_read_text(theirs, sizeof(theirs), "/proc/%d/cgroup", tid);
	for (char *line; (line = strsep(&rest, "\n"));) {
		const char *same = strstr(ours, line);

		if ((strstr(line, "net_cls") || strstr(line, "net_prio")) &&
		    (!same || same[strlen(line)] != '\n'))
			return false;
	}
	return true;
}

static bool socket_wait_restarts(int fd)
{
	struct timeval limit;
	int least;
	socklen_t limit_size = sizeof(limit), least_size = sizeof(least);

	return getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, &limit_size) == 0 && !limit.tv_sec &&
	       !limit.tv_usec &&
	       getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &least, &least_size) == 0 && least <= 1;
}

static bool terminal_wait_restarts(int fd)
{
	struct termios settings;

	return tcgetattr(fd, &settings) == 0 &&
	       (settings.c_lflag & ICANON || settings.c_cc[VMIN] == 1);
}

static bool ask_copy(pid_t pid, int number, bool (*question)(int fd))
{
	int process = (int)syscall(SYS_pidfd_open, pid, 0);
	int fd = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, number, 0);
	bool answer = fd >= 0 && question(fd);

	if (fd >= 0)
		close(fd);
	if (process >= 0)
		close(process);
	return answer;
}

/* By the link's text: to stat the file could wait for a dead server. */
static bool input_wait_restarts(pid_t pid, pid_t tid, int number)
{
	static const char *const simple[] = { "pipe:", "anon_inode:[eventfd]",
					      "anon_inode:[timerfd]", "anon_inode:[signalfd]",
					      "anon_inode:inotify" };
	char path[64], file[32] = "";

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", tid, number);
	if (readlink(path, file, sizeof(file) - 1) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(simple); i++)
		if (strncmp(file, simple[i], strlen(simple[i])) == 0)
			return true;
	if (strncmp(file, "/dev/pts/", 9) == 0)
		return ask_copy(pid, number, terminal_wait_restarts);
	return strncmp(file, "socket:", 7) == 0 && shares_network_class(tid) &&
	       ask_copy(pid, number, socket_wait_restarts);
}

static bool call_polls(long call)
{
	return call == SYS_poll || call == SYS_ppoll || call == SYS_select ||
	       call == SYS_pselect6 || call == SYS_pause || call == SYS_rt_sigsuspend ||
	       call == SYS_wait4 || call == SYS_waitid;
}

static bool call_takes_input(long call)
{
	return call == SYS_read || call == SYS_readv || call == SYS_recvfrom ||
	       call == SYS_recvmsg || call == SYS_accept || call == SYS_accept4;
}

bool call_awaits_event(long call)
{
	return call_polls(call) || call_takes_input(call);
}

/* A stop makes most other calls fail, or return with part of their work done. */
static bool wait_restarts(pid_t pid, pid_t tid, const struct call *call)
{
	int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;

	switch (call->number) {
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
		return true;
	case SYS_futex:
		return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
	case SYS_recvfrom:
	case SYS_recvmsg:
		if (call->arguments[call->number == SYS_recvmsg ? 2 : 3] & MSG_WAITALL)
			return false;
	}
	if (call_takes_input(call->number))
		return input_wait_restarts(pid, tid, (int)call->arguments[0]);
	return call_polls(call->number);
}

bool call_may_be_repeated(long call)
{
	static const long calls[] = {
		SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait,
		SYS_semop,      SYS_semtimedop,  SYS_io_getevents, SYS_io_uring_enter,
		SYS_read,       SYS_readv,       SYS_recvfrom,     SYS_recvmsg,
		SYS_recvmmsg,   SYS_write,       SYS_writev,       SYS_sendto,
		SYS_sendmsg,    SYS_sendmmsg,    SYS_accept,       SYS_accept4,
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (call == calls[i])
			return true;
	return false;
}

/* One that does nothing if ebprof is no longer there to take it. */
static int find_idle_signal(const struct task_status *status)
{
	static const int ignored[] = { SIGURG, SIGWINCH, SIGCHLD };

	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		if (!((status->blocked_signals | status->caught_signals) >> (ignored[i] - 1) & 1))
			return ignored[i];
	return 0;
}

/*
 * It fires only while the thread runs its own code. PTRACE_INTERRUPT could hit it inside a write,
 * which would then return short.
 */
static bool open_timer(struct candidate *thread)
{
	struct perf_event_attr timer = { .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(timer),
					 .config = PERF_COUNT_SW_TASK_CLOCK,
					 .sample_period = SAMPLE_PERIOD_NS,
					 .disabled = true,
					 .exclude_kernel = true };
	struct f_owner_ex owner = { F_OWNER_TID, thread->tid };
	int fd = (int)syscall(SYS_perf_event_open, &timer, thread->tid, -1, -1,
			      PERF_FLAG_FD_CLOEXEC);

	thread->timer = fd;
	return fd >= 0 && fcntl(fd, F_SETOWN_EX, &owner) == 0 &&
	       fcntl(fd, F_SETSIG, thread->idle_signal) == 0 && fcntl(fd, F_SETFL, O_ASYNC) == 0;
}

static const char *find_objection(struct candidate *thread, const struct task_status *status)
{
	struct call call = parse_call(thread->call);

	if (awaits_ignored_sigchld(thread->tid, status))
		return "has a child, whose end during the stop could interrupt another thread; "
		       "give "
		       "the program a thread that sleeps";
	thread->running = call.number == RUNNING;
	if (thread->running) {
		thread->idle_signal = find_idle_signal(status);
		if (!thread->idle_signal)
			return "runs with SIGURG, SIGWINCH and SIGCHLD all blocked or caught";
		return open_timer(thread)
			       ? NULL
			       : "runs, and perf events are not allowed here; check "
				 "kernel.perf_event_paranoid and ebprof's own seccomp filter";
	}
	if (status->state == 'D' || call.number < 0)
		return "is stuck in the kernel";
	if (!wait_restarts(status->pid, thread->tid, &call))
		return "waits in a call that a stop would disturb, such as epoll_wait";
	return NULL;
}

bool thread_consider(pid_t tid, struct candidate *thread, const char **reason)
{
	struct task_status status;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/syscall", tid, tid);
	*thread = (struct candidate){ tid, .timer = -1, .call_file = -1 };
	if (task_read_status(tid, &status) != 0 || !strchr("RSD", status.state))
		return false;
	thread->call_file = open(path, O_RDONLY | O_CLOEXEC);
	if (pread(thread->call_file, thread->call, sizeof(thread->call) - 1, 0) <= 0)
		return false;

	const char *objection = find_objection(thread, &status);

	*reason = objection ?: *reason;
	return !objection;
}

bool thread_is_unchanged(const struct candidate *thread)
{
	char now[sizeof(thread->call)] = "";

	return pread(thread->call_file, now, sizeof(now) - 1, 0) > 0 &&
	       strcmp(now, thread->call) == 0;
}

void thread_forget(struct candidate *thread)
{
	if (thread->timer >= 0)
		close(thread->timer);
	if (thread->call_file >= 0)
		close(thread->call_file);
}
