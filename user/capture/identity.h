/* The record of SOURCE_ID_RECORDER that says who a process is in a cluster. */
#pragma once

#include <inttypes.h>

#include "bpf/record.h"

/* Not RECORD_LABEL with a subject, which release 0.1 would take for a label of the whole capture.
 */
#define RECORD_IDENTITY 40

/* The job's hash, the rank that names this capture's folder in a shared one, and the world's size.
 */
#define FACT_JOB_PART "job_part"
#define JOB_PART_FORMAT "%016" PRIx64 " %" PRIu32 " %" PRIu32

struct identity_world {
	__u32 launcher; /* an enum launcher; 0 if there is no such world */
	__u32 size;     /* 0 if it is not known */
};

/* The node, the pod, its namespace and the container follow, each with a NUL. "" is unknown. */
#define IDENTITY_TEXTS 4

/* What a later one of the same process has replaces what an earlier one had. */
struct identity_record {
	struct record_header header;
	__u32 pid;
	__u32 rank;
	struct identity_world world;
	struct identity_world
		outer; /* its members only launch those of `world`, and are no ranks */
};
