/* The records of the samples source. */
#pragma once

#include "bpf/record.h"

enum samples_record_kind {
	SAMPLES_ON_CPU = 1, /* a stack_record */
	SAMPLES_PERIOD,
	SAMPLES_DEFINITIONS, /* see sources/samples/definitions.h */
};

/* Other sources have records of this shape too. The taker's facts follow it. */
struct stack_record {
	struct record_header header;
	__u32 pid;
	__u32 stack; /* as the definitions number them */
};

struct period_record {
	struct record_header header;
	__u64 period_ns;
};
