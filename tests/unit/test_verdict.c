/* The choice of the verdict and its words, on made-up threads. */
#include <math.h>

#include "analysis/verdict/ranking.h"
#include "analysis/verdict/slow_steps.h"
#include "tests/unit/made_up_threads.h"
#include "tests/unit/reports.h"
#include "timeline/counter_names.h"
#include "timeline/rows.h"

static const struct finding *const primary = &summary.verdict.primary;

#define assert_primary(name) assert_string_equal(verdict_kind_name(primary->kind), name)
#define PERCENTS(...) (&(struct shares){ 100, { __VA_ARGS__ } })
#define assert_chosen(kind, ...) \
	assert_int_equal(ranking_choose(PERCENTS(__VA_ARGS__)), VERDICT_##kind)
#define OF(kind) [VERDICT_##kind]

static bool says(const sentence_list *list, const char *part)
{
	vec_for_each(sentence, list)
		if (strstr(*sentence, part))
			return true;
	return false;
}

static void count_events(const char *source, uint64_t kept, uint64_t lost)
{
	timeline_source(timeline, source)->events = kept;
	timeline_source(timeline, source)->lost = lost;
}

static void is_preempted(uint64_t from, uint64_t to)
{
	queues(MAIN, from, to,
	       ARGS(text(KEY_PREEMPTED_BY, "hog"), number(KEY_PREEMPTER_TID, STRANGER)));
}

/* Ten steps, each of which computes and is then preempted. */
static void share_a_cpu(uint64_t running_ms)
{
	for (uint64_t at = 0; at < 1000; at += 100) {
		step(MAIN, at, at + 100);
		runs(MAIN, at, at + running_ms);
		is_preempted(at + running_ms, at + 100);
	}
}

static void a_hindrance_of_30_percent_goes_before_computing(void **state)
{
	assert_chosen(CPU_COMPUTE, OF(CPU_COMPUTE) = 71, OF(GIL) = 29);
	assert_chosen(GIL, OF(CPU_COMPUTE) = 70, OF(GIL) = 30);
	assert_chosen(GPU_LAUNCH, OF(GPU_COMPUTE) = 65, OF(GPU_LAUNCH) = 35);
	assert_chosen(DISK_IO, OF(IDLE) = 37, OF(GIL) = 30, OF(DISK_IO) = 33);
	assert_chosen(LOCK_WAIT, OF(UNKNOWN) = 60, OF(LOCK_WAIT) = 40);
	assert_chosen(IDLE, OF(IDLE) = 55, OF(CPU_COMPUTE) = 45);
	assert_chosen(GIL, OF(GIL) = 28, OF(IDLE) = 24, OF(CPU_COMPUTE) = 24, OF(DISK_IO) = 24);
	assert_int_equal(ranking_choose(&(struct shares){ 0 }), VERDICT_UNKNOWN);
}

static void prompt_wakings_do_not_go_before_computing(void **state)
{
	track_id track = timeline_track(timeline, (struct track){ TRACK_THREAD_STATE, PID, MAIN });

	for (uint64_t at = START; at < START + 1000 * MS; at += MS / 4)
		for (int is_queued = 0; is_queued < 2; is_queued++)
			timeline_add(timeline, track,
				     &(struct event){ .name = timeline_intern(
							      timeline, is_queued ? STATE_RUNNABLE
										  : STATE_RUNNING),
						      .start = at + (is_queued ? 150000 : 0),
						      .duration = is_queued ? 100000 : 150000 });
	walk();
	assert_primary("cpu_compute");
	assert_int_equal(summary.verdict.account.path.ns[VERDICT_CPU_CONTENTION], 400 * MS);
}

static void related_kinds_count_together(void **state)
{
	assert_chosen(NETWORK_LOSS, OF(CPU_COMPUTE) = 65, OF(NETWORK_LOSS) = 15,
		      OF(NETWORK_PEER) = 10, OF(NETWORK_BANDWIDTH) = 10);
	assert_chosen(PCIE_LINK, OF(DISK_IO) = 40, OF(PCIE_LINK) = 35, OF(PCIE_TRANSFER) = 25);
	assert_chosen(CPU_COMPUTE, OF(CPU_COMPUTE) = 60, OF(PCIE_LINK) = 20, OF(NETWORK_PEER) = 20);
}

static void a_verdict_that_is_not_the_largest_says_so(void **state)
{
	share_a_cpu(60);
	walk();
	assert_primary("cpu_contention");
	assert_true(primary->share == 0.4);
	assert_string_equal(
		primary->headline,
		"40% of each step is spent waiting for a CPU, mostly behind 'hog', which "
		"is not part of the target; cpu_compute has more, 60%");
	assert_true(says(&primary->recommendations, "Stop 'hog'"));
	assert_int_equal(summary.verdict.others.count, 1);
	assert_true(summary.verdict.others.items[0].share == 0.6);
}

static void heavy_loss_gives_unknown_and_keeps_what_was_seen(void **state)
{
	share_a_cpu(60);
	count_events(CAT_SCHED, 75, 25);
	walk();
	assert_primary("unknown");
	assert_true(isnan(primary->share));
	assert_contains(primary->headline, "25% of the events of sched were lost");
	assert_true(says(&primary->recommendations, "--buffer-size"));
	assert_int_equal(summary.verdict.others.count, 2);
}

static void light_or_unrelated_loss_is_only_evidence(void **state)
{
	share_a_cpu(90);
	count_events(CAT_SCHED, 95, 5);
	count_events(CAT_TRACEPOINT, 5, 95);
	timeline_info(timeline)->truncated = true;
	walk();
	assert_primary("cpu_compute");
	assert_true(says(&primary->evidence, "Events were lost (50% of all)"));
	assert_true(says(&primary->evidence, "cut off"));
}

static void a_very_short_recording_is_unknown(void **state)
{
	timeline_info(timeline)->end = START + 20 * MS;
	runs(MAIN, 0, 20);
	walk();
	assert_primary("unknown");
	assert_true(says(&primary->recommendations, "--duration"));
	assert_int_equal(summary.verdict.others.items[0].kind, VERDICT_CPU_COMPUTE);
}

static void no_threads_are_unknown(void **state)
{
	count_events(CAT_SCHED, 0, 0);
	walk();
	assert_string_equal(primary->headline, "no thread of the target was seen");
}

static void steps_without_states_ask_for_sched(void **state)
{
	step(MAIN, 0, 1000);
	walk();
	assert_primary("unknown");
	assert_true(primary->share == 1);
	assert_true(says(&primary->recommendations, "--sources"));
}

static void an_imported_trace_asks_for_a_recording(void **state)
{
	timeline_info(timeline)->format = timeline_intern(timeline, "chrome");
	step(MAIN, 0, 1000);
	walk();
	assert_contains(primary->headline, "this trace has no thread states");
	assert_true(says(&primary->recommendations, "ebprof --pid"));
}

static void wait_after_two_steps(const char *in)
{
	step(MAIN, 0, 100);
	step(MAIN, 100, 200);
	runs(MAIN, 0, 200);
	sleeps(MAIN, in, 200, 999, 0);
	walk();
}

static void few_and_sparse_steps_are_doubted(void **state)
{
	wait_after_two_steps(BLOCKED_IN_SLEEP);
	assert_primary("cpu_compute");
	assert_contains(primary->headline, "80% of the time is between steps (idle 100%)");
	assert_true(says(&primary->evidence, "Only 2 steps"));
}

static void a_hindrance_between_steps_is_the_verdict(void **state)
{
	wait_after_two_steps(BLOCKED_IN_FILE);
	assert_primary("disk_io");
	assert_string_equal(primary->headline,
			    "80% of the time in and between steps is spent waiting for storage");
	assert_true(says(&primary->evidence, "Steps cover only 20%"));
	assert_int_equal(account->path.total_ns, 1000 * MS);
	assert_int_equal(account->between_steps.total_ns, 800 * MS);
	assert_int_equal(account->groups.count, 2);
}

static void stall_before(uint64_t steps)
{
	sleeps(MAIN, BLOCKED_IN_FILE, 0, 899, 0);
	runs(MAIN, 900, 1000);
	for (uint64_t at = 900; at < 1000; at += 100 / steps)
		step(MAIN, at, at + 100 / steps);
	walk();
}

static void a_stall_before_few_steps_counts(void **state)
{
	stall_before(2);
	assert_primary("disk_io");
	assert_true(primary->share == 0.899);
}

static void a_stall_before_many_steps_is_start_up_and_is_told_of(void **state)
{
	stall_before(10);
	assert_primary("cpu_compute");
	assert_contains(primary->headline, "90% of the time is before the first step (disk_io");
}

static void a_wait_for_a_cpu_names_the_sleep_before_it(void **state)
{
	for (uint64_t at = 0; at < 1000; at += 10) {
		add(TRACK_THREAD_STATE, MAIN, CAT_SCHED, STATE_BLOCKED, at, at + 2,
		    ARGS(text(KEY_BLOCKED_IN, BLOCKED_IN_FILE)));
		queues(MAIN, at + 2, at + 10, ARGS(text(KEY_WOKEN_BY, "interrupt")));
	}
	walk();
	assert_primary("cpu_contention");
	assert_contains(primary->headline, "mostly just after waiting for storage");
}

static void a_holder_that_was_not_recorded_is_named(void **state)
{
	sleeps(MAIN, BLOCKED_IN_LOCK, 0, 999, STRANGER);
	walk();
	assert_true(says(&primary->evidence, "not recorded: 'hog' 100%"));
}

static void the_calls_of_other_threads_do_not_name_a_wait_for_storage(void **state)
{
	step(MAIN, 0, 1000);
	sleeps(MAIN, BLOCKED_IN_FILE, 0, 999, 0);
	add(TRACK_THREAD, MAIN, CAT_IO, "read /data", 0, 999, ARGS(text(KEY_CALL, "read")));
	row_set(timeline, rows_put(timeline, "io.mounts", "/data"),
		FIELDS(field_text("mount", "/data"), field_uint("read_wait_ns", 999 * MS),
		       field_uint("sync_wait_ns", 3000 * MS)));
	walk();
	assert_contains(primary->headline, "mostly for reads on '/data'");
}

static void a_scope_says_more_than_main(void **state)
{
	runs(MAIN, 0, 1000);
	add(TRACK_THREAD, MAIN, CAT_SCOPE, "linear", 0, 700, NO_ARGS);
	sample(MAIN, 10, FRAME_NATIVE, "main");
	walk();
	assert_contains(primary->headline, "mostly in 'linear'");
}

static void a_loader_that_has_workers_is_not_told_to_get_some(void **state)
{
	step(MAIN, 0, 1000);
	runs(MAIN, 0, 1000);
	add(TRACK_THREAD, MAIN, CAT_SCOPE,
	    "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__", 0, 700, NO_ARGS);
	walk();
	assert_primary("input_pipeline");
	assert_true(says(&primary->recommendations, "collate_fn"));
	assert_false(says(&primary->recommendations, "num_workers"));
}

static void threads_with_steps_that_are_left_out_are_told_of(void **state)
{
	for (uint32_t tid = 100; tid < 200; tid++) {
		step(tid, 0, tid);
		runs(tid, 0, tid);
	}
	walk();
	assert_true(says(&primary->evidence, "Of 100 threads with steps, this is of the 64"));
}

static void sleeping_beside_a_busy_thread_is_pointed_out(void **state)
{
	timeline_thread(timeline, PID, HELPER)->name = timeline_intern(timeline, "worker");
	step(MAIN, 0, 1000);
	sleeps(MAIN, BLOCKED_IN_SLEEP, 0, 999, 0);
	runs(HELPER, 0, 950);
	walk();
	assert_primary("idle");
	assert_contains(primary->headline, "while worker (11) is busy 95% of the time");
	assert_contains(primary->recommendations.items[0], "poll");
}

static void add_limit(uint64_t throttled_ms)
{
	row_set(timeline, rows_put(timeline, TABLE_LIMITS, "/pod"),
		FIELDS(field_text("cgroup", "/pod"), field_double("cpus", 0.4),
		       field_uint("periods", 10), field_uint("throttled_periods", 8),
		       field_uint("throttled_ns", throttled_ms * MS)));
}

static void an_older_capture_takes_throttling_from_the_cgroup(void **state)
{
	share_a_cpu(40);
	add_limit(480);
	walk();
	assert_primary("cpu_throttled");
	assert_int_equal(account->path.ns[VERDICT_CPU_THROTTLED], 480 * MS);
	assert_int_equal(account->path.ns[VERDICT_CPU_CONTENTION], 120 * MS);
	assert_contains(primary->headline, "limit of 0.4 CPUs");
	assert_true(says(&primary->evidence, "8 of 10 periods"));
	assert_true(says(&primary->evidence, "estimate"));
}

static void a_newer_capture_goes_by_its_own_marks(void **state)
{
	share_a_cpu(40);
	add_limit(480);
	sleeps(HELPER, BLOCKED_IN_FUTEX, 0, 900, 0);
	walk();
	assert_primary("cpu_contention");
	assert_int_equal(account->path.ns[VERDICT_CPU_THROTTLED], 0);
}

static void a_slow_step_is_explained_by_what_grew(void **state)
{
	for (uint64_t at = 0; at < 500; at += 50) {
		step(MAIN, at, at + 50);
		runs(MAIN, at, at + 50);
	}
	step(MAIN, 500, 700);
	runs(MAIN, 500, 549);
	sleeps(MAIN, BLOCKED_IN_FILE, 549, 669, 0);
	is_preempted(670, 700);
	step(MAIN, 700, 770);
	runs(MAIN, 700, 770);
	walk();
	assert_owned_text(slow_step_explain(account, &account->slowest.items[0]),
			  "Step 500 took 200 ms, 4.0 times the median step's 50.0 ms, with 120 ms "
			  "more disk_io and 31.0 ms more cpu_contention.");
	assert_null(slow_step_explain(account, &account->slowest.items[1]));

	struct step_account unnumbered = { .shares = account->slowest.items[0].shares };
	char *words = slow_step_explain(account, &unnumbered);

	assert_contains(words, "A step took 200 ms");
	free(words);
}

static void the_reports_open_with_it_and_keep_names_as_text(void **state)
{
	timeline_thread(timeline, STRANGER, STRANGER)->name = timeline_intern(timeline, "\033[2J");
	share_a_cpu(25);
	count_events(CAT_SCHED, 95, 5);
	seal_and_report(timeline);
	for (enum report_style style = REPORT_SHORT; style <= REPORT_FULL; style++) {
		assert_ptr_equal(strstr(texts[style], "cpu_contention: 75% of each step"),
				 texts[style]);
		assert_contains(texts[style], "What to do: Stop '\\x1b[2J'");
		assert_lacks(texts[style], "\033");
		assert_lacks(texts[style], "Slowest steps");
	}
	assert_true(strstr(FULL, "LOST") < strstr(FULL, "Evidence:"));
	assert_contains(FULL, "cpu_contention    75%  750 ms\ncpu_compute       25%  250 ms\n");
	assert_contains(JSON, "'primary': 'cpu_contention',\n    'share': 0.75,");
	assert_contains(JSON, "'others': [{'name': 'cpu_compute', 'share': 0.25,");
	assert_contains(JSON, "'gpu_idle': null");
	assert_contains(JSON, "'median_step': {'total_ns': 100000000, 'by_cause_ns': "
			      "{'cpu_contention': 75000000, 'cpu_compute': 25000000}}");
	summary = (struct summary){ 0 };
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hindrance_of_30_percent_goes_before_computing),
		TEST(prompt_wakings_do_not_go_before_computing),
		cmocka_unit_test(related_kinds_count_together),
		TEST(a_verdict_that_is_not_the_largest_says_so),
		TEST(heavy_loss_gives_unknown_and_keeps_what_was_seen),
		TEST(light_or_unrelated_loss_is_only_evidence),
		TEST(a_very_short_recording_is_unknown),
		TEST(no_threads_are_unknown),
		TEST(steps_without_states_ask_for_sched),
		TEST(an_imported_trace_asks_for_a_recording),
		TEST(few_and_sparse_steps_are_doubted),
		TEST(a_hindrance_between_steps_is_the_verdict),
		TEST(a_stall_before_few_steps_counts),
		TEST(a_stall_before_many_steps_is_start_up_and_is_told_of),
		TEST(a_wait_for_a_cpu_names_the_sleep_before_it),
		TEST(a_holder_that_was_not_recorded_is_named),
		TEST(the_calls_of_other_threads_do_not_name_a_wait_for_storage),
		TEST(a_scope_says_more_than_main),
		TEST(a_loader_that_has_workers_is_not_told_to_get_some),
		TEST(threads_with_steps_that_are_left_out_are_told_of),
		TEST(sleeping_beside_a_busy_thread_is_pointed_out),
		TEST(an_older_capture_takes_throttling_from_the_cgroup),
		TEST(a_newer_capture_goes_by_its_own_marks),
		TEST(a_slow_step_is_explained_by_what_grew),
		TEST(the_reports_open_with_it_and_keep_names_as_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
