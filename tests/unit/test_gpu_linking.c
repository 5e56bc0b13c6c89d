/* Sealing makes one span of a call and its echoes, and finds the scope and step of its work. */
#include <inttypes.h>
#include <stdio.h>

#include "analysis/report.h"
#include "base/units.h"
#include "exporters/export.h"
#include "tests/unit/made_up_gpu.h"
#include "tests/unit/scratch.h"
#include "timeline/internal.h"

#define BASE NS_PER_S
#define US NS_PER_US
#define LAUNCH "cudaLaunchKernel"

static track_id thread, stream;

static void begin(void)
{
	begin_timeline(BASE, 100 * NS_PER_S);
	thread = thread_of(1, 1);
	stream = stream_of(1, FIRST_GPU, 7);
}

static void seal(void)
{
	struct error error;

	assert_int_equal(timeline_seal(timeline, &error), 0);
}

static void print_arg(FILE *out, const struct event *event, const char *before, const char *key)
{
	const struct arg *arg = event_arg(event, id(key));

	if (arg && arg->type == ARG_TEXT)
		fprintf(out, " %s%.*s", before, (int)arg->text.length, arg->text.bytes);
	else if (arg)
		fprintf(out, " %s%" PRId64, before, arg->i);
}

/* A line for each event, but for the program's own. Times are in microseconds. */
static void assert_track(track_id track, const char *wanted)
{
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, track);
	uint64_t count = 0;
	struct error error;
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	for (const struct event *event; (event = timeline_cursor_next(cursor)); count++) {
		if (event->category == id(CAT_SCOPE) || event->category == id(CAT_STEP))
			continue;
		fputs(timeline_text(timeline, event->name), out);
		if (track != stream)
			fprintf(out, " %s %llu+%llu", timeline_text(timeline, event->category),
				(event->start - BASE) / US, event->duration / US);
		print_arg(out, event, "#", KEY_CORRELATION);
		print_arg(out, event, "=", KEY_RESULT);
		print_arg(out, event, "of ", KEY_KERNEL);
		print_arg(out, event, "in ", KEY_SCOPE);
		print_arg(out, event, "step ", KEY_STEP_NUM);
		print_arg(out, event, "early ", KEY_BEFORE_LAUNCH_NS);
		fputs("\n", out);
	}
	fclose(out);
	assert_int_equal(timeline_cursor_close(cursor, &error), 0);
	assert_int_equal(timeline_track_events(timeline, track), count);
	assert_owned_text(text, wanted);
}

/* A call of 8 us, whose kernel runs long after. */
static void launch(track_id from, const char *kernel, uint64_t us, uint64_t correlation)
{
	add_call(from, LAUNCH, us * US, (us + 8) * US, correlation);
	add_kernel(stream, kernel, NS_PER_S + us * US, NS_PER_S + (us + 1) * US, correlation);
}

static void a_call_and_its_echo_are_one_span(void **state)
{
	begin();
	launch(thread, "gemm", 10, 41);
	add_call(thread, "cudaStreamSynchronize", 20 * US, 900 * US, 42);
	add_probed(thread, "cudaMalloc", 1000 * US, 1100 * US);
	seal();
	assert_track(thread, "cudaLaunchKernel cuda_runtime 10+8 #41 =0 of gemm\n"
			     "cudaStreamSynchronize cuda_runtime 20+880 #42 =0\n"
			     "cudaMalloc cuda_runtime 1000+100 =0\n");
	assert_track(stream, "gemm #41\n");
}

static void an_echo_stands_in_for_a_call_that_was_not_probed(void **state)
{
	begin();
	add_echo(thread, LAUNCH, 10 * US, 20 * US, 1);
	add_echo(thread, "cuLaunchKernel", 12 * US, 18 * US, 1);
	add_echo(thread, "cuMemsetD8Async", 30 * US, 35 * US, 2);
	add_kernel(stream, "gemm", 50 * US, 60 * US, 1);
	seal();
	assert_track(thread, "cudaLaunchKernel cuda_runtime 10+10 #1 of gemm\n"
			     "cuMemsetD8Async cuda_driver 30+5 #2\n");
}

/* A static runtime that was stripped has no probes, but CUPTI still names its calls. */
static void a_runtimes_echo_around_a_probed_driver_call_is_not_counted_again(void **state)
{
	begin();
	add_echo(thread, LAUNCH, 10 * US, 20 * US, 1);
	add_probed(thread, "cuLaunchKernel", 12 * US, 18 * US);
	add_echo(thread, "cudaDeviceSynchronize", 30 * US, 90 * US, 2);
	add_probed(thread, "cuCtxSynchronize", 32 * US, 88 * US);
	add_kernel(stream, "gemm", 50 * US, 60 * US, 1);
	seal();
	assert_track(thread, "cuLaunchKernel cuda_driver 12+6 #1 =0 of gemm\n"
			     "cuCtxSynchronize cuda_driver 32+56 =0\n");
}

static void a_call_gathers_the_work_of_the_driver_calls_in_it(void **state)
{
	begin();
	add_scope(thread, "load", 0, 100 * US);
	add_call(thread, "cudaMemcpy", 8 * US, 88 * US, 1);
	add_echo(thread, "cuMemcpyHtoD", 20 * US, 40 * US, 2);
	add_echo(thread, "cuMemcpyHtoD", 50 * US, 70 * US, 3);
	add_kernel(stream, "first", 30 * US, 35 * US, 2);
	add_kernel(stream, "second", 60 * US, 65 * US, 3);
	seal();
	assert_track(thread, "cudaMemcpy cuda_runtime 8+80 #2 =0\n");
	assert_track(stream, "first #2 in load\nsecond #2 in load\n");
}

static void work_belongs_to_the_scope_and_step_of_its_launch(void **state)
{
	begin();
	launch(thread, "before", 0, 1);
	add_step(thread, 5, 10 * US, 100 * US);
	launch(thread, "bare", 10, 2);
	add_scope(thread, "forward", 20 * US, 60 * US);
	add_scope(thread, "layer", 30 * US, 38 * US);
	launch(thread, "inner", 30, 3);
	launch(thread, "outer", 40, 4);
	add_scope(thread, "a callback", 43 * US, 45 * US);
	add_span(thread, CAT_COLLECTIVE, "ncclAllReduce", 50 * US, 59 * US, NO_FIELDS);
	launch(thread, "collective", 50, 5);
	add_step(thread, 6, 100 * US, 200 * US);
	launch(thread, "next", 100, 6);
	launch(thread, "after", 200, 7);
	add_kernel(stream, "unseen", 2 * NS_PER_S, 3 * NS_PER_S, 99);
	seal();
	assert_track(stream, "before #1\nbare #2 in train step 5\ninner #3 in layer step 5\n"
			     "outer #4 in forward step 5\ncollective #5 in forward step 5\n"
			     "next #6 in train step 6\nafter #7\nunseen #99\n");
}

static void a_thread_without_steps_is_in_its_processes_only_open_step(void **state)
{
	begin();

	track_id backward = thread_of(1, 2), other = thread_of(1, 3);

	add_step(thread, 1, 0, 100 * US);
	add_step(other, 70, 50 * US, 150 * US);
	add_step(thread_of(2, 4), 900, 0, 1000 * US);
	add_scope(backward, "grad", 10 * US, 20 * US);
	launch(backward, "one open", 10, 1);
	launch(backward, "two open", 60, 2);
	launch(thread, "its own", 70, 3);
	launch(thread, "between its own", 110, 4);
	launch(backward, "none open", 200, 5);
	seal();
	assert_track(stream, "one open #1 in grad step 1\ntwo open #2\nits own #3 in train step 1\n"
			     "between its own #4\nnone open #5\n");
}

static void the_step_that_the_user_names_is_the_works_step(void **state)
{
	begin();
	add_step(thread, 5, 0, 100 * US);
	add_scope(thread, "batch", 0, 20 * US);
	add_scope(thread, "batch", 20 * US, 40 * US);
	launch(thread, "a", 5, 1);
	launch(thread, "b", 25, 2);
	launch(thread, "c", 50, 3);
	timeline_set_step(timeline, "batch");
	seal();
	assert_track(stream, "a #1 in batch step 0\nb #2 in batch step 1\nc #3 in train\n");
}

static void a_correlation_links_only_within_its_process_and_only_if_it_is_unique(void **state)
{
	begin();
	add_scope(thread_of(2, 2), "a stranger's", 0, 100 * US);
	add_call(thread_of(2, 2), LAUNCH, 10 * US, 18 * US, 1);
	add_kernel(stream, "a", 50 * US, 60 * US, 1);
	/* As after an exec. */
	add_scope(thread, "either", 0, 2 * NS_PER_S);
	launch(thread, "b", 10, 2);
	launch(thread, "c", 1000000, 2);
	seal();
	assert_track(stream, "a #1\nb #2\nc #2\n");
}

static void work_before_its_launch_stays_where_it_was_measured(void **state)
{
	begin();
	add_call(thread, LAUNCH, 100 * US, 108 * US, 1);
	add_kernel(stream, "early", 97 * US, 99 * US, 1);
	seal();
	assert_track(stream, "early #1 early 3000\n");
	assert_int_equal(timeline_info(timeline)->warnings.count, 1);
	assert_contains(timeline_text(timeline, timeline_info(timeline)->warnings.items[0]),
			"before their launch, by up to 3.00 us");
}

static void a_programs_own_spans_are_left_alone(void **state)
{
	begin();
	add_span(thread, CAT_GPU_CALL_ECHO, "mine", 0, 5 * US, NO_FIELDS);
	add_span(thread, CAT_GPU_RUNTIME, "also mine", 10 * US, 15 * US, NO_FIELDS);
	seal();
	assert_track(thread, "mine gpu_call_echo 0+5\nalso mine cuda_runtime 10+5\n");
}

#define CALLS 6000

/*
 * Calls follow each other more closely than the clocks agree. Each source loses some, and small
 * batches send everything through the disk.
 */
static void merge_a_burst(int64_t offset, int64_t drift, uint64_t seed)
{
	static const char *const names[] = { LAUNCH, LAUNCH, LAUNCH, "cudaMemcpyAsync" };
	uint64_t now = NS_PER_MS, seen = 0, echoed = 0, spans = 0, correlated = 0, linked = 0,
		 truth;
	const struct event *event;
	struct error error;

	begin();
	timeline->store.batch_limit = timeline->gpu.sorter.store.batch_limit = 500;
	for (uint64_t call = 1; call <= CALLS; call++) {
		const char *name = names[random_below(&seed, ARRAY_SIZE(names))];
		uint64_t start = now + 1500 + random_below(&seed, 3000);
		uint64_t shift = offset + drift * (int64_t)call / CALLS;
		bool has_probe = random_below(&seed, 30), has_echo = random_below(&seed, 30);

		now = start + 5000 + random_below(&seed, 3000);
		if (has_probe)
			add_span(thread, CAT_GPU_RUNTIME, name, start, now,
				 FIELDS(field_uint("truth", call)));
		if (has_echo)
			add_echo(thread, name, start + shift + 400 + random_below(&seed, 800),
				 now + shift - 400 - random_below(&seed, 800), call);
		add_kernel(stream, "gemm", NS_PER_S + start, NS_PER_S + now, call);
		seen += has_probe || has_echo;
		echoed += has_echo;
	}
	seal();
	assert_true(timeline->gpu.sorter.store.spill.file >= 0);

	struct timeline_cursor *cursor = timeline_cursor_open(timeline, thread);

	for (uint64_t correlation; (event = timeline_cursor_next(cursor)); spans++) {
		assert_int_equal(event->lane + event->depth, 0);
		if (!event_number(event, id(KEY_CORRELATION), &correlation))
			continue;
		correlated++;
		if (event_number(event, id("truth"), &truth))
			assert_int_equal(correlation, truth);
	}
	assert_int_equal(timeline_cursor_close(cursor, &error), 0);
	for (cursor = timeline_cursor_open(timeline, stream);
	     (event = timeline_cursor_next(cursor));)
		linked += event->link != NULL;
	assert_int_equal(timeline_cursor_close(cursor, &error), 0);
	assert_int_equal(spans, seen);
	assert_int_equal(correlated, echoed);
	assert_int_equal(linked, echoed);
}

static void each_echo_finds_its_call_though_the_clocks_differ(void **state)
{
	static const int64_t offsets[] = { 0, 700, -3000, 9500, -40000, 90000 };

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++)
		merge_a_burst(offsets[i], i % 2 ? 3000 : -3000, i);
}

static void export_and_report(void)
{
	struct export_target target = { .replace = true };
	FILE *out = fopen("report", "w");
	export_formats formats;
	struct error error;

	assert_int_equal(export_parse_formats("chrome,xspace,perfetto,hta", &formats, &error), 0);
	assert_int_equal(folder_open(".", &target.folder, &error), 0);
	assert_int_equal(export_to_target(timeline, &target, &formats, &error), 0);
	assert_int_equal(report_print(timeline, REPORT_FULL, (struct op_view){ 0 }, out, &error),
			 0);
	folder_close(target.folder);
	fclose(out);
}

static void nonsense_loses_no_work_and_no_probed_call(void **state)
{
	static const uint64_t scales[] = { 10, 1000, NS_PER_MS, UINT64_MAX / 4 };
	static const char *const names[] = { LAUNCH, "cuLaunchKernel", "cudaMalloc", "", "X" };

	for (uint64_t round = 0, seed = 1; round < 200; round++) {
		uint64_t added[5] = { 0 }, scale = scales[round % ARRAY_SIZE(scales)], probed = 0;
		struct error error;

		begin();
		for (int i = 0; i < 100; i++) {
			uint64_t from = scale / 10 * random_below(&seed, 30),
				 kind = random_below(&seed, 5);
			uint64_t to = from + scale / 10 * random_below(&seed, 10);
			const char *name = names[random_below(&seed, ARRAY_SIZE(names))];

			added[kind]++;
			if (kind == 0)
				add_probed(thread, name, from, to);
			else if (kind == 1)
				add_kernel(stream, name, from, to, random_below(&seed, 40));
			else if (kind == 2)
				add_step(thread_of(1, 1 + i % 2), i, from, to);
			else
				add_echo(thread_of(1, 1 + i % 2), name, from, to,
					 random_below(&seed, 40));
		}
		seal();

		struct timeline_cursor *cursor = timeline_cursor_open(timeline, thread);

		for (const struct event *event; (event = timeline_cursor_next(cursor));) {
			assert_int_not_equal(event->category, id(CAT_GPU_CALL_ECHO));
			probed += event_arg(event, id(KEY_RESULT)) != NULL;
		}
		assert_int_equal(timeline_cursor_close(cursor, &error), 0);
		assert_int_equal(probed, added[0]);
		assert_int_equal(timeline_track_events(timeline, stream), added[1]);
		if (round < 20)
			export_and_report();
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_call_and_its_echo_are_one_span),
		cmocka_unit_test(an_echo_stands_in_for_a_call_that_was_not_probed),
		cmocka_unit_test(a_runtimes_echo_around_a_probed_driver_call_is_not_counted_again),
		cmocka_unit_test(a_call_gathers_the_work_of_the_driver_calls_in_it),
		cmocka_unit_test(work_belongs_to_the_scope_and_step_of_its_launch),
		cmocka_unit_test(a_thread_without_steps_is_in_its_processes_only_open_step),
		cmocka_unit_test(the_step_that_the_user_names_is_the_works_step),
		cmocka_unit_test(
			a_correlation_links_only_within_its_process_and_only_if_it_is_unique),
		cmocka_unit_test(work_before_its_launch_stays_where_it_was_measured),
		cmocka_unit_test(a_programs_own_spans_are_left_alone),
		cmocka_unit_test(each_echo_finds_its_call_though_the_clocks_differ),
		scratch_test(nonsense_loses_no_work_and_no_probed_call),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	timeline_free(timeline);
	return failed;
}
