/* What diff makes of runs whose every step is chosen. */
#include <math.h>

#include "analysis/compare/diff.h"
#include "tests/unit/made_up_gpu.h"
#include "tests/unit/unit.h"

#define MS 1000000ULL

/* A step is `wait`, then `calls` of "work", then `other`. Times are in milliseconds. */
struct job {
	unsigned steps, calls;
	double work, wait, other;
	unsigned slow_every, slow_first; /* these steps' work takes `slow` longer */
	double slow;
	double jitter;             /* as a fraction; it lasts for some steps */
	double queued;             /* at most this much of each "work" is spent waiting for a CPU */
	double tiny, hang, beside; /* an op in each step; a last step; an op on a GPU */
	const char *other_name, *blocked_in;
	unsigned evaluations; /* steps of another name, which call "work" too */
	bool no_steps, wrapped, loses;
	bool by_the_clock; /* "work" ends on time, however long it queued */
	uint64_t seed;
};

static struct diff diff;
static struct error error;
static uint64_t now;

static double uniform(struct job *job)
{
	return (double)random_below(&job->seed, 1000000) / 1e6;
}

static uint64_t add_op(const char *name, double ms)
{
	uint64_t from = now;

	now += (uint64_t)(ms * MS);
	if (now > from)
		add_scope(thread_of(1, 1), name, from, now);
	return from;
}

static void add_state(const char *state, uint64_t from, uint64_t to, const char *blocked_in)
{
	add_span(timeline_track(timeline, (struct track){ TRACK_THREAD_STATE, 1, 1 }), CAT_SCHED,
		 state, from, to,
		 blocked_in ? FIELDS(field_text(KEY_STATE, "S"),
				     field_text(KEY_BLOCKED_IN, blocked_in))
			    : NO_FIELDS);
}

static void add_one_step(struct job *job, unsigned number, double factor)
{
	bool is_slow = number < job->slow_first ||
		       (job->slow_every && number % job->slow_every == job->slow_every - 1);
	uint64_t start = add_op("wait", job->wait);

	if (job->blocked_in)
		add_state(STATE_BLOCKED, start, now, job->blocked_in);
	for (unsigned call = 0; call < (job->calls ?: 1); call++) {
		double queued = job->queued * pow(uniform(job), 8);
		uint64_t from = add_op("work", job->work * factor + is_slow * job->slow +
						       (job->by_the_clock ? 0 : queued));

		if (job->queued)
			add_state(STATE_RUNNABLE, from, from + (uint64_t)(queued * MS), NULL);
	}
	add_op(job->other_name ?: "other", job->other * factor);
	add_op("tiny", job->tiny);
	if (job->beside) {
		add_call(thread_of(1, 1), "cudaLaunchKernel", now, now + 800, number + 1);
		add_kernel(stream_of(1, FIRST_GPU, 7), "gemm", now + 2 * MS,
			   now + (uint64_t)((2 + job->beside) * MS), number + 1);
		now += 800;
	}
	if (!job->no_steps)
		add_step(thread_of(1, 1), number, start, now);
}

static void build(struct job job)
{
	double drift = 0;

	begin_timeline(0, UINT64_MAX / 2);
	now = MS;
	for (unsigned i = 0; i < job.steps; i++) {
		/* Correlated, and with a heavy tail. */
		drift = 0.8 * drift + job.jitter * (uniform(&job) - 0.5);
		add_one_step(&job, i, 1 + drift + job.jitter / 10 / sqrt(uniform(&job) + 1e-6));
		for (unsigned extra = 0; extra < job.evaluations; extra++) {
			uint64_t from = add_op("work", job.work);

			add_span(thread_of(1, 1), CAT_STEP, "evaluate", from, now, NO_FIELDS);
		}
	}
	if (job.wrapped)
		add_scope(thread_of(1, 1), "main", 0, now + 1);
	timeline_info(timeline)->end = now + (uint64_t)((job.hang ?: 10) * MS);
	if (job.hang)
		add_step(thread_of(1, 1), job.steps, now, timeline_info(timeline)->end);
	if (job.loses)
		timeline_add_loss(timeline, "scopes", now, 7);
	assert_int_equal(timeline_seal(timeline, &error), 0);
}

static int try_diff(const struct job *base, uint64_t baseline_ns, struct job new)
{
	diff_free(&diff);
	diff_init(&diff, 10, baseline_ns);
	if (base) {
		build(*base);
		assert_int_equal(diff_read_base(&diff, "a", timeline, &error), 0);
	}
	build(new);
	assert_int_equal(diff_read_new(&diff, "b", timeline, &error), 0);
	return diff_judge(&diff, &error);
}

static enum diff_result compare(struct job base, struct job new)
{
	assert_int_equal(try_diff(&base, 0, new), 0);
	return diff.result;
}

#define JOB(...) ((struct job){ __VA_ARGS__ })

static const struct change *change_of(const char *name)
{
	vec_for_each(change, &diff.changes)
		if (strcmp(diff_text(&diff, change->key.name), name) == 0)
			return change;
	fail_msg("no change of '%s'", name);
	abort();
}

static const char *text(void)
{
	static char *printed;
	size_t size;

	free(printed);

	FILE *out = open_memstream(&printed, &size);

	diff_write_text(&diff, 15, out);
	diff_write_json(&diff, out);
	fclose(out);
	return printed;
}

static void quantiles_are_those_of_the_tables(void **state)
{
	struct confidence confidence = confidence_of(0.01);

	assert_float_equal(confidence.quantiles[1], 31.821, 0.001);
	assert_float_equal(confidence.quantiles[4], 3.747, 0.001);
	assert_float_equal(confidence.quantiles[9], 2.821, 0.001);
	assert_float_equal(confidence.quantiles[18], 2.552, 0.001);
}

static void the_threshold_decides(void **state)
{
	assert_int_equal(compare(JOB(50, .work = 10), JOB(50, .work = 11)), DIFF_PASS);
	assert_int_equal(compare(JOB(50, .work = 10), JOB(50, .work = 11.1)), DIFF_REGRESSION);
	assert_contains(text(), "REGRESSION: step 'train' takes 11.1 ms against 10.0 ms (+11.0%)");
	assert_int_equal(compare(JOB(50, .work = 10), JOB(50, .work = 8)), DIFF_PASS);
	assert_int_equal(change_of("work")->status, CHANGE_SHRANK);
}

static void length_does_not_matter(void **state)
{
	assert_int_equal(compare(JOB(23, .work = 1, .wrapped = true),
				 JOB(20000, .work = 1, .wrapped = true)),
			 DIFF_PASS);
	assert_float_equal(change_of("work")->new.ns, MS, 1);
	assert_int_equal(change_of("main")->remark, REMARK_HOLDS_STEPS);
	assert_int_not_equal(compare(JOB(20, .work = 1, .slow_every = 10, .slow = 10),
				     JOB(200, .work = 1, .slow_every = 10, .slow = 10)),
			     DIFF_REGRESSION);
}

static void an_op_fails_by_itself(void **state)
{
	assert_int_equal(compare(JOB(50, .work = 2, .other = 8), JOB(80, .work = 2.5, .other = 8)),
			 DIFF_REGRESSION);
	assert_int_equal(change_of("train")->status, CHANGE_SAME);
	assert_int_equal(diff.regressions, 1);
	assert_int_equal(compare(JOB(50, .work = 9, .beside = 4), JOB(80, .work = 9, .beside = 5)),
			 DIFF_REGRESSION);
	assert_true(change_of("gemm")->is_regression);
	assert_float_equal(change_of("gemm")->new.calls_per_step, 1, 0);
}

static void more_calls_are_growth_and_fewer_longer_ones_are_not(void **state)
{
	assert_int_equal(compare(JOB(50, 2, 1, .other = 18), JOB(30, 3, 1, .other = 18)),
			 DIFF_REGRESSION);
	assert_contains(text(), "REGRESSION, 2 -> 3 calls");
	assert_int_equal(compare(JOB(50, 4, 1), JOB(50, 1, 4)), DIFF_PASS);
}

static void other_steps_are_no_part_of_the_main_one(void **state)
{
	assert_int_equal(compare(JOB(50, 5, 1, .evaluations = 1), JOB(50, 5, 1, .evaluations = 3)),
			 DIFF_PASS);
	assert_int_equal(change_of("evaluate")->status, CHANGE_SAME);
}

static void every_tenth_step_counts(void **state)
{
	assert_int_equal(
		compare(JOB(100, .work = 1), JOB(130, .work = 1, .slow_every = 10, .slow = 2)),
		DIFF_REGRESSION);
	assert_float_equal(change_growth(change_of("train")), 0.2, 1e-6);
}

static void one_slow_step_neither_fails_nor_hides(void **state)
{
	struct job warming = { 100, .work = 1, .slow_first = 1, .slow = 500 };

	assert_int_equal(compare(JOB(100, .work = 1), warming), DIFF_INCONCLUSIVE);
	assert_contains(text(), "unclear, trimmed (mean +500.0%)");
	assert_int_equal(compare(warming, JOB(100, .work = 1.15)), DIFF_REGRESSION);
	assert_float_equal(change_growth(change_of("train")), 0.15, 1e-6);
}

static void correlated_noise_is_told_from_a_slowdown(void **state)
{
	unsigned alarms = 0, found = 0;

	for (uint64_t seed = 1; seed <= 100; seed++) {
		struct job base = { 100, .work = 1, .other = 1, .jitter = 0.4, .seed = seed },
			   new = base;

		new.seed += 1000;
		alarms += compare(base, new) == DIFF_REGRESSION;
		base.jitter = new.jitter = 0.05;
		new.work = new.other = 1.15;
		found += compare(base, new) == DIFF_REGRESSION;
	}
	assert_in_range(alarms, 0, 3);
	assert_in_range(found, 97, 100);
}

static void a_busy_machine_hides_nothing(void **state)
{
	struct job base = { 100, .work = 1, .queued = 9, .seed = 1 };

	assert_int_equal(compare(base, JOB(100, .work = 1.15, .queued = 9, .seed = 2)),
			 DIFF_REGRESSION);
	assert_int_equal(change_of("train")->method, METHOD_UNCONTENDED);
	assert_float_equal(change_growth(change_of("train")), 0.15, 1e-4);
	assert_int_equal(
		compare(JOB(2000, .work = 1, .queued = 0.1), JOB(2000, .work = 1, .queued = 9)),
		DIFF_REGRESSION);
	assert_contains(text(), "is waiting for a CPU");
}

static void a_busy_base_is_not_a_fast_one(void **state)
{
	struct job base = { 400, .work = 1, .queued = 1, .by_the_clock = true, .seed = 1 },
		   new = base;

	new.queued = 0.01;
	assert_int_equal(compare(base, new), DIFF_PASS);
}

static void steady_runs_show_a_small_change(void **state)
{
	struct job base = { 30, .work = 0.2, .other = 10, .jitter = 0.005, .seed = 1 }, new = base;

	new.seed = 2;
	assert_int_equal(compare(base, new), DIFF_PASS);
	new.work = 0.23;
	assert_int_equal(compare(base, new), DIFF_REGRESSION);
	assert_int_equal(
		compare(JOB(50, .work = 10, .tiny = 0.01), JOB(50, .work = 10, .tiny = 0.012)),
		DIFF_REGRESSION);
	/* Rounding to microseconds could do this. */
	assert_int_equal(
		compare(JOB(50, .work = 10, .tiny = 0.001), JOB(50, .work = 10, .tiny = 0.002)),
		DIFF_PASS);
}

static void a_change_of_verdict_is_stated_and_fails_nothing(void **state)
{
	struct job resting = { 50, .work = 1, .wait = 9, .blocked_in = BLOCKED_IN_FUTEX },
		   reading = resting;

	reading.blocked_in = BLOCKED_IN_FILE;
	assert_int_equal(compare(resting, reading), DIFF_PASS);
	assert_contains(text(), "The verdict changed from idle to disk_io: 90% of each step");
	assert_contains(text(), "\"verdict_changed\": true");
	compare(reading, reading);
	assert_lacks(text(), "The verdict changed");
	compare(reading, JOB(50, .work = 1, .wait = 9));
	assert_int_equal(diff.new.input.verdict, VERDICT_UNKNOWN);
	assert_contains(text(), "\"verdict_changed\": false");
}

static void a_small_and_unsteady_op_is_listed_and_does_not_fail(void **state)
{
	struct job base = { 500, .work = 0.01, .wait = 10, .jitter = 0.6, .seed = 1 }, new = base;

	new.work = 0.025;
	new.seed = 2;
	assert_int_equal(compare(base, new), DIFF_PASS);
	assert_int_equal(change_of("work")->status, CHANGE_GREW);
	assert_contains(text(), "too small to fail");
}

static void waiting_counts_if_the_step_takes_it_on(void **state)
{
	struct job base = { 50, .work = 18, .wait = 2, .blocked_in = BLOCKED_IN_FUTEX }, new = base;

	new.wait = 3;
	assert_int_equal(compare(base, new), DIFF_REGRESSION);
	new.work = 17;
	assert_int_equal(compare(base, new), DIFF_PASS);
	assert_int_equal(change_of("wait")->remark, REMARK_WAITING);
	base.blocked_in = new.blocked_in = BLOCKED_IN_FILE;
	assert_int_equal(compare(base, new), DIFF_REGRESSION);
}

static void ops_come_and_go(void **state)
{
	assert_int_equal(compare(JOB(50, .work = 1, .other = 1),
				 JOB(50, .work = 1, .other = 1, .other_name = "\033[2Jnew")),
			 DIFF_PASS);
	assert_int_equal(change_of("other")->status, CHANGE_WENT);
	assert_int_equal(change_of("\033[2Jnew")->status, CHANGE_CAME);
	assert_lacks(text(), "\033");
}

static void single_calls_get_an_answer_and_a_caveat(void **state)
{
	struct job base = { 1, .work = 100, .no_steps = true };

	assert_int_equal(compare(base, JOB(1, .work = 115, .no_steps = true)), DIFF_INCONCLUSIVE);
	assert_contains(text(), "Too few samples");
	assert_int_equal(compare(JOB(1, .work = 100, .tiny = 0.1, .no_steps = true),
				 JOB(1, .work = 101, .tiny = 3, .no_steps = true)),
			 DIFF_INCONCLUSIVE);
	assert_int_equal(compare(base, JOB(1, .work = 150, .no_steps = true)), DIFF_REGRESSION);
	assert_contains(text(), "'work' takes 150 ms a call against 100 ms (+50.0%)");
}

static void after_a_loss_ops_go_by_the_call(void **state)
{
	assert_int_equal(
		compare(JOB(50, 1, 1, .other = 50, .loses = true), JOB(50, 2, 1, .other = 50)),
		DIFF_PASS);
	assert_false(change_of("work")->per_step);
	assert_contains(text(), "BASE LOST 7 of its events");
}

static void a_step_that_never_ends_fails(void **state)
{
	assert_int_equal(compare(JOB(50, .work = 1), JOB(50, .work = 1, .hang = 3000)),
			 DIFF_REGRESSION);
	assert_contains(text(), "had not ended after 3.00 s");
	assert_int_equal(compare(JOB(50, .work = 1), JOB(0, .hang = 3000)), DIFF_REGRESSION);
	assert_int_equal(compare(JOB(50, .work = 1), JOB(50, .work = 1, .hang = 1)), DIFF_PASS);
}

static void nothing_in_common_is_an_error(void **state)
{
	assert_true(try_diff(&JOB(0), 0, JOB(50, .work = 1)) < 0);
	assert_contains(error.text, "'a' has no finished step or operation");
	assert_true(try_diff(&JOB(1, .other = 1, .no_steps = true), 0, JOB(50, .work = 1)) < 0);
	assert_contains(error.text, "in common");
	assert_true(try_diff(NULL, MS, JOB(1, .work = 1, .no_steps = true)) < 0);
	assert_contains(error.text, "--step NAME");
}

static void a_baseline_has_the_threshold_too(void **state)
{
	assert_int_equal(try_diff(NULL, 12 * MS, JOB(50, .work = 13)), 0);
	assert_int_equal(diff.result, DIFF_PASS);
	assert_int_equal(try_diff(NULL, 12 * MS, JOB(50, .work = 13.5)), 0);
	assert_int_equal(diff.result, DIFF_REGRESSION);
	assert_contains(text(), "against a baseline of 12.0 ms (+12.5%)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantiles_are_those_of_the_tables),
		cmocka_unit_test(the_threshold_decides),
		cmocka_unit_test(length_does_not_matter),
		cmocka_unit_test(an_op_fails_by_itself),
		cmocka_unit_test(more_calls_are_growth_and_fewer_longer_ones_are_not),
		cmocka_unit_test(other_steps_are_no_part_of_the_main_one),
		cmocka_unit_test(every_tenth_step_counts),
		cmocka_unit_test(one_slow_step_neither_fails_nor_hides),
		cmocka_unit_test(correlated_noise_is_told_from_a_slowdown),
		cmocka_unit_test(a_busy_machine_hides_nothing),
		cmocka_unit_test(a_busy_base_is_not_a_fast_one),
		cmocka_unit_test(steady_runs_show_a_small_change),
		cmocka_unit_test(a_change_of_verdict_is_stated_and_fails_nothing),
		cmocka_unit_test(a_small_and_unsteady_op_is_listed_and_does_not_fail),
		cmocka_unit_test(waiting_counts_if_the_step_takes_it_on),
		cmocka_unit_test(ops_come_and_go),
		cmocka_unit_test(single_calls_get_an_answer_and_a_caveat),
		cmocka_unit_test(after_a_loss_ops_go_by_the_call),
		cmocka_unit_test(a_step_that_never_ends_fails),
		cmocka_unit_test(nothing_in_common_is_an_error),
		cmocka_unit_test(a_baseline_has_the_threshold_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
