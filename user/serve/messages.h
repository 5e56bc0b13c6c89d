/*
 * All that passes between the network process and the privileged ones, over one socket. The
 * supervisor reads it until an order comes, and that order's worker then reads it until the close.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/units.h"
#include "rpc/status.h"

#define ORDER_MOST_PIDS 256
#define ORDER_MOST_LABELS 32
#define ORDER_TEXT_SIZE 320
#define ORDER_LIST_SIZE 1024
/* For the start, with the probes in place. */
#define ORDER_MOST_WAIT (15 * 60 * NS_PER_S)

#define STOPPED_EARLY "it was stopped before the recording began; allow it more time"

enum product {
	PRODUCT_CAPTURE,
	PRODUCT_XSPACE,
	PRODUCT_PART, /* an XSpace that the caller merges into its own */
	PRODUCT_SUMMARY,
	PRODUCT_SNAPSHOTS,
	PRODUCT_COUNT,
};

/* What a caller can leave out. */
enum omission {
	OMIT_SPANS = 1 << 0,
	OMIT_SYSTEM = 1 << 1,
	OMIT_PYTHON_CALLS = 1 << 2,
	OMIT_GPU = 1 << 3,
	OMIT_PLUGINS = 1 << 4,
	OMIT_ALL = (1 << 5) - 1,
};

/* Any bytes may arrive, so it has no bool, enum or pointer. Zero or empty is no choice. */
struct order {
	uint32_t product, omissions;
	uint64_t start_at; /* if it is known already, so that nothing is attached long before */
	uint64_t duration_ns, counter_interval_ns;
	uint32_t detailed, dated; /* of a summary */
	uint32_t pid_count, label_count;
	uint32_t pids[ORDER_MOST_PIDS];
	uint64_t pid_namespace; /* the inode of theirs */
	char pod[ORDER_TEXT_SIZE], container[ORDER_TEXT_SIZE];
	char step[ORDER_TEXT_SIZE], host[ORDER_TEXT_SIZE], caller[ORDER_TEXT_SIZE];
	char labels[ORDER_MOST_LABELS][ORDER_TEXT_SIZE];
	char events[ORDER_LIST_SIZE], raw_events[ORDER_LIST_SIZE];
};

enum request_kind {
	REQUEST_ORDER,
	REQUEST_START, /* at `time` */
	REQUEST_STOP,  /* the product still comes */
	REQUEST_SNAPSHOT,
	REQUEST_CLOSE, /* the last of every order */
	REQUEST_KINDS,
};

struct request {
	uint32_t kind;
	uint32_t serial; /* of the order */
	uint64_t time;
	struct order order;
};

enum news_kind {
	NEWS_PREPARED,
	NEWS_STARTED, /* at `value` */
	NEWS_ENDED,   /* at `value` */
	NEWS_WARNING,
	NEWS_PRODUCT,     /* with a file of `value` bytes */
	NEWS_NO_SNAPSHOT, /* and the recording goes on */
	NEWS_FAILED,
	/* From the supervisor. */
	NEWS_WORKER_GONE,
	NEWS_LEAVING,
};

struct news {
	enum news_kind kind;
	uint32_t serial;
	uint64_t value;
	enum rpc_status status;
	struct error error;
};

/* Never waits. */
bool request_send(int channel, const struct request *request);
/* False at the end, and for one that is malformed, which only a broken process sends. */
bool request_receive(int channel, struct request *request);

/* Never waits, so a stuck network process holds up nothing. `file` may be -1. */
void news_send(int channel, const struct news *news, int file);
/* Never waits. Returns -EAGAIN if there is none, and -EPIPE at the end. `*file` may be -1. */
int news_receive(int channel, struct news *news, int *file);
