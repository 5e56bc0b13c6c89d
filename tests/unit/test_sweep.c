/* Which group each span is in, and what the groups add up to. */
#include "analysis/compare/sweep.h"
#include "tests/unit/made_up_gpu.h"
#include "tests/unit/unit.h"

static struct sweep sweep;
static struct error error;

static void begin(const char *key)
{
	sweep_free(&sweep);
	sweep_init(&sweep, key);
	begin_timeline(0, 100000000);
}

static void add_input(void)
{
	assert_int_equal(timeline_seal(timeline, &error), 0);
	assert_int_equal(sweep_add(&sweep, "input", timeline, &error), 0);
	begin_timeline(0, 100000000);
}

/* Both ways of writing it. */
static const char *finish(void)
{
	static char *printed;
	size_t size;

	assert_int_equal(sweep_finish(&sweep, (struct op_view){ 0 }, &error), 0);
	free(printed);

	FILE *out = open_memstream(&printed, &size);

	sweep_write_text(&sweep, out);
	sweep_write_json(&sweep, out);
	fclose(out);
	return printed;
}

static struct group *group_at(size_t place)
{
	assert_true(place < sweep.order.count);
	return &sweep.groups.items[sweep.order.items[place]];
}

static struct op op_in(size_t place, const char *name)
{
	vec_for_each(cell, &group_at(place)->cells)
		if (strcmp(sweep_text(&sweep, sweep.ops.list.items[*cell].name), name) == 0)
			return sweep.totals.spans.ops.items[*cell];
	return (struct op){ 0 };
}

static void add_batch(uint32_t tid, struct field size, uint64_t from, uint64_t to)
{
	add_span(thread_of(1, tid), CAT_STEP, "train", from, to, FIELDS(size));
}

static void an_argument_holds_for_what_is_inside(void **state)
{
	begin("n");
	add_scope(thread_of(1, 1), "setup", 0, 50);
	add_batch(1, field_uint("n", 16), 100, 200);
	add_scope(thread_of(1, 1), "mm", 110, 150);
	add_span(thread_of(1, 1), CAT_SCOPE, "probe", 160, 190, FIELDS(field_int("n", 8)));
	add_scope(thread_of(1, 1), "mm", 165, 170);
	add_batch(1, field_text("n", "8"), 200, 250);
	add_scope(thread_of(1, 1), "mm", 210, 230);
	add_input();
	finish();
	assert_string_equal(group_at(0)->value, "8");
	assert_int_equal(op_in(0, "mm").total_ns, 25);
	assert_int_equal(op_in(0, "probe").self_ns, 25);
	assert_string_equal(group_at(1)->value, "16");
	assert_int_equal(op_in(1, "mm").total_ns, 40);
	assert_int_equal(op_in(1, "train").self_ns, 30);
	assert_int_equal(group_at(2)->kind, GROUP_NONE);
	assert_int_equal(op_in(2, "setup").count, 1);
	assert_null(group_verdict(&sweep, group_at(0)));
}

static void other_threads_follow_the_step_and_kernels_their_launch(void **state)
{
	begin("n");
	add_scope(thread_of(1, 2), "worker", 1000, 3000);
	add_scope(thread_of(1, 2), "backward", 1500, 1600);
	add_scope(thread_of(1, 2), "backward", 2500, 2700);
	add_scope(thread_of(2, 3), "stranger", 1500, 1600);
	add_batch(1, field_uint("n", 1), 1000, 2000);
	add_batch(1, field_uint("n", 2), 2000, 3000);
	add_call(thread_of(1, 1), "cudaLaunchKernel", 1800, 1900, 1);
	add_call(thread_of(1, 1), "cudaLaunchKernel", 2800, 2900, 2);
	add_kernel(stream_of(1, FIRST_GPU, 7), "gemm", 2100, 2400, 1);
	add_kernel(stream_of(1, FIRST_GPU, 7), "gemm", 3100, 3700, 2);
	add_input();
	finish();
	assert_int_equal(op_in(0, "backward").total_ns, 100);
	assert_int_equal(op_in(1, "backward").total_ns, 200);
	assert_int_equal(op_in(0, "gemm").total_ns, 300);
	assert_int_equal(op_in(1, "gemm").total_ns, 600);
	assert_int_equal(op_in(2, "worker").count, 1);
	assert_int_equal(op_in(2, "stranger").count, 1);
}

static void steps_that_disagree_give_no_value(void **state)
{
	begin("n");
	add_batch(1, field_uint("n", 1), 1000, 2000);
	add_batch(2, field_uint("n", 2), 1200, 2200);
	add_scope(thread_of(1, 3), "pool", 1500, 1600);
	add_input();
	finish();
	assert_int_equal(group_at(2)->kind, GROUP_NONE);
	assert_int_equal(op_in(2, "pool").count, 1);
}

static void equal_labels_add_up_and_numbers_sort(void **state)
{
	static const char *const values[] = { "v10", "128", "1e-3", "v9", "128", "16", "\033[2J" };
	static const char *const sorted[] = { "1e-3", "16", "128", "\033[2J", "v9", "v10" };

	begin("n");
	for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
		/* The first 128 is a label, and the second is metadata. */
		timeline_set_label(timeline, i == 4, id("n"), id(values[i]));
		add_step(thread_of(1, 1), 0, 0, 100 * i + 100);
		add_scope(thread_of(2, 2), "load", 10, 20);
		add_input();
	}
	assert_lacks(finish(), "\033");
	assert_int_equal(sweep.groups.count, ARRAY_SIZE(sorted));
	for (size_t i = 0; i < ARRAY_SIZE(sorted); i++)
		assert_string_equal(group_at(i)->value, sorted[i]);
	assert_int_equal(group_at(2)->inputs.count, 2);
	assert_int_equal(group_at(2)->steps.total_ns, 700);
	assert_int_equal(op_in(2, "load").wall_ns, 20);
	assert_non_null(group_verdict(&sweep, group_at(2)));
}

static void the_rest_is_kept_together(void **state)
{
	begin(KEY_STEP_NUM);
	for (uint64_t i = 0; i < 1000; i++)
		add_step(thread_of(1, 1), (int64_t)i, 10 * i, 10 * i + 5);
	add_input();
	assert_contains(finish(), "more than 100 values");
	assert_int_equal(sweep.groups.count, SWEEP_MAX_VALUES + 1);
	assert_int_equal(group_at(SWEEP_MAX_VALUES)->steps.count, 900);
}

static void names_are_bounded_and_no_time_is_lost(void **state)
{
	begin(NULL);
	for (uint64_t i = 0; i < SWEEP_MAX_CELLS + 50; i++)
		add_scope(thread_of(1, 1), format_count(i).text, 10 * i, 10 * i + 5);
	add_input();
	assert_int_equal(sweep_finish(&sweep, (struct op_view){ 0 }, &error), 0);
	assert_int_equal(op_in(0, "(other names)").total_ns, 250);
}

static void an_unfinished_step_counts_in_part(void **state)
{
	begin(NULL);
	add_step(thread_of(1, 1), 0, 0, 80000000);
	add_step(thread_of(1, 1), 1, 80000000, 100000000);
	add_input();
	assert_contains(finish(), "\"per_step_ns\": 80000000,");
}

static void an_unknown_key_lists_those_there_are(void **state)
{
	begin("batchsize");
	timeline_set_label(timeline, 0, id("commit"), id("abc"));
	add_batch(1, field_uint("batch_size", 1), 1000, 2000);
	add_input();
	assert_true(sweep_finish(&sweep, (struct op_view){ 0 }, &error) < 0);
	assert_contains(error.text, "(did you mean 'batch_size'?); there are: commit, batch_size");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_argument_holds_for_what_is_inside),
		cmocka_unit_test(other_threads_follow_the_step_and_kernels_their_launch),
		cmocka_unit_test(steps_that_disagree_give_no_value),
		cmocka_unit_test(equal_labels_add_up_and_numbers_sort),
		cmocka_unit_test(the_rest_is_kept_together),
		cmocka_unit_test(names_are_bounded_and_no_time_is_lost),
		cmocka_unit_test(an_unfinished_step_counts_in_part),
		cmocka_unit_test(an_unknown_key_lists_those_there_are),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
