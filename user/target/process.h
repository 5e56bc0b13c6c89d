/* What /proc says about a live process. Ids are those of ebprof's own pid namespace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

#define MAX_COMMAND_LINE 4096

typedef VEC(pid_t) pid_list;

struct task_status {
	char name[64];
	char state; /* the kernel's letter */
	pid_t pid;
	pid_t inner_tid;         /* what the thread itself gets from gettid() */
	unsigned cpu;            /* where it last ran */
	unsigned priority;       /* the kernel's, where 120 is normal */
	uint64_t cpu_time_ticks; /* of 10 ms */
	uint64_t born_ticks;     /* since the boot */
	uint64_t stack_start;    /* the process's; 0 if it may not be known */
	uint64_t caught_signals; /* signal N is bit N - 1 */
	uint64_t blocked_signals, pending_signals;
	pid_t parent, tracer;
	unsigned threads; /* of its process */
	bool kernel_thread;
	bool shadow_stack;
	bool forked_only; /* it has not run exec since */
	int seccomp_mode; /* SECCOMP_MODE_DISABLED, _STRICT or _FILTER */
};

int task_read_status(pid_t tid, struct task_status *status);

/* Refuses, with the remedy, a pid that is missing, a thread, a kernel thread or a zombie. */
int process_check(pid_t pid, struct error *error);
void process_list_all(pid_list *pids);
void process_list_threads(pid_t pid, pid_list *tids);
/* A thread through which the process's memory can be reached: the main one may have exited. */
pid_t process_live_thread(pid_t pid);
/* False once every thread has exited, and for a kernel thread. */
bool process_is_alive(pid_t pid);
/* Its inode, or 0. With a `pid` of 0, that of ebprof's own. */
uint64_t process_pid_namespace(pid_t pid);
/* The arguments joined by spaces. The caller frees it. */
char *process_command_line(pid_t pid);
int process_read_memory(pid_t tid, uint64_t address, void *data, size_t size);
