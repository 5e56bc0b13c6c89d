/* Says in words what a thread was waiting for. */
#pragma once

#include "bpf/sleepers.h"
#include "timeline/stacks.h"

struct wait_evidence {
	const struct sleeper_facts *facts;
	const struct descriptor_record *descriptor; /* may be NULL */
	stack_id stack;
	uint32_t tid;
	uint32_t other_tid; /* the thread that `subject` names; 0 if the process has no such one */
};

/* 0 if the thread was running. */
name_id wait_reason(struct timeline *timeline, const struct wait_evidence *evidence);
