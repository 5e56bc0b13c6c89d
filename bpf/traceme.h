/* TraceMe, the recorder in TensorFlow and JAX: its events, and the records that carry them. */
#pragma once

#include "bpf/record.h"

/* The gate holds this, or the highest level of detail that is recorded. */
#define TRACEME_CLOSED (-1)

/* A std::string, as libstdc++ has had it since GCC 5. */
struct traceme_string {
	__u64 bytes, length;
	__u64 capacity; /* or the bytes themselves, if they are few */
	__u64 rest;
};

#define TRACEME_SHORT_STRING 15

/*
 * TraceMeRecorder::Event, with wall-clock nanoseconds. An activity may be split: its first half
 * has the name, and minus an id as its end. Its second has minus that id as its start.
 */
struct traceme_event {
	struct traceme_string name;
	__s64 start, end;
};

enum traceme_record_kind {
	TRACEME_DRAINED = 1, /* by the agent; the header's tid is the process */
	TRACEME_HEARD = 2,   /* by the probe; it has one entry, and then padding */
	TRACEME_THREAD = 3,
};

/* From the header's time on, this pthread_t is the header's thread. */
struct traceme_thread {
	struct record_header header;
	__u64 pid, pthread;
};

/* What most builds call a thread: std::hash of its pthread_t, of which older ones keep 32 bits. */
static inline __u32 traceme_thread_hash(__u64 pthread)
{
	const __u64 factor = 0xc6a4a7935bd1e995, seed = 0xc70f6907;
	__u64 word = pthread * factor;
	__u64 hash = (seed ^ sizeof(pthread) * factor ^ (word ^ word >> 47) * factor) * factor;

	hash = (hash ^ hash >> 47) * factor;
	return hash ^ hash >> 47;
}

/* Follows the header, and is followed by entries. */
struct traceme_batch {
	__u64 gate;        /* its address in its file, which tells the process's recorders apart */
	__s64 wall_offset; /* the wall clock less ours */
	/* If drained: all events from the one time to the other were, whether heard or not. */
	__u64 opened, drained;
	__u32 owner; /* if drained, the thread's hash or its own tid; if heard, the process */
	__u32 is_hash;
};

#define TRACEME_MAX_NAME 4096

/* Followed by the name and padding to 8 bytes, unless it repeats an earlier entry's name. */
struct traceme_entry {
	__s64 start, end;
	__u32 length;
	__u16 is_cut;
	__u16 name_back; /* how many bytes before this entry that name starts, or 0 */
};

static inline __u64 traceme_entry_bytes(const struct traceme_entry *entry)
{
	return sizeof(*entry) + (entry->name_back ? 0 : (entry->length + 7ULL) & -8ULL);
}

/*
 * The offset changes only when the wall clock is set. To follow the noise of each measurement would
 * push a span out of its parent.
 */
static inline __s64 traceme_steady_offset(__s64 known, __s64 measured)
{
	const __s64 noise = 200000;

	return measured - known > noise || known - measured > noise ? measured : known;
}
