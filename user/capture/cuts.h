/* The records of SOURCE_ID_RECORDER that only a capture cut from a rolling window has. */
#pragma once

#include "bpf/record.h"

/* A header alone: the spans that began before the window belong in it. */
#define RECORD_KEEPS_EARLIER 48
#define RECORD_EARLIER_SPAN 49
/* A header with the moment of the cause, then the fields of TABLE_FLIGHT's row. */
#define RECORD_SAVED 50

#define TABLE_FLIGHT "flight_recorder"

/* A span whose own records may have left. Fields follow: its category, name and arguments. */
struct earlier_span_record {
	struct record_header header;
	__u64 start, end; /* ticks, or times with TICK_IS_TIME. The end is 0 if it is still open */
	__u32 pid;
	__u8 source;
	__u8 is_async;
	__u16 unused;
};
