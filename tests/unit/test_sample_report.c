/* The report's figures from stacks, on timelines small enough to work out by hand. */
#include "tests/unit/reports.h"
#include "timeline/stacks.h"
#include "timeline/vocabulary.h"

#define WINDOW 1000000000

static struct timeline *timeline;

static name_id id(const char *text)
{
	return timeline_intern(timeline, text);
}

static void begin(void)
{
	timeline_free(timeline);
	timeline = timeline_new(-1);
	timeline_info(timeline)->end = WINDOW;
}

/* From the root, with ; between. A Python frame starts with p, and a kernel one with k. */
static stack_id stack_of(const char *names)
{
	char *copy = xstrdup(names), *rest = NULL;
	stack_id stack = STACK_EMPTY;

	for (char *name = strtok_r(copy, ";", &rest); name; name = strtok_r(NULL, ";", &rest)) {
		struct stack_frame frame = { *name == 'p'   ? FRAME_PYTHON
					     : *name == 'k' ? FRAME_KERNEL
					     : *name == '[' ? FRAME_GAP
							    : FRAME_NATIVE,
					     id(name) };

		stack = stack_push(timeline, stack, &frame);
	}
	free(copy);
	return stack;
}

static void add(uint32_t tid, const char *name, uint64_t time, const char *stack, struct arg one,
		struct arg another)
{
	struct arg args[] = { { id(KEY_STACK), ARG_UINT, .u = stack_of(stack) }, one, another };

	timeline_add(timeline, timeline_track(timeline, (struct track){ TRACK_SAMPLES, 1, tid }),
		     &(struct event){ EVENT_INSTANT, .name = id(name), .category = id(CAT_SAMPLE),
				      .start = time, .args = args, .arg_count = 3 });
}

static struct arg number(const char *key, uint64_t value)
{
	return (struct arg){ id(key), ARG_UINT, .u = value };
}

static void add_weighed(const char *name, uint64_t time, const char *stack, uint64_t weight)
{
	add(1, name, time, stack, number(KEY_WEIGHT_NS, weight), number(KEY_CPU, 0));
}

static void add_edge(uint32_t tid, const char *name, const char *state, uint32_t waits_for)
{
	add(tid, name, strcmp(name, SAMPLE_AT_END) ? 0 : WINDOW, "[gap]",
	    arg_of_text(id(KEY_STATE), state), number(KEY_WAITS_FOR, waits_for));
}

static void self_and_total_count_a_recursion_once(void **unused)
{
	begin();
	add_weighed(SAMPLE_ON_CPU, 1, "main;pstep;eval;pstep;eval;gemm", 10);
	add_weighed(SAMPLE_ON_CPU, 2, "main;pstep;eval;pstep;eval;gemm", 10);
	add_weighed(SAMPLE_ON_CPU, 3, "main;pstep;eval;pload;eval;kread", 10);
	add_weighed(SAMPLE_ON_CPU, 4, "[gap];eval", 10);
	seal_and_report(timeline);
	assert_contains(
		JSON, "'count': 4, 'total_ns': 40, 'rooted_share': 0.75, 'functions': [{'name': "
		      "'gemm', 'kind': 'native', 'file': null, 'self_ns': 20, 'total_ns': 20}, "
		      "{'name': 'eval', 'kind': 'native', 'file': null, 'self_ns': 10, 'total_ns': "
		      "40}, {'name': 'kread', 'kind': 'kernel', 'file': null, 'self_ns': 10");
	assert_contains(JSON,
			"'pstep', 'kind': 'python', 'file': null, 'self_ns': 20, 'total_ns': 30}");
	assert_contains(JSON,
			"'pload', 'kind': 'python', 'file': null, 'self_ns': 10, 'total_ns': 10}");
}

static void the_interpreters_time_is_not_its_callers(void **unused)
{
	begin();
	add_weighed(SAMPLE_ON_CPU, 1, "main;pstep", 10);
	seal_and_report(timeline);
	assert_contains(JSON,
			"'main', 'kind': 'native', 'file': null, 'self_ns': 0, 'total_ns': 10");
	assert_contains(JSON, "'pstep', 'kind': 'python', 'file': null, 'self_ns': 10");
}

static void waits_without_a_stack_are_in_the_total_alone(void **unused)
{
	begin();
	add_weighed(SAMPLE_OFF_CPU, 1, "main;read;kschedule", 100);
	add_weighed(SAMPLE_OFF_CPU, 2, GAP_SHORT_WAITS, 20);
	add_weighed(SAMPLE_OFF_CPU, 3, GAP_UNREAD_WAIT, 3);
	seal_and_report(timeline);
	assert_contains(JSON, "'on_cpu': {'count': 0, 'total_ns': 0, 'rooted_share': null");
	assert_contains(JSON, "'off_cpu': {'count': 1, 'total_ns': 123, 'rooted_share': 1");
	assert_contains(JSON, "'read', 'kind': 'native', 'file': null, 'self_ns': 100");
	assert_contains(JSON, "'python_functions': null, 'short_ns': 20, 'unread_ns': 3");
}

static void only_the_threads_in_a_cycle_are_deadlocked(void **unused)
{
	static const uint32_t awaited[] = { [1] = 3, [2] = 4, [3] = 2, [4] = 3, [5] = 5, [6] = 99 };

	begin();
	for (uint32_t tid = 1; tid < ARRAY_SIZE(awaited); tid++)
		add_edge(tid, SAMPLE_AT_END, "S", awaited[tid]);
	seal_and_report(timeline);
	assert_contains(SHORT,
			"\nDEADLOCK: thread 3 waits for thread 2, which waits for thread 4, which "
			"waits for thread 3\nDEADLOCK: thread 5 waits for itself\nWaits");
}

static void a_cycle_that_ended_is_no_deadlock(void **unused)
{
	begin();
	add_edge(1, SAMPLE_AT_START, "S", 1);
	add_edge(1, SAMPLE_AT_END, "S", 0);
	seal_and_report(timeline);
	assert_contains(JSON, "'deadlocks': []");
}

static void only_a_close_sample_stands_in_for_a_running_thread(void **unused)
{
	begin();
	add_edge(1, SAMPLE_AT_START, "R", 0);
	add_weighed(SAMPLE_ON_CPU, WINDOW / 2, "main;early", 1);
	add_weighed(SAMPLE_ON_CPU, WINDOW - 1, "main;late", 1);
	add_edge(1, SAMPLE_AT_END, "R", 0);
	seal_and_report(timeline);
	assert_contains(JSON, "'is_sample': false, 'frames': [{'name': '[gap]'");
	assert_contains(JSON, "'is_sample': true, 'frames': [{'name': 'late'");
}

static void a_name_cannot_drive_the_terminal(void **unused)
{
	begin();
	add(1, SAMPLE_AT_END, WINDOW, "\033]0", arg_of_text(id(KEY_STATE), "S"),
	    arg_of_text(id(KEY_WAIT_REASON), "the file /\033[2J"));
	add_weighed(SAMPLE_ON_CPU, 1, "\033[2J", 1);
	seal_and_report(timeline);
	assert_contains(FULL, "the file /");
	assert_null(strchr(FULL, '\033'));
}

static void no_wait_is_zero_only_if_the_source_was_whole(void **unused)
{
	for (enum source_status status = SOURCE_OK; status <= SOURCE_PARTIAL; status++) {
		begin();
		timeline_source(timeline, "samples")->status = status;
		add_weighed(SAMPLE_ON_CPU, 1, "main", 10);
		seal_and_report(timeline);
		assert_contains(JSON, status == SOURCE_OK ? "'off_cpu': {" : "'off_cpu': null");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(self_and_total_count_a_recursion_once),
		cmocka_unit_test(the_interpreters_time_is_not_its_callers),
		cmocka_unit_test(waits_without_a_stack_are_in_the_total_alone),
		cmocka_unit_test(no_wait_is_zero_only_if_the_source_was_whole),
		cmocka_unit_test(only_the_threads_in_a_cycle_are_deadlocked),
		cmocka_unit_test(a_cycle_that_ended_is_no_deadlock),
		cmocka_unit_test(only_a_close_sample_stands_in_for_a_running_thread),
		cmocka_unit_test(a_name_cannot_drive_the_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
