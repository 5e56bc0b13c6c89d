#include "inject/tracer.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/units.h"

#define STACK_SIZE (1 << 20)
#define POLL_NS 1000000

struct errand {
	int (*work)(void *context);
	void *context;
	uint64_t limit_ns;
	pid_t parent;
	int result;
};

static int run_errand(void *argument)
{
	struct errand *errand = argument;
	sigset_t alarm_only;

	if (!child_follow_parent(errand->parent, SIGKILL))
		return 0;
	prctl(PR_SET_NAME, TRACER_NAME);
	/* For a read of the target's memory that never returns. */
	signal(SIGALRM, SIG_DFL);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&alarm_only);
	sigaddset(&alarm_only, SIGALRM);
	sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
	alarm(errand->limit_ns / NS_PER_S + 1);
	/* While this waits for a CPU, so does the thread that it holds. */
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) != 0)
		setpriority(PRIO_PROCESS, 0, -20);
	errand->result = errand->work(errand->context);
	return 0;
}

int tracer_run(int (*work)(void *context), void *context, uint64_t limit_ns)
{
	struct errand errand = { work, context, limit_ns, getpid(), -ECHILD };
	char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	sigset_t all, before;

	if (stack == MAP_FAILED)
		return -ECHILD;
	/* Ctrl-Z must not stop it while it holds a thread. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	/* With no exit signal, only a wait with __WCLONE sees it. */
	pid_t pid = clone(run_errand, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK | CLONE_FILES,
			  &errand);

	if (pid > 0)
		waitpid(pid, NULL, __WCLONE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	munmap(stack, STACK_SIZE);
	return errand.result;
}

int tracer_request(int request, pid_t tid, long data)
{
	return ptrace(request, tid, NULL, data) == 0 ? 0 : -errno;
}

int tracer_seize(pid_t tid)
{
	return tracer_request(PTRACE_SEIZE, tid, TRACER_OPTIONS);
}

static int classify(int status, struct stop *stop)
{
	int number = status & 0xff, event = status >> 8;

	if (event == PTRACE_EVENT_STOP && number != SIGTRAP)
		return -EINTR;
	if (event == PTRACE_EVENT_EXEC)
		return -ESRCH;
	if (event)
		*stop = (struct stop){ event == PTRACE_EVENT_STOP ? STOP_INTERRUPT : STOP_CLONE };
	else if (number == (SIGTRAP | 0x80))
		*stop = (struct stop){ STOP_SYSCALL };
	else
		*stop = (struct stop){ STOP_SIGNAL, number };
	return 0;
}

/* A stop that is collected forgets its signal, which would be lost if the tracer died then. */
static bool peek_at(idtype_t type, pid_t tid, int events, siginfo_t *info)
{
	info->si_pid = 0;
	return waitid(type, tid, info, events | __WALL | WNOHANG | WNOWAIT) == 0;
}

int tracer_wait(pid_t tid, uint64_t deadline, struct stop *stop)
{
	siginfo_t info;
	sigset_t child;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	for (;;) {
		bool late = clock_now() >= deadline;

		if (!peek_at(P_PID, tid, WSTOPPED | WEXITED, &info))
			return -ESRCH;
		if (info.si_pid)
			return info.si_code == CLD_TRAPPED ? classify(info.si_status, stop)
							   : -ESRCH;
		/* An exec waits until the threads that it killed have been let go. */
		if (peek_at(P_ALL, 0, WEXITED, &info) && info.si_pid && info.si_code != CLD_TRAPPED)
			return -ESRCH;
		if (late)
			return -ETIMEDOUT;
		sigtimedwait(&child, NULL, &(struct timespec){ 0, POLL_NS });
	}
}

int tracer_step(pid_t tid, uint64_t deadline, struct stop *stop)
{
	if (clock_now() >= deadline)
		return -ETIMEDOUT;
	return tracer_request(PTRACE_SYSCALL, tid, stop->signal)
		       ?: tracer_wait(tid, deadline, stop);
}

uint64_t tracer_rseq_area(pid_t tid)
{
	struct __ptrace_rseq_configuration configuration = { 0 };

	ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof(configuration), &configuration);
	return configuration.rseq_abi_pointer;
}
