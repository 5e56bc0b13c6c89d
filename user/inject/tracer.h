/*
 * A short-lived process that makes the ptrace calls. Its end lets go of every thread, even one that
 * never stopped, and ebprof's own waits for a command see none of its stops.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* What the kernel leaves as the result of a call that it means to start again. */
#define ERESTARTSYS 512
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define TRACER_NAME "ebprof-inject"
/*
 * Without the first, a thread whose tracer dies at a system call's stop gets SIGTRAP. Without the
 * second, registers meant for one program could be given to the next, which may be setuid.
 */
#define TRACER_OPTIONS (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC)

/*
 * Runs `work` in such a process, which shares this one's memory and descriptors, while the calling
 * thread waits. Returns its result, or -ECHILD if it could not start or was killed.
 */
int tracer_run(int (*work)(void *context), void *context, uint64_t limit_ns);

enum stop_kind {
	STOP_INTERRUPT, /* also a new thread's first */
	STOP_SYSCALL,
	STOP_CLONE,
	STOP_SIGNAL,
};

struct stop {
	enum stop_kind kind;
	int signal; /* to pass on when it goes on; 0 but for STOP_SIGNAL */
};

int tracer_seize(pid_t tid);
/* For the requests that take one number. */
int tracer_request(int request, pid_t tid, long data);
/* -ETIMEDOUT; -ESRCH if a traced thread has ended or called exec; -EINTR if job control stops it.
 */
int tracer_wait(pid_t tid, uint64_t deadline, struct stop *stop);
/* Lets a stopped thread run to its next system call's entry or exit, passing signals on. */
int tracer_step(pid_t tid, uint64_t deadline, struct stop *stop);
/* Where a stopped thread has registered its struct rseq, or 0. */
uint64_t tracer_rseq_area(pid_t tid);
