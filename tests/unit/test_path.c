/* The critical path of made-up threads, whose times are known exactly. */
#include "tests/unit/made_up_threads.h"

#define assert_ms(kind, ms) assert_int_equal(account->path.ns[VERDICT_##kind], (ms)*MS)

static const struct blame *most_to_blame(void)
{
	return &account->culprits.items[0].blame;
}

static void a_wait_is_followed_through_two_helpers_to_the_disk(void **state)
{
	step(MAIN, 0, 100);
	runs(MAIN, 0, 10);
	sleeps(MAIN, BLOCKED_IN_FUTEX, 10, 99, HELPER);
	sleeps(HELPER, BLOCKED_IN_FUTEX, 0, 9, MAIN);
	runs(HELPER, 10, 20);
	sleeps(HELPER, BLOCKED_IN_PIPE, 20, 98, THIRD);
	sleeps(THIRD, BLOCKED_IN_PIPE, 0, 19, HELPER);
	sleeps(THIRD, BLOCKED_IN_FILE, 20, 90, 0);
	add(TRACK_THREAD, THIRD, CAT_IO, "fsync /data", 20, 90, ARGS(text(KEY_CALL, "fsync")));
	runs(THIRD, 91, 98);
	walk();
	assert_ms(DISK_IO, 70);
	assert_ms(CPU_COMPUTE, 10 + 10 + 7);
	assert_ms(CPU_CONTENTION, 3);
	assert_int_equal(most_to_blame()->thread.tid, THIRD);
	assert_string_equal(timeline_text(timeline, most_to_blame()->subject), "fsync /data");
}

static void a_thread_that_was_at_work_before_the_step_makes_input(void **state)
{
	step(MAIN, 50, 150);
	sleeps(MAIN, BLOCKED_IN_FUTEX, 50, 129, HELPER);
	runs(MAIN, 130, 150);
	sleeps(HELPER, BLOCKED_IN_FUTEX, 0, 9, MAIN);
	runs(HELPER, 10, 200);
	walk();
	assert_ms(INPUT_PIPELINE, 79);
	assert_ms(CPU_COMPUTE, 20);
}

static void a_helper_that_once_needs_no_waking_is_still_a_helper(void **state)
{
	step(MAIN, 0, 50);
	runs(MAIN, 0, 10);
	sleeps(MAIN, BLOCKED_IN_FUTEX, 10, 49, HELPER);
	step(MAIN, 50, 100);
	sleeps(MAIN, BLOCKED_IN_FUTEX, 50, 99, HELPER);
	sleeps(HELPER, BLOCKED_IN_FUTEX, 0, 9, MAIN);
	runs(HELPER, 10, 100);
	walk();
	assert_ms(CPU_COMPUTE, 98);
}

static void a_producer_that_was_only_let_go_on_is_no_helper(void **state)
{
	step(MAIN, 10, 100);
	runs(MAIN, 10, 20);
	sleeps(MAIN, BLOCKED_IN_FUTEX, 20, 99, HELPER);
	sleeps(HELPER, BLOCKED_IN_FAULT, 0, 14, MAIN);
	runs(HELPER, 15, 100);
	walk();
	assert_ms(INPUT_PIPELINE, 79);
}

static void fetch_from(uint32_t feeder, uint32_t maker)
{
	step(MAIN, 0, 100);
	add(TRACK_THREAD, MAIN, CAT_SCOPE, "enumerate(DataLoader)#next", 0, 100, NO_ARGS);
	sleeps(MAIN, BLOCKED_IN_POLL, 0, 99, feeder);
	sleeps(feeder, BLOCKED_IN_GIL, 0, 90, maker);
	runs(feeder, 91, 100);
	runs(maker, 0, 90);
	walk();
}

static void the_gil_within_a_worker_process_leads_to_its_work(void **state)
{
	fetch_from(WORKERS_HELPER, WORKER);
	assert_ms(INPUT_PIPELINE, 98);
	assert_int_equal(most_to_blame()->thread.tid, WORKER);
}

static void the_gil_of_the_leading_process_keeps_the_blame(void **state)
{
	fetch_from(HELPER, THIRD);
	assert_ms(GIL, 90);
}

static void a_sample_between_steps_says_nothing_of_them(void **state)
{
	runs(MAIN, 0, 1000);
	for (uint64_t at = 0; at < 1000; at += 100) {
		step(MAIN, at, at + 80);
		sample(MAIN, at + 90, FRAME_KERNEL, "handle_mm_fault");
	}
	sample(MAIN, 140, FRAME_NATIVE, "forward");
	walk();
	assert_ms(CPU_COMPUTE, 800);
	assert_string_equal(timeline_text(timeline, most_to_blame()->function), "forward");
	assert_int_equal(account->culprits.items[0].ns, 720 * MS);
}

static void a_prompt_waking_belongs_to_the_sleep(void **state)
{
	track_id track = timeline_track(timeline, (struct track){ TRACK_THREAD_STATE, PID, MAIN });

	add(TRACK_THREAD_STATE, MAIN, CAT_SCHED, STATE_BLOCKED, 0, 10, ARGS(text(KEY_STATE, "D")));
	timeline_add(timeline, track,
		     &(struct event){ EVENT_SPAN, .name = timeline_intern(timeline, STATE_RUNNABLE),
				      .start = START + 10 * MS, .duration = MS / 10 });
	walk();
	assert_int_equal(account->path.ns[VERDICT_DISK_IO], 10 * MS + MS / 10);
}

static void a_lock_keeps_the_blame_and_names_its_holder(void **state)
{
	step(MAIN, 0, 100);
	sleeps(MAIN, BLOCKED_IN_LOCK, 0, 89, HELPER);
	runs(MAIN, 90, 100);
	sleeps(HELPER, BLOCKED_IN_SLEEP, 0, 80, 0);
	runs(HELPER, 81, 90);
	walk();
	assert_ms(LOCK_WAIT, 89);
	assert_int_equal(account->culprits.items[0].ns, 80 * MS);
	assert_int_equal(most_to_blame()->thread.tid, MAIN);
	assert_int_equal(most_to_blame()->other.tid, HELPER);
	assert_int_equal(most_to_blame()->other_activity, ACTIVITY_SLEEP);
}

static void a_limit_is_told_from_a_rival(void **state)
{
	runs(MAIN, 0, 10);
	queues(MAIN, 10, 70,
	       ARGS(text(KEY_PREEMPTED_BY, "hog"), number(KEY_PREEMPTER_TID, STRANGER)));
	runs(MAIN, 70, 80);
	queues(MAIN, 80, 110, ARGS(text(KEY_PREEMPTED_BY, "hog"), number(KEY_THROTTLED, 1)));
	walk();
	assert_ms(CPU_CONTENTION, 60);
	assert_ms(CPU_THROTTLED, 30);
	assert_string_equal(timeline_text(timeline, most_to_blame()->subject), "hog");
}

static void idle_threads_have_no_vote(void **state)
{
	for (uint32_t tid = MAIN; tid < MAIN + 50; tid++)
		sleeps(tid, tid % 2 ? BLOCKED_IN_FUTEX : BLOCKED_IN_RECV, 0, 999, 0);
	runs(MAIN + 50, 0, 1000);
	walk();
	assert_int_equal(account->leaders.count, 1);
	assert_int_equal(account->path.total_ns, 1000 * MS);
	assert_ms(CPU_COMPUTE, 1000);
}

static void a_gap_in_the_states_is_unknown(void **state)
{
	step(MAIN, 0, 100);
	runs(MAIN, 0, 30);
	runs(MAIN, 90, 100);
	walk();
	assert_ms(UNKNOWN, 60);
}

static void two_leaders_share_a_helper(void **state)
{
	for (uint32_t tid = MAIN; tid <= HELPER; tid++) {
		step(tid, 0, 100);
		sleeps(tid, BLOCKED_IN_FUTEX, 0, 99, THIRD);
	}
	sleeps(THIRD, BLOCKED_IN_FILE, 0, 39, 0);
	sleeps(THIRD, BLOCKED_IN_FAULT, 40, 98, 0);
	walk();
	assert_ms(DISK_IO, 2 * 39);
	assert_ms(PAGE_FAULTS, 2 * 58);
}

static void threads_that_wake_each_other_in_a_damaged_capture(void **state)
{
	step(MAIN, 0, 100);
	sleeps(MAIN, BLOCKED_IN_FUTEX, 0, 99, HELPER);
	sleeps(HELPER, BLOCKED_IN_FUTEX, 0, 99, MAIN);
	walk();
	assert_int_equal(account->path.total_ns, 100 * MS);
}

/* States overlap or are missing, steps cross, and anyone wakes anyone. walk() checks the sums. */
static void nonsense_is_walked_to_its_end(void **state)
{
	static const char *const ins[] = { BLOCKED_IN_FUTEX, BLOCKED_IN_LOCK, BLOCKED_IN_GIL,
					   BLOCKED_IN_PIPE,  BLOCKED_IN_RECV, BLOCKED_IN_FILE };
	unsigned seed = 1;

	for (int i = 0; i < 3000; i++) {
		uint32_t tid = MAIN + rand_r(&seed) % 12;
		uint64_t from = rand_r(&seed) % 980, to = from + rand_r(&seed) % 20;

		if (i % 8 == 0)
			step(tid, from, to);
		else if (i % 8 == 1)
			runs(tid, from, to);
		else
			sleeps(tid, ins[i % 8 - 2], from, to, MAIN + rand_r(&seed) % 13);
	}
	walk();
	assert_in_range(account->path.total_ns, 1000 * MS, 12000 * MS);
}

static void the_slowest_step_is_set_against_the_median(void **state)
{
	uint64_t now = 0;

	for (int i = 0; i < 9; i++, now += 20) {
		uint64_t stall = i == 4 ? 50 : 0;

		step(MAIN, now, now + 10 + stall);
		runs(MAIN, now, now + 10);
		if (stall)
			sleeps(MAIN, BLOCKED_IN_FILE, now + 10, now + 9 + stall, 0);
		now += stall;
		sleeps(MAIN, BLOCKED_IN_SLEEP, now + 10, now + 19, 0);
	}
	walk();
	assert_int_equal(account->slowest.items[0].number, 80);
	assert_int_equal(account->slowest.items[0].shares.ns[VERDICT_DISK_IO], 49 * MS);
	assert_int_equal(account->median.count, 8);
	assert_int_equal(account->median.shares.ns[VERDICT_CPU_COMPUTE], 80 * MS);
	assert_int_equal(account->groups.count, 9);
	assert_int_equal(account->between_steps.ns[VERDICT_IDLE], 81 * MS);
	assert_ms(IDLE, 0);
}

static void among_very_many_scopes_no_step_or_wait_is_missed(void **state)
{
	track_id track = timeline_track(timeline, (struct track){ TRACK_THREAD, PID, MAIN });
	name_id names[] = { timeline_intern(timeline, "long"), timeline_intern(timeline, "short") };

	for (uint64_t ms = 0; ms < 1000; ms += 10) {
		step(MAIN, ms, ms + 10);
		runs(MAIN, ms, ms + 7);
		sleeps(MAIN, BLOCKED_IN_FILE, ms + 7, ms + 9, 0);
		for (uint64_t ns = 0; ns < 7 * MS; ns += 2800)
			for (int i = 0; i < 2; i++)
				timeline_add(
					timeline, track,
					&(struct event){ EVENT_SPAN, .name = names[i],
							 .start = START + ms * MS + ns + 2100UL * i,
							 .duration = i ? 700 : 2100 });
	}
	walk();
	assert_int_equal(account->groups.count, 100);
	assert_ms(CPU_COMPUTE, 700);
	assert_ms(DISK_IO, 200);
	assert_int_equal(most_to_blame()->scope, names[0]);
	assert_in_range(account->culprits.items[0].ns, 500 * MS, 550 * MS);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_wait_is_followed_through_two_helpers_to_the_disk),
		TEST(a_thread_that_was_at_work_before_the_step_makes_input),
		TEST(a_helper_that_once_needs_no_waking_is_still_a_helper),
		TEST(a_producer_that_was_only_let_go_on_is_no_helper),
		TEST(the_gil_within_a_worker_process_leads_to_its_work),
		TEST(the_gil_of_the_leading_process_keeps_the_blame),
		TEST(a_sample_between_steps_says_nothing_of_them),
		TEST(a_prompt_waking_belongs_to_the_sleep),
		TEST(a_lock_keeps_the_blame_and_names_its_holder),
		TEST(a_limit_is_told_from_a_rival),
		TEST(idle_threads_have_no_vote),
		TEST(a_gap_in_the_states_is_unknown),
		TEST(two_leaders_share_a_helper),
		TEST(threads_that_wake_each_other_in_a_damaged_capture),
		TEST(nonsense_is_walked_to_its_end),
		TEST(the_slowest_step_is_set_against_the_median),
		TEST(among_very_many_scopes_no_step_or_wait_is_missed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
