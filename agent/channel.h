/*
 * The memory that the agent and ebprof share for one recording. It is no socket, whose descriptor
 * the target could close and reuse. An agent only ever talks to the build of ebprof that embeds it.
 */
#pragma once

#include <fcntl.h>
#include <stdint.h>

#include "bpf/record.h"

/*
 * Returns a descriptor of a new channel, which the agent closes at the first beat, or a negative
 * errno: EBUSY while it hears another ebprof, and EAGAIN while an earlier recording lingers.
 */
#define AGENT_ENTRY "ebprof_agent_open"
#define AGENT_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
#define AGENT_TICK_NS 10000000
/* Counted in ticks and not in time, so that freezing the whole machine does not end the lease. */
#define AGENT_LEASE_TICKS 200
#define AGENT_SLOTS 8
#define AGENT_MAX_SETTINGS 8192
#define AGENT_MAX_MESSAGE 32768
#define AGENT_RING_BYTES (16UL << 20)

enum agent_remark {
	AGENT_FAILED,  /* why a feature could not start */
	AGENT_PARTIAL, /* as recorder_partial */
	AGENT_LIMITED, /* as recorder_limited */
	AGENT_NOTE,    /* as recorder_note */
	AGENT_WARNING, /* as recorder_warn */
};

enum agent_state {
	AGENT_STARTING,
	AGENT_RUNNING,
	AGENT_FLUSHED,
	AGENT_STOPPED,
	AGENT_REFUSED,
};

/* For one feature. */
struct agent_slot {
	uint32_t source; /* ebprof stores it after the settings; 0 in a free slot */
	uint32_t state;  /* the agent's: an enum agent_state */
	uint64_t lost;
	uint64_t settled;        /* the agent's: see agent_set_settled */
	uint32_t settings_size;  /* it may grow; ebprof stores it after the settings */
	uint32_t settings_taken; /* the agent's */
	uint64_t settings[AGENT_MAX_SETTINGS / 8];
};

/* In the ring: this, then `size` bytes, then padding to a multiple of its own size. */
struct agent_message {
	uint32_t size;
	uint8_t source;
	uint8_t kind; /* the record's, or an enum agent_remark */
	uint8_t is_remark;
	uint8_t is_whole; /* stored last; ebprof zeroes what it has read */
};

static inline uint64_t agent_message_bytes(uint64_t size)
{
	return (size + 2 * sizeof(struct agent_message) - 1) & -sizeof(struct agent_message);
}

/* How many of `size` bytes at this position come before the ring wraps. */
static inline uint64_t agent_bytes_before_wrap(uint64_t position, uint64_t size)
{
	uint64_t room = AGENT_RING_BYTES - position % AGENT_RING_BYTES;

	return size < room ? size : room;
}

struct agent_channel {
	/* Written by ebprof. */
	uint32_t beat; /* the agent stops when it no longer changes */
	uint32_t stop;
	uint64_t clock_shift; /* what the target's time namespace adds to CLOCK_BOOTTIME */
	uint64_t read;

	/* Written by the agent. */
	_Alignas(64) uint64_t reserved;
	uint32_t ended;
	uint32_t lease_ran_out;

	struct agent_slot slots[AGENT_SLOTS];
	_Alignas(64) uint8_t ring[AGENT_RING_BYTES];
};
