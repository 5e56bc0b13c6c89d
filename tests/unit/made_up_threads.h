/* A timeline of one second with made-up threads, whose times are given in milliseconds. */
#pragma once

#include "analysis/summary.h"
#include "tests/unit/unit.h"
#include "timeline/vocabulary.h"

#define MS 1000000UL
#define START (1000 * MS)

enum {
	PID = 10,
	MAIN = 10,
	HELPER = 11,
	THIRD = 12,
	WORKER = 20, /* a second process, with one more thread */
	WORKERS_HELPER = 21,
	STRANGER = 99
};

static struct timeline *timeline;
static struct summary summary;
static const struct account *const account = &summary.verdict.account;

static inline int set_up(void **state)
{
	timeline = timeline_new(-1);
	timeline_info(timeline)->start = START;
	timeline_info(timeline)->end = START + 1000 * MS;
	timeline_thread(timeline, STRANGER, STRANGER)->name = timeline_intern(timeline, "hog");
	return 0;
}

static inline int tear_down(void **state)
{
	summary_free(&summary);
	timeline_free(timeline);
	return 0;
}

static inline struct arg text(const char *key, const char *value)
{
	return arg_of_text(timeline_intern(timeline, key), value);
}

static inline struct arg number(const char *key, uint64_t value)
{
	return (struct arg){ timeline_intern(timeline, key), ARG_UINT, .u = value };
}

struct arg_pair {
	struct arg items[2];
};

#define ARGS(...) ((struct arg_pair){ { __VA_ARGS__ } })
#define NO_ARGS ARGS({ 0 })

static inline uint32_t pid_of(uint32_t tid)
{
	return tid == WORKER || tid == WORKERS_HELPER ? WORKER : PID;
}

static inline void add(enum track_kind kind, uint32_t tid, const char *category, const char *name,
		       uint64_t from, uint64_t to, struct arg_pair args)
{
	timeline_add(timeline, timeline_track(timeline, (struct track){ kind, pid_of(tid), tid }),
		     &(struct event){ EVENT_SPAN, .name = timeline_intern(timeline, name),
				      .category = timeline_intern(timeline, category),
				      .start = START + from * MS, .duration = (to - from) * MS,
				      .args = args.items,
				      .arg_count = !!args.items[0].key + !!args.items[1].key,
				      .is_wait = strcmp(category, CAT_IO) == 0 });
}

static inline void step(uint32_t tid, uint64_t from, uint64_t to)
{
	add(TRACK_THREAD, tid, CAT_STEP, "step", from, to, ARGS(number(KEY_STEP_NUM, from)));
}

static inline void runs(uint32_t tid, uint64_t from, uint64_t to)
{
	add(TRACK_THREAD_STATE, tid, CAT_SCHED, STATE_RUNNING, from, to, NO_ARGS);
}

static inline void queues(uint32_t tid, uint64_t from, uint64_t to, struct arg_pair args)
{
	add(TRACK_THREAD_STATE, tid, CAT_SCHED, STATE_RUNNABLE, from, to, args);
}

/* It is then runnable for 1 ms. A `waker` of 0 is an interrupt. */
static inline void sleeps(uint32_t tid, const char *in, uint64_t from, uint64_t to, uint32_t waker)
{
	add(TRACK_THREAD_STATE, tid, CAT_SCHED, STATE_BLOCKED, from, to,
	    ARGS(text(KEY_STATE, "S"), text(KEY_BLOCKED_IN, in)));
	queues(tid, to, to + 1,
	       waker ? ARGS(text(KEY_WOKEN_BY, "a thread"), number(KEY_WAKER_TID, waker))
		     : ARGS(text(KEY_WOKEN_BY, "interrupt")));
}

static inline void sample(uint32_t tid, uint64_t at, enum frame_kind kind, const char *function)
{
	struct stack_frame frame = { kind, timeline_intern(timeline, function) };
	struct arg args[] = { number(KEY_STACK, stack_push(timeline, STACK_EMPTY, &frame)),
			      number(KEY_WEIGHT_NS, 10 * MS) };

	timeline_add(timeline, timeline_track(timeline, (struct track){ TRACK_SAMPLES, PID, tid }),
		     &(struct event){ EVENT_INSTANT,
				      .name = timeline_intern(timeline, SAMPLE_ON_CPU),
				      .category = timeline_intern(timeline, CAT_SAMPLE),
				      .start = START + at * MS, .args = args, .arg_count = 2 });
}

static inline void walk(void)
{
	struct error error;
	uint64_t by_kind = 0, by_culprit = 0;

	assert_int_equal(timeline_seal(timeline, &error), 0);
	assert_int_equal(summary_compute(&summary, timeline, &error), 0);
	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++)
		by_kind += account->path.ns[kind];
	vec_for_each(culprit, &account->culprits)
		by_culprit += culprit->ns;
	assert_int_equal(by_kind, account->path.total_ns);
	assert_int_equal(by_culprit, account->path.total_ns);
}
