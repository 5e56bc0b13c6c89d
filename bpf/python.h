/* The records of SOURCE_ID_PYTHON, and what its programs share with the collector. */
#pragma once

#include "bpf/record.h"

enum python_record_kind {
	PYTHON_GIL_WAIT = 1,   /* a long wait that has ended */
	PYTHON_GIL_WAITER = 2, /* a thread's total and its latest wait, as of the header's time */
};

/* Offsets in CPython's structures. One that a release lacks is 0. */
struct python_layout {
	__u16 minor;
	__u16 first_interpreter; /* in the runtime */
	__u16 next_interpreter, first_thread, interpreter_gil;
	__u16 thread_pointer;
	__u16 thread_frame;
	/* Up to 3.12, each evaluation loop links a "cframe" on the C stack to its thread. */
	__u16 thread_cframe, cframe_frame, cframe_previous;
	__u16 thread_root_cframe; /* given for 3.10 alone */
	__u16 frame_previous, frame_code, frame_instruction, frame_is_entry, frame_owner;
	__u16 code_name, code_file, code_first_line, code_lines;
	__u16 code_first_traceable, code_instructions;
	__u16 ascii_size, compact_size; /* of the two kinds of header that a string has */
};

/* The same in every release. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_TYPE_BASIC_SIZE 32
#define PYTHON_THREAD_PREVIOUS 0
#define PYTHON_THREAD_NEXT 8
#define PYTHON_THREAD_INTERPRETER 16
#define PYTHON_OWNED_BY_GENERATOR 1
#define PYTHON_OWNED_BY_LOOP 3 /* or more: it has no code, and lies on the C stack */

/* The start of a string or of bytes. */
struct python_sequence {
	__u64 references, type, length, hash;
	__u8 state; /* of a string; bytes begin here */
};

#define PYTHON_STRING_WIDTH(state) ((state) >> 2 & 7)
#define PYTHON_STRING_COMPACT 0x20
#define PYTHON_STRING_ASCII 0x40

/* The start of the GIL. Its condition variables and mutexes follow. */
struct python_gil {
	__u64 interval_us;
	__u64 last_holder;
	__s32 locked;
	__u64 switches;
};

#define PYTHON_GIL_SIZE 208

struct python_range {
	__u64 start, size;
};

/* The values of the `python_processes` map, by pid. Addresses are the process's. */
struct python_process {
	__u64 runtime, code_type, gil;
	struct python_range loop; /* the code of the evaluation loop, less its cold part */
	struct python_layout layout;
};

/* A frame's `code` is one of these, or else has PYTHON_CODE_BIT. */
enum python_gap {
	PYTHON_GAP_TOO_DEEP = 1,
	PYTHON_GAP_UNREADABLE = 2,
};

#define PYTHON_CODE_BIT (1ULL << 63)
#define PYTHON_MAX_FRAMES 256

struct python_frame {
	__u64 code; /* a digest of what the code object says, since addresses are used again */
	/* On the outermost frame that one evaluation loop runs: an address in that loop's frame. */
	__u64 c_stack;
	__s32 instruction;
	__u32 unused;
};

/* For the stack worker. The innermost frame comes first, and it ends with its last. */
struct python_stack {
	struct record_header header;
	struct python_range loop;
	__u32 count, unused;
	struct python_frame frames[PYTHON_MAX_FRAMES];
};

#define PYTHON_STACK_SIZE(count) \
	(__builtin_offsetof(struct python_stack, frames) + (count) * sizeof(struct python_frame))

enum python_part {
	PYTHON_PART_NAME,
	PYTHON_PART_FILE,
	PYTHON_PART_LINES, /* in as many pieces as it takes */
	PYTHON_PART_COUNT,
};

#define PYTHON_PIECE_SIZE 1024
#define PYTHON_MAX_PIECES 256

/* It is sent when a code object is first seen, and perhaps again. It ends with its last byte. */
struct python_code_part {
	__u64 code;
	__u32 whole_size, offset, size;
	__s32 first_line;
	__u8 part;
	__u8 width; /* of a character */
	__u8 minor;
	__u8 unused[5];
	__u64 bytes[PYTHON_PIECE_SIZE / 8];
};

#define GIL_LONG_WAIT_NS 1000000
#define GIL_MAX_WAITERS 16384

/* From the start of a thread's first sleep on the GIL to the end of its last. */
struct gil_wait {
	__u64 start, end;
	__u32 pid;
	__u32 holder; /* at the start, by the process's own thread ids; 0 if unknown */
};

/* The values of the `gil_waiters` map, by tid. */
struct gil_waiter {
	struct gil_wait latest;
	__u64 first_start;
	__u64 earlier_ns; /* the waits before `latest` */
	__u64 asleep_since;
	/* What tells whether the next sleep belongs to the same wait. */
	__u64 gil_switches, own_sleeps, cpu_time, last_sleep_ns;
};

struct gil_wait_record {
	struct record_header header;
	struct gil_wait wait;
};

struct gil_waiter_record {
	struct record_header header;
	struct gil_wait latest;
	__u64 first_start, earlier_ns;
	__u32 asleep, unused;
};
