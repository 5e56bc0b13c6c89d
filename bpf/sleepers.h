/* The records of SOURCE_ID_SLEEPERS. */
#pragma once

#include "bpf/endpoint.h"
#include "bpf/samples.h"

/* A shorter sleep is only added to a sum, unless its stack happened to be read. */
#define LONG_SLEEP_NS 10000000

enum sleeper_record_kind {
	SLEEP_ENDED = 1,    /* sleep_record */
	SLEEP_OPEN = 2,     /* sleep_record: what the thread had not sent by the header's time */
	SLEEPER_MIDWAY = 3, /* sleeper_record, as are the next two */
	SLEEPER_AT_START = 4,
	SLEEPER_AT_END = 5,
	SLEEPER_DESCRIPTOR = 6, /* descriptor_record */
};

struct sleep_record {
	struct record_header header;
	__u64 since, until; /* of one sleep; `until` is 0 if the record has none */
	__u64 short_ns;     /* the short sleeps since the thread's last record */
	__u32 pid;
	char state;
	__u8 was_seen; /* so there may be a sleeper_record with the same `since` */
	__u8 unused[2];
};

/* Captures hold these numbers. */
enum sleep_cause {
	SLEEP_IN_CALL, /* of which only the name or the number is known */
	SLEEP_TIMER,
	SLEEP_FUTEX,
	SLEEP_MUTEX,
	SLEEP_JOIN,
	SLEEP_DESCRIPTOR,
	SLEEP_POLL,
	SLEEP_CHILD,
	SLEEP_SIGNAL,
	SLEEP_FAULT,
	SLEEP_RESUMED, /* a timed call that a signal or a debugger had interrupted */
	SLEEP_UNKNOWN,
	SLEEP_GIL,
	SLEEP_FROZEN,
};

/* Why a sleeper_record has no user stack. Captures hold these numbers. */
enum sleeper_lack {
	LACKS_NOTHING,
	LACKS_RUNNING,
	LACKS_RESTLESS, /* it ran each time that its stack was being read */
	LACKS_MEMORY_LOCKED,
	LACKS_MEMORY_REFUSED,
};

struct descriptor_facts {
	struct endpoints ends;
	__u16 type;   /* the S_IFMT bits; 0 if there are none or it is not open */
	__u16 family; /* of a socket */
	__u16 protocol;
	__u16 unused;
	__u32 peer_pid; /* of a Unix socket */
};

#define SLEEPER_PATH_SIZE 256

struct descriptor_record {
	struct record_header header;
	__u32 id; /* from 1 */
	struct descriptor_facts facts;
	char path[SLEEPER_PATH_SIZE]; /* as /proc gives it */
};

#define SLEEPER_CALL_SIZE 16

/* What a thread was waiting for, when its stack was read. */
struct sleeper_facts {
	__u64 since;   /* when the sleep began; 0 if it was not asleep, or that is unknown */
	__u64 address; /* of the futex */
	__u32 number;  /* of the system call */
	/* By `cause`: a thread or a child, as the sleeper knows it; a descriptor; a poll's count.
	 */
	__u32 subject;
	__u32 descriptor; /* the id of a descriptor_record, or 0 */
	char state;
	__u8 cause; /* enum sleep_cause */
	__u8 lack;  /* enum sleeper_lack */
	__u8 has_timeout;
	char call[SLEEPER_CALL_SIZE]; /* empty if only its number is known */
	__u64 round_began;            /* when ebprof began to go through the threads */
};

struct sleeper_record {
	struct stack_record stack;
	struct sleeper_facts facts;
};
