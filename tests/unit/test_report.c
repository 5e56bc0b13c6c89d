/* The report's figures and wording, on timelines small enough to work out by hand. */
#include <math.h>

#include "analysis/summary.h"
#include "tests/unit/reports.h"
#include "timeline/vocabulary.h"

static struct timeline *timeline;
static track_id thread;

static name_id id(const char *text)
{
	return timeline_intern(timeline, text);
}

static track_id track_of(enum track_kind kind, uint32_t tid)
{
	return timeline_track(timeline, (struct track){ kind, 1, tid });
}

static void begin(void)
{
	timeline_free(timeline);
	timeline = timeline_new(-1);
	timeline_info(timeline)->end = 5000;
	thread = track_of(TRACK_THREAD, 1);
	timeline_process(timeline, 1)->name = id("server");
}

static struct event span_of(const char *category, const char *name, uint64_t start, uint64_t end)
{
	return (struct event){
		.name = id(name), .category = id(category), .start = start, .duration = end - start
	};
}

static void add(track_id track, struct event event)
{
	timeline_add(timeline, track, &event);
}

static void add_unfinished(struct event event)
{
	event.unfinished = true;
	add(thread, event);
}

static void add_state(const char *name, uint64_t start, uint64_t end, const char *key,
		      const char *value)
{
	struct arg arg = { id(key), ARG_TEXT, .text = { value, strlen(value) } };
	struct event event = span_of(CAT_SCHED, name, start, end);

	event.args = &arg;
	event.arg_count = 1;
	add(track_of(TRACK_THREAD_STATE, 2), event);
}

static void add_sample(const char *name, uint64_t time, double value)
{
	add(timeline_track(timeline, (struct track){ TRACK_COUNTER, 1, .name = id(name) }),
	    (struct event){ EVENT_COUNTER, .start = time, .value = value });
}

static void report(void)
{
	seal_and_report(timeline);
}

static void recursion_counts_once_in_wall_time(void **state)
{
	begin();
	add(thread, span_of("func", "f", 0, 100));
	add(thread, span_of("io", "read", 10, 60));
	add(thread, span_of("func", "f", 20, 30));
	add(track_of(TRACK_THREAD, 2), span_of("func", "f", 0, 40));
	add(thread, span_of("scope", "f", 200, 201));
	report();
	assert_contains(JSON, "{'name': 'f', 'cat': 'func', 'count': 3, 'total_ns': 150, "
			      "'wall_ns': 140, 'self_ns': 100, 'mean_ns': 50, 'min_ns': 10, "
			      "'p50_ns': 40, 'p99_ns': 100, 'max_ns': 100, 'unfinished': 0, "
			      "'on_gpu': false, 'gpu_ns': null, 'gpu_self_ns': null}");
	assert_contains(JSON, "'total_ns': 50, 'wall_ns': 50, 'self_ns': 40,");
	assert_contains(JSON, "{'name': 'f', 'cat': 'scope', 'count': 1,");
	assert_contains(JSON,
			"'categories': {\n    'func': 140,\n    'io': 50,\n    'scope': 1\n  }");
	assert_contains(SHORT, "f     func          3  140 ns  100 ns  50 ns  100 ns  recursive\n");
}

static void a_recursive_span_is_one_inferred_step(void **state)
{
	begin();
	for (uint64_t start = 0; start < 600; start += 200) {
		add(thread, span_of("func", "f", start, start + 100));
		add(thread, span_of("func", "f", start + 10, start + 20));
	}
	add(thread, span_of("scope", "f", 600, 700));
	report();
	assert_contains(SHORT, "Max\nf         4  100 ns  100 ns  100 ns  100 ns\nNo steps");
}

static void self_time_is_right_beyond_the_deepest_lane(void **state)
{
	begin();
	for (uint64_t depth = 0; depth < 2000; depth++)
		add(thread, span_of("func", "f", depth, 4000 - depth));
	report();
	assert_contains(JSON, "'wall_ns': 4000, 'self_ns': 4000,");
}

static void self_time_agrees_with_painting_each_moment(void **state)
{
	uint64_t seed = 1, self[5] = { 0 }, wall[5] = { 0 };
	unsigned owner[5000] = { 0 }, covered[5000] = { 0 };
	struct summary summary;
	struct error error;

	begin();
	for (uint64_t start = 0; start < 4900; start += 1 + random_below(&seed, 30)) {
		uint64_t end = start + random_below(&seed, 100);
		unsigned name = 1 + random_below(&seed, 4);

		add(thread, span_of("scope", (char[]){ (char)('0' + name), 0 }, start, end));
		for (uint64_t time = start; time < end; time++) {
			owner[time] = name;
			wall[name] += !(covered[time] & 1U << name);
			covered[time] |= 1U << name;
		}
	}
	for (size_t time = 0; time < ARRAY_SIZE(owner); time++)
		self[owner[time]]++;
	assert_int_equal(timeline_seal(timeline, &error), 0);
	assert_int_equal(summary_compute(&summary, timeline, &error), 0);
	assert_int_equal(summary.totals.spans.ops.count, 4);
	vec_for_each(op, &summary.totals.spans.ops) {
		int name = *timeline_text(timeline, op->name) - '0';

		assert_int_equal(op->self_ns, self[name]);
		assert_int_equal(op->wall_ns, wall[name]);
	}
	assert_int_equal(summary.totals.categories.ops.items[0].wall_ns, 5000 - self[0]);
	summary_free(&summary);
}

static void concurrent_spans_are_not_children(void **state)
{
	begin();
	add(track_of(TRACK_ASYNC, 0), span_of("net", "request", 0, 100));
	add(track_of(TRACK_ASYNC, 0), span_of("net", "request", 10, 20));
	report();
	assert_contains(JSON, "'total_ns': 110, 'wall_ns': 110, 'self_ns': 110,");
	assert_lacks(SHORT, "recursive");
}

static void add_wait(track_id track, struct event event)
{
	event.is_wait = true;
	add(track, event);
}

static void waits_take_no_rows_or_self_time_from_a_programs_spans(void **state)
{
	begin();
	add(thread, span_of("io", "load", 0, 100));
	add_wait(thread, span_of("io", "read /data", 10, 90));
	for (int idle = 'a'; idle <= 'z'; idle++)
		add_wait(track_of(TRACK_THREAD, idle),
			 span_of("net", (char[]){ (char)idle, 0 }, 0, 5000));
	report();
	assert_contains(SHORT, "\nload  io            1  100 ns  100 ns  100 ns  100 ns\n\nWait ");
	assert_contains(SHORT, "(23 more: see 'ebprof report')");
	assert_lacks(SHORT, "No scopes");
	assert_contains(JSON, "'total_ns': 80, 'wall_ns': 80, 'self_ns': 80,");

	begin();
	add_wait(track_of(TRACK_ASYNC, 0), span_of("block", "vda read", 0, 100));
	report();
	assert_contains(SHORT, "No scopes");
	assert_lacks(SHORT, "vda read");
	assert_contains(FULL, "vda read");
}

static void unfinished_spans_count_but_skew_nothing(void **state)
{
	begin();
	add(thread, span_of(CAT_STEP, "train", 0, 100));
	add(thread, span_of(CAT_STEP, "train", 100, 300));
	add_unfinished(span_of(CAT_STEP, "train", 4999, 5000));
	add_unfinished(span_of("scope", "stuck", 1000, 5000));
	report();
	assert_contains(
		JSON,
		"'steps': {\n    'count': 3,\n    'mean_ns': 150,\n    'min_ns': 100,\n    "
		"'p50_ns': 100,\n    'p99_ns': 200,\n    'max_ns': 200,\n    'unfinished': 1,\n"
		"    'origin': 'markers',\n    'span': null,\n    'gpu': null\n");
	assert_contains(
		JSON,
		"'count': 1, 'total_ns': 4000, 'wall_ns': 4000, 'self_ns': 3999, 'mean_ns': null, "
		"'min_ns': null, 'p50_ns': null, 'p99_ns': null, 'max_ns': null, 'unfinished': 1,");
	assert_contains(SHORT, "train      3  150 ns  100 ns  200 ns  200 ns  1 unfinished\n");
	assert_contains(SHORT, "-       -  1 unfinished\n");
}

static void states_belong_to_threads_not_ops(void **state)
{
	begin();
	add(thread, (struct event){ EVENT_INSTANT, .name = id("tick"), .category = id("usdt") });
	add_state(STATE_RUNNING, 0, 10, KEY_CPU, "");
	add_state(STATE_RUNNABLE, 10, 15, KEY_PREEMPTED_BY, "other");
	add_state(STATE_BLOCKED, 20, 120, KEY_STATE, "S");
	add_state(STATE_BLOCKED, 120, 150, KEY_STATE, "D");
	add_state(STATE_RUNNABLE, 150, 152, KEY_WOKEN_BY, "other");
	add(timeline_track(timeline, (struct track){ TRACK_CPU }), span_of(CAT_SCHED, "t", 0, 10));
	timeline_thread(timeline, 50, 51)->name = id("other");
	report();
	assert_contains(JSON, "'ops': [],");
	assert_contains(JSON, "'categories': {},");
	assert_contains(JSON, "{'name': 'tick', 'cat': 'usdt', 'count': 1}");
	assert_contains(JSON,
			"'tid': 2, 'name': null, 'running_ns': 10, 'runnable_ns': 7, 'blocked_ns': "
			"130, 'uninterruptible_ns': 30, 'max_runnable_ns': 5, 'preemptions': 1,");
	assert_contains(JSON, "'tid': 1, 'name': null, 'running_ns': null,");
	assert_lacks(JSON, "'other'");
	assert_lacks(SHORT, "No scopes");
}

static void counters_leave_out_what_is_not_a_number(void **state)
{
	begin();
	add_sample("depth", 2, 0.5);
	add_sample("depth", 2, -2);
	add_sample("depth", 1, 6);
	add_sample("depth", 3, INFINITY);
	add_sample("loss", 1, NAN);
	report();
	assert_contains(JSON, "{'name': 'depth', 'pid': 1, 'samples': 4, 'non_finite': 1, 'total': "
			      "4.5, 'mean': 1.5, 'min': -2, 'max': 6, 'last': -2, 'source': null,");
	assert_contains(JSON, "'non_finite': 1, 'total': null, 'mean': null, 'min': null,");
	assert_contains(SHORT, "depth      1        4   -2   1.5    6    -2\n");
}

static void an_empty_recording_has_nulls_and_a_hint(void **state)
{
	begin();
	report();
	assert_contains(JSON, "'count': 0,\n    'mean_ns': null,");
	assert_contains(JSON, "'primary': 'unknown',\n    'share': null,");
	assert_contains(SHORT, "Recorded 5.00 us of server (pid 1): 0 events, none lost\n");
	assert_contains(SHORT, "'ebprof list --pid 1'");
}

static void losses_lead_the_summary(void **state)
{
	begin();
	timeline_source(timeline, "scopes")->events = 3000;
	timeline_add_loss(timeline, "scopes", 1, 1000);
	timeline_source(timeline, "sched")->status = SOURCE_UNAVAILABLE;
	timeline_source(timeline, "sched")->reason = id("no tracepoints");
	report();
	assert_contains(SHORT, "3,000 events\nLOST 1,000 events (25.0%)");
	assert_contains(SHORT, "sched   unavailable       -      -  no tracepoints\n");
	assert_contains(JSON, "'events': 3000,\n  'lost': 1000,\n  'lost_unknown': false,");
	assert_contains(JSON, "'reason': 'no tracepoints', 'events': null, 'lost': null,");
	assert_contains(JSON, "'instants': [],");
}

static void the_remedy_suits_the_buffer_that_lost(void **state)
{
	begin();
	timeline_add_loss(timeline, "scopes", 1, 5);
	report();
	assert_contains(SHORT, "too low; record less, or raise --buffer-size\n");

	begin();
	timeline_add_loss(timeline, "scopes", 1, 5);
	timeline_add_loss(timeline, "cupti", 1, 5);
	report();
	assert_contains(SHORT, "warnings for cupti, and raise --buffer-size for the rest\n");
}

static void doubt_is_never_shown_as_none_lost(void **state)
{
	begin();
	timeline_source(timeline, "scopes")->lost_unknown = true;
	report();
	assert_lacks(SHORT, "none lost");
	assert_contains(SHORT, "MAY BE LOST");
	assert_contains(SHORT, "0  unknown\n");

	begin();
	timeline_info(timeline)->truncated = true;
	report();
	assert_lacks(SHORT, "none lost");
	assert_contains(SHORT, "TRUNCATED");
	assert_contains(JSON, "'lost_unknown': true,\n  'truncated': true");
}

static void probes_that_were_never_hit_get_no_advice_to_add_them(void **state)
{
	begin();
	report();
	assert_contains(SHORT, "--func GLOB");

	begin();
	timeline_source(timeline, "funcs");
	report();
	assert_contains(SHORT, "the probes were never hit");
	assert_lacks(SHORT, "--func GLOB");

	begin();
	timeline_add_loss(timeline, "funcs", 1, 5);
	report();
	assert_lacks(SHORT, "never hit");
}

static void no_text_from_a_target_reaches_the_terminal_raw(void **state)
{
	const char *evil = "\033[2J\nforged";

	begin();

	struct timeline_info *info = timeline_info(timeline);
	struct timeline_process *process = timeline_process(timeline, 1);

	info->start_unix_ns = UINT64_MAX;
	info->host = info->kernel_release = process->name = process->command_line = id(evil);
	timeline_thread(timeline, 1, 2)->name = id(evil);
	timeline_source(timeline, evil)->reason = id(evil);
	timeline_set_label(timeline, 0, id(evil), id(evil));
	timeline_warn(timeline, "%s", evil);
	add_state(STATE_RUNNING, 0, 1, evil, evil);
	add_sample(evil, 0, 0);
	add(thread, span_of(evil, evil, 0, 1));
	add(thread, span_of(CAT_STEP, evil, 0, 1));
	report();
	for (size_t style = 0; style < ARRAY_SIZE(texts); style++) {
		assert_contains(texts[style], "forged");
		assert_lacks(texts[style], "\033");
		assert_lacks(texts[style], "\nforged");
	}
}

static void the_short_form_stays_short(void **state)
{
	size_t lines = 0;

	begin();
	for (uint32_t i = 1; i <= 100; i++) {
		char *name = xasprintf("%0200u", i);

		add(thread, span_of("scope", name, 0, i));
		add(track_of(TRACK_THREAD_STATE, i), span_of(CAT_SCHED, STATE_RUNNING, 0, 2));
		add_sample(name, 0, i);
		free(name);
	}
	report();
	for (const char *line = SHORT; *line; line += strcspn(line, "\n") + 1, lines++)
		assert_in_range(strcspn(line, "\n"), 0, 100);
	assert_in_range(lines, 10, 30);
	assert_contains(SHORT, "(92 more: see 'ebprof report')");
	assert_contains(SHORT, "192 ns");
	assert_contains(FULL, "(50 more: see 'ebprof report --json')");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recursion_counts_once_in_wall_time),
		cmocka_unit_test(a_recursive_span_is_one_inferred_step),
		cmocka_unit_test(self_time_is_right_beyond_the_deepest_lane),
		cmocka_unit_test(self_time_agrees_with_painting_each_moment),
		cmocka_unit_test(concurrent_spans_are_not_children),
		cmocka_unit_test(waits_take_no_rows_or_self_time_from_a_programs_spans),
		cmocka_unit_test(unfinished_spans_count_but_skew_nothing),
		cmocka_unit_test(states_belong_to_threads_not_ops),
		cmocka_unit_test(counters_leave_out_what_is_not_a_number),
		cmocka_unit_test(an_empty_recording_has_nulls_and_a_hint),
		cmocka_unit_test(losses_lead_the_summary),
		cmocka_unit_test(the_remedy_suits_the_buffer_that_lost),
		cmocka_unit_test(probes_that_were_never_hit_get_no_advice_to_add_them),
		cmocka_unit_test(doubt_is_never_shown_as_none_lost),
		cmocka_unit_test(no_text_from_a_target_reaches_the_terminal_raw),
		cmocka_unit_test(the_short_form_stays_short),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
