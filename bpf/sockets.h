/* A flow is a TCP connection, or a UDP socket with one peer or none. */
#pragma once

#include "bpf/endpoint.h"
#include "bpf/record.h"

/* Captures hold the numbers and layouts in this file. */
enum flow_count {
	FLOW_SENT_BYTES, /* payload, each byte once */
	FLOW_RECEIVED_BYTES,
	FLOW_RETRANSMITTED_BYTES,
	/* In a reading from the kernel, those from here on wrap at 32 bits. */
	FLOW_RETRANSMITS,
	FLOW_SENT_SEGMENTS,
	FLOW_RECEIVED_SEGMENTS,
	FLOW_RESETS_SENT,
	FLOW_RESETS_RECEIVED,
	/* In the order of the kernel's chrono_stat. A reading has jiffies, and a record ns. */
	FLOW_SENDING, /* it had data to send or in flight, and neither limit below held */
	FLOW_PEER_LIMITED,
	FLOW_BUFFER_LIMITED,
	FLOW_COUNTS,
};

#define FLOW_FIRST_NARROW FLOW_RETRANSMITS

enum flow_protocol {
	FLOW_TCP,
	FLOW_UDP,
	FLOW_PROTOCOLS,
};

enum flow_origin {
	FLOW_FOUND, /* it was open already */
	FLOW_CONNECTED,
	FLOW_ACCEPTED,
};

/* What a reading finds during FLOW_SENDING. The limits are in the order of their counts. */
enum flow_sending {
	FLOW_HELD_BY_NETWORK,
	FLOW_HELD_BY_PEER,
	FLOW_HELD_BY_BUFFER,
	FLOW_ALL_SENT, /* it only awaits acknowledgements, so the program sets the pace */
	FLOW_NOT_SENDING,
};

#define FLOW_LIMITS FLOW_ALL_SENT

enum flow_flag {
	FLOW_INTERRUPTED = 1, /* of totals: they were counted for only part of the window */
	FLOW_GONE = 2,        /* no reading follows */
	FLOW_FOREIGN = 4,     /* another process has it now, so only `id` is to be used */
	FLOW_SERVES = 8,      /* a target listens on its local port */
};

/* One reading. Its counts are since `start`, so a later one makes up for one that was lost. */
struct flow {
	__u64 id;
	__u64 start, end; /* `end` is 0 while it is open */
	__u64 reset_time; /* of the latest */
	__u64 counts[FLOW_COUNTS];
	struct endpoints ends;
	__u32 pid, netns;
	__u32 rtt_us, min_rtt_us;                          /* 0 until one is measured */
	__u32 congestion_window, peer_window, send_buffer; /* bytes */
	__u8 protocol, origin, flags, sending;
	/* The first captures have 0 in the next, and end after it. */
	__u32 segment;      /* the payload of a full one, in bytes */
	__u32 out_of_order; /* segments that came while an earlier one was missing; it wraps */
	__u32 padding;
};

/* ebprof writes these itself, so they are in order. */
enum sockets_record_kind {
	SOCKETS_FLOW = 1,     /* flow_record */
	SOCKETS_UNLISTED = 2, /* flow_unlisted_record */
	SOCKETS_TOTALS = 3,   /* flow_totals_record */
	SOCKETS_MARKS = 4,    /* marks_record */
};

/* A flow that has a row in the report. */
struct flow_record {
	struct record_header header;
	__u64 since; /* nothing changed between its last record and this time */
	__u32 mean_rtt_us, max_rtt_us;
	__u32 readings[FLOW_NOT_SENDING]; /* so far, by what they found */
	struct flow flow;
};

/* It gave up its row to a busier one. */
struct flow_unlisted_record {
	struct record_header header;
	__u64 id;
};

/* A TCP segment that left or arrived. Both hosts give it the same id, by which a merge finds it. */
struct mark {
	__u64 id, time;
};

struct marks_record {
	struct record_header header;
	__u32 sent, received; /* how many of each follow, in that order */
	struct mark marks[];
};

struct flow_totals {
	__u64 flows;
	__u64 counts[FLOW_COUNTS];
};

/* Of one protocol, so far. */
struct flow_totals_record {
	struct record_header header;
	__u32 protocol, flags;
	struct flow_totals all, unlisted;
};
