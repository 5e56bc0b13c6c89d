/* What the follower's parts share. A stamp is a tick, or a time with TICK_IS_TIME. */
#pragma once

#include <string.h>

#include "agent/spans/records.h"
#include "base/clock.h"
#include "base/units.h"
#include "rolling/spans/follower.h"

/* A shorter span that a window begins in is left out, as from any recording. */
#define LONG_SPAN (10 * NS_PER_MS)
/* What may yet be asked about stays for this many checkpoints. */
#define LINGER 3

struct span_key {
	uint32_t source, pid;
	uint64_t place, id;
};

/* What a cut needs for it. */
enum carry {
	CARRY_NOTHING,
	CARRY_FIELDS, /* a RECORD_EARLIER_SPAN; `extra` has its packed arguments */
	CARRY_RECORD, /* while it is open, the record in `extra` */
};

struct span_start {
	struct span_title title;
	uint64_t stamp;
	uint32_t tid, inner_tid; /* either */
	bool is_async;
	enum carry carry;
	struct span_text extra;
	uint32_t tag; /* the reader's own */
};

/* The living threads and processes, and those that have just ended. */
struct lives {
	struct table threads, inner_tids, processes;
};

struct follower {
	struct span_watcher *watcher;
	uint64_t shortest, shortest_ticks; /* of the spans that matter once they have ended */
	uint64_t checkpoints, checkpoint;
	struct clock_snapshot first, latest;
	double ns_per_tick;
	struct lives lives;
	struct table open, ended, early_ends;
	size_t bytes, async_count;
	bool too_many_async, has_marked_steps;
	bool is_ending;      /* the recording has */
	uint64_t overflowed; /* when a span last had no room */
	struct scope_reader *scopes;
	struct agent_reader *agents;
	struct table functions; /* a source and a number to a name */
};

static inline struct span_text text_of(const char *text)
{
	return (struct span_text){ text, strlen(text) };
}

static inline bool follower_wants_names(const struct follower *follower)
{
	return follower->watcher && follower->watcher->wants_names;
}

uint64_t follower_time(const struct follower *follower, uint64_t stamp);
void follower_name(struct follower *follower, const struct span_title *title);

/* The halves of a pair, in either order. follower_end returns the start's tag, or 0. */
void follower_begin(struct follower *follower, struct span_key key, const struct span_start *start);
uint32_t follower_end(struct follower *follower, struct span_key key, uint64_t stamp);
/* Forgets the pairs of this source and process that began before, since their ends may be lost. */
void follower_doubt(struct follower *follower, struct span_key key, uint32_t inner_tid,
		    uint64_t before);

/* A span that was open at `time`, and is looked at again each second. NULL: as it was before. */
void follower_sight(struct follower *follower, struct span_key key, const struct span_start *start,
		    uint64_t time);
/* One that has ended, whether or not it was sighted. */
void follower_whole(struct follower *follower, struct span_key key, const struct span_start *start,
		    uint64_t end_stamp);

void lives_init(struct lives *lives);
void lives_take(struct lives *lives, const struct thread_record *record, uint64_t checkpoints);
bool lives_have_all_ended(const struct lives *lives);
void lives_sweep(struct lives *lives, uint64_t checkpoints);
/* 0 if there is none. */
uint32_t lives_find(const struct lives *lives, uint32_t pid, uint32_t inner_tid);
/* When what ran at `time` ended: UINT64_MAX if it has not, 0 if it is unknown. `tid` may be 0. */
uint64_t lives_end(const struct lives *lives, uint32_t pid, uint32_t tid, uint64_t time);
void lives_free(struct lives *lives);

/* The readers, one for each form that spans come in. */
struct scope_reader *scope_reader_new(void);
void scope_reader_take(struct follower *follower, const struct record_header *record, size_t size);
void scope_reader_checkpoint(struct follower *follower);
void scope_reader_free(struct scope_reader *reader);

struct agent_reader *agent_reader_new(void);
void agent_reader_take(struct follower *follower, const struct record_header *record, size_t size);
void agent_reader_checkpoint(struct follower *follower);
void agent_reader_free(struct agent_reader *reader);

/* `seen_open` is 0 unless the record came in a RECORD_STILL_OPEN. */
void call_reader_take(struct follower *follower, const struct record_header *record, size_t size,
		      uint64_t seen_open);
void call_reader_free(struct follower *follower);
