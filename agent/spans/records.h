/*
 * What agent/spans/ sends. It is in captures, so it never changes. The batches of <ebprof/trace.h>
 * would not do: they repeat their names, have no arguments for a name, and leave through a uprobe.
 */
#pragma once

#include <linux/types.h>

/* A tick with this bit is ebprof's clock, and not the time-stamp counter. */
#define TICK_IS_TIME (1ULL << 63)

/* A source's own kinds are lower. */
enum spans_kind {
	SPANS_NAME = 240,
	SPANS_PIECE = 241,
	SPANS_STOPPED = 242,
};

/* Then the category, NUL, the name, and arguments in the form of capture/fields.h. */
struct spans_definition {
	__u64 recording; /* the tick at which it began in this process, or in its parent */
	__u32 number;
	__u32 name_length;
};

/*
 * Then a run of one thread's marks. A mark is a varint of its flags, with the ticks since the last
 * mark above them; with MARK_KEYED, a zigzag varint of the change from the last key; with
 * MARK_BEGIN, a varint of its name's number; and with MARK_ARGS, 16 bits of size and the arguments.
 */
struct spans_piece {
	__u64 recording;
	__u64 last_tick, last_key; /* from which those of its marks are worked out */
	__u32 stream;              /* a number for the thread, which is never used again */
	__u32 inner_tid;
	__u32 sequence; /* one that is skipped was lost */
	__u32 size;
};

enum {
	MARK_BEGIN = 1,
	MARK_KEYED = 2,
	MARK_ARGS = 4,
	MARK_FLAG_BITS = 3,
	/* Alone, a span that is over: varints of its name's number, its age and its length. */
	MARK_WHOLE = MARK_ARGS,
};

/* A span whose only argument is this was found open, on the thread that it names. */
#define SPANS_FOUND_ON "found_on"

struct spans_stopped {
	__u64 recording, tick;
};
