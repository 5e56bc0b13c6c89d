/*
 * How ebprof learns which sockets to read, and reads them. It asks for a few at a time, so that no
 * program keeps a CPU for long. None of this goes into a capture.
 */
#pragma once

#include "bpf/sockets.h"

#define FLOWS_TRACKED 131072
#define WATCH_BATCH 64

struct socket_key {
	__u64 address;
	/* For UDP, whose end no tracepoint reports, and which can change its peer. */
	__u32 inode;
	struct endpoint peer;
	__u16 unused;
};

/* The `news` ring carries these and last readings, which differ in size. */
struct watch {
	struct socket_key key;
	__u64 id;
	__u64 activity; /* as of the last reading */
	__u64 settled;  /* if not 0, no reading is due until the activity changes */
};

enum watch_result {
	WATCH_IDLE,
	WATCH_READ,
	WATCH_OVER,
};

struct watch_batch {
	__u64 count;
	struct watch watches[WATCH_BATCH];
	__u8 results[WATCH_BATCH];
	struct flow readings[WATCH_BATCH];
};

#define MARK_SLOTS 32
/* Of the budget, for a packet whose socket is looked up. Any other costs 1. */
#define MARKING_COST_OF_LOOK 3

enum mark_side {
	MARK_SENT,
	MARK_RECEIVED,
	MARK_SIDES,
};

struct mark_slot {
	__u64 merit; /* 0 if it is empty */
	struct mark mark;
	__u64 check; /* the id xor the time, since nothing locks it */
};

struct marking {
	__s64 budget;
	__u64 opens; /* nothing is spent before this time */
	__u64 lowest_hash;
	__u32 burst; /* changes whenever segments may have gone unseen */
	struct mark_slot slots[MARK_SIDES][MARK_SLOTS];
};
