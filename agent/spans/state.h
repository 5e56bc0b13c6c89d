/* What the files of agent/spans/ share. Nothing is ever unmapped, since a thread may be in it. */
#pragma once

#include <pthread.h>

#include "agent/spans/records.h"
#include "agent/spans/spans.h"
#include "base/ticks_x86_64.h"

#define NAME_NUMBER_BITS 17
#define MAX_NAMES 65536
#define NAME_BYTES (8 << 20)
#define BACKLOG_BYTES (2 << 20)

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

enum spans_state {
	SPANS_OFF,
	SPANS_ON,
	SPANS_HOLDING, /* in a forked child, until its own agent starts */
};

struct name {
	const char *category;
	uint32_t hash;
	uint32_t offset, size; /* of its struct spans_definition, in `bytes` */
	uint32_t length, args_size;
	uint32_t sent_in; /* the `life` in which it went out */
};

struct names {
	uint32_t count, used, writers;
	bool some_unsent, full;
	uint32_t slots[2 * MAX_NAMES];
	struct name all[MAX_NAMES];
	_Alignas(8) char bytes[NAME_BYTES];
};

struct backlog {
	uint64_t deadline; /* 0 until its first piece */
	uint64_t lost;
	uint64_t used, sent;
	uint64_t words[BACKLOG_BYTES / 8]; /* each piece follows a word with its size */
};

struct spans {
	enum spans_state state;
	enum source_id source;
	pthread_key_t batch_key;
	span_name epoch; /* the bits above a name's number */
	uint64_t recording;
	uint64_t (*clock)(void); /* NULL for the time-stamp counter */
	uint32_t life;           /* rises with each recording and each fork */
	uint32_t streams;
	bool stirred; /* a mark was written since the last tick */
	struct batch *batches;
	_Alignas(64) struct names names;
	struct backlog backlog;
};

static inline uint64_t spans_now(const struct spans *spans)
{
	return spans->clock ? spans->clock() : ticks_roughly_now();
}

/* names.c */

/* False if a thread is still defining a name. */
bool names_reset(struct names *names);
/* Those for which there was no room. False if there is still none. */
bool names_send_the_rest(struct spans *spans);
/* Writes at most SPAN_MAX_ARG_BYTES, and returns the end. */
char *args_pack(char *out, struct fields args);

/* batches.c */

void batch_on_thread_exit(void *batch);
/* False if something is left that a later sweep can send. */
bool batches_sweep(struct spans *spans);
void batches_forked(struct spans *spans);

/* spans.c */

bool spans_deliver(struct spans *spans, const void *piece, size_t size);
void spans_lose(struct spans *spans, uint64_t count);
