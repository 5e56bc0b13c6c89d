/* The part of the scheduler's programs that gives the length of each sleep, for off-CPU stacks. */
#pragma once

#include "bpf/sched_switch.bpf.h"
#include "bpf/sleepers.h"

#define SHORT_SLEEPS_BATCH_NS 100000000

/* ebprof sets it: 0 while nobody wants them, then the end of time, then that of the window. */
__u64 sleeps_until;
__u64 unseen_sleeps; /* only its changing matters, so a race does no harm */

/* For a cycle that is over. */
static __always_inline void send_sleep(const struct shared_state *state, __u32 tid,
				       struct sched_thread *thread, bool is_last, __u64 now)
{
	__u64 since = sched_sleep_start(&thread->cycle), until = thread->cycle.woken;

	if (!sleeps_until)
		return;
	if (until <= since || since >= sleeps_until) {
		until = 0;
	} else if (until - since < LONG_SLEEP_NS && thread->seen_sleep != since) {
		thread->short_sleeps_ns += until - since;
		until = 0;
	}
	if (!until && thread->short_sleeps_ns <= (is_last ? 0 : SHORT_SLEEPS_BATCH_NS))
		return;
	if (until && thread->seen_sleep != since)
		unseen_sleeps++;

	struct sleep_record *record =
		record_reserve(state, sizeof(*record), SOURCE_ID_SLEEPERS, SLEEP_ENDED, tid, now);

	if (!record) {
		count_lost(SOURCE_ID_SLEEPERS, 1);
		thread->short_sleeps_ns = 0;
		return;
	}
	*record = (struct sleep_record){ record->header,
					 since,
					 until,
					 thread->short_sleeps_ns,
					 thread->cycle.pid,
					 thread->cycle.off_state,
					 thread->seen_sleep == since };
	thread->short_sleeps_ns = 0;
	record_submit(record);
}
