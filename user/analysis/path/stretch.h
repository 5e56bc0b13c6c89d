/* A piece of the critical path: a time in which one thing held one leading thread back. */
#pragma once

#include "analysis/path/kinds.h"
#include "timeline/stacks.h"

struct thread_id {
	uint32_t pid, tid;
};

/* What the thread at the end of the chain of waits was doing. */
enum activity {
	ACTIVITY_UNMEASURED,
	ACTIVITY_RUNNING,
	ACTIVITY_FAULTING,  /* running, in the kernel's code for faults and unmapping */
	ACTIVITY_PREEMPTED, /* subject: the name of the thread, not the job's, that took its CPU */
	ACTIVITY_CROWDED,   /* preempted by one of the job's own threads */
	ACTIVITY_QUEUED,    /* woken, and waiting for a CPU; `other_activity` is its sleep */
	ACTIVITY_THROTTLED, /* by its cgroup's limit */
	ACTIVITY_LOCK,      /* `other` let it go on, or else `subject`, which was not recorded */
	ACTIVITY_GIL,       /* `other` held it */
	ACTIVITY_FILE,      /* subject: the wait's name, such as "fsync /data"; 0 if it was short */
	ACTIVITY_PAGE_IN,   /* the same, for a page fault */
	ACTIVITY_SOCKET,    /* subject: the wait's name, unless the network's judge changes it */
	ACTIVITY_SLEEP,     /* it asked to, or its wait timed out */
	ACTIVITY_OTHER_PROCESS, /* subject: the name of the waker, which was not recorded */
	ACTIVITY_WAITING,       /* for something that was not seen to come */
	ACTIVITY_STOPPED,       /* by a signal or a debugger */
	ACTIVITY_GPU,           /* subject: the work's name */
};

/* Where the time went. Stretches that agree in all of this are added up, so it has no padding. */
struct blame {
	uint32_t kind;     /* an enum verdict_kind */
	uint32_t activity; /* an enum activity */
	struct thread_id thread;
	name_id subject;
	name_id scope;    /* the innermost span on `thread` that is no wait, step or GPU call */
	name_id function; /* where it ran or waited, by a sample of that time */
	/* For a lock or the GIL: the thread that ended the wait, and what it did meanwhile. */
	struct thread_id other;
	uint32_t other_activity;
	uint32_t makes_input; /* whether `thread` was making what the leading thread consumes */
};

/* A sleep on a socket. One in a call of under 1 ms has no span, and so only `sleep_ns`. */
struct socket_sleep {
	name_id name, call, local, peer, protocol;
	uint64_t start, duration; /* of the whole call */
	uint64_t sleep_ns;        /* of this sleep, which may be one of many */
};

/* A call to CUDA, HIP or NCCL. */
struct open_call {
	name_id name, category; /* 0 if there is none */
	uint64_t start, end;
};

struct stretch {
	uint64_t start, end;
	struct thread_id leader;
	bool in_step;
	bool is_counted;            /* whether it is part of the account's `path` */
	bool is_handover;           /* a prompt waking after a wait for another thread */
	bool in_operator;           /* the leader is in one of a framework's */
	name_id matched_collective; /* that the leader waits for, as the ranks' judge finds; or 0 */
	uint32_t awaited[3]; /* the tids of the chain's first threads after the leader, or 0 */
	struct blame blame;
	struct socket_sleep socket; /* for ACTIVITY_SOCKET */
	/* The outermost that is open on the first thread of the chain that is in one. */
	struct open_call gpu_call;
	struct thread_id gpu_caller;
};
