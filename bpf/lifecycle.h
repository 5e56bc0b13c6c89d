/* The records of SOURCE_ID_RECORDER that come from the kernel. capture/records.h has the rest. */
#pragma once

#include "bpf/record.h"

enum thread_record_kind {
	RECORD_THREAD_FOUND = 1, /* it was there when its process became a target */
	RECORD_THREAD_FORK = 2,  /* other: the process that made it */
	RECORD_THREAD_EXEC = 3,  /* other: its tid before */
	RECORD_THREAD_RENAME = 4,
	RECORD_THREAD_EXIT = 5, /* other: 1 if no thread of the process is left */
	/* These two only wake ebprof, and are not kept. */
	RECORD_LIBRARIES_CHANGED = 6,
	RECORD_CGROUPS_CHANGED = 7,
};

#define ENDING_KNOWN (1U << 31)
#define ENDING_OOM_KILLED (1U << 30)
#define ENDING_STATUS 0xffff

struct thread_record {
	struct record_header header;
	__u32 pid;
	__u32 inner_tid; /* in the thread's own pid namespace */
	__u32 other;
	__u32 ending; /* of an exit: the status as wait() gives it, and ENDING_ flags; else 0 */
	char name[TASK_NAME_SIZE];
};
