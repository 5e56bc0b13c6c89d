/* The report's figures for GPU work, on timelines small enough to work out by hand. */
#include "base/units.h"
#include "sources/pcie/tables.h"
#include "tests/unit/made_up_gpu.h"
#include "tests/unit/reports.h"

#define MS NS_PER_MS
#define PINNED_IN "Memcpy HtoD (Pinned -> Device)"

static track_id thread, stream;

static void begin(void)
{
	begin_timeline(NS_PER_S, 100 * MS);
	thread = thread_of(1, 1);
	stream = stream_of(1, FIRST_GPU, 7);
	describe_gpu(FIRST_GPU, 3);
	timeline_source(timeline, "cupti");
}

static void squeeze_spaces(char *text)
{
	char *out = text;

	for (const char *at = text; *at; at++)
		if (at[0] != ' ' || at[1] != ' ')
			*out++ = *at;
	*out = 0;
}

static void report(void)
{
	seal_and_report(timeline);
	for (enum report_style style = 0; style <= REPORT_JSON; style++)
		squeeze_spaces(texts[style]);
}

/* Of the JSON, the line that has `head` also has `part`. */
static void assert_line_has(const char *head, const char *part)
{
	assert_contains(JSON, head);

	const char *start = strstr(JSON, head);
	char *line = strndup(start, strcspn(start, "\n"));

	assert_contains(line, part);
	free(line);
}

static void a_moment_is_busy_once_whatever_runs_in_it(void **state)
{
	begin();
	add_kernel(stream, "gemm", 0, 20 * MS, 1);
	add_kernel(stream_of(1, FIRST_GPU, 8), "gemm", 10 * MS, 30 * MS, 2);
	add_kernel(stream_of(2, FIRST_GPU, 7), "ncclDevKernel_AllReduce", 25 * MS, 40 * MS, 1);
	add_copy(stream, PINNED_IN, 1, 50 * MS, 54 * MS, 3);
	add_memset(stream, 1, 60 * MS, 61 * MS, 4);
	add_kernel(stream_of(1, SECOND_GPU, 7), "gemm", 0, 20 * MS, 5);
	report();
	assert_line_has("{'address': '" FIRST_GPU,
			"'busy_share': 0.45, 'busy_ns': 45000000, 'kernel_ns': 30000000, "
			"'collective_ns': 15000000, 'copy_ns': 4000000, 'memset_ns': 1000000,");
	assert_line_has("{'address': '" SECOND_GPU, "'busy_share': 0.2,");
	assert_contains(SHORT,
			"\nGPU 3 45% 30.0 ms 15.0 ms 4.00 ms 1.00 ms\nGPU " SECOND_GPU " 20% ");
	assert_contains(SHORT,
			"Kernel or copy Count Total Share Mean p99\ngemm 3 60.0 ms 75% 20.0 ms");
	assert_lacks(SHORT, "gemm kernel");
	assert_line_has("{'name': 'gemm'", "'on_gpu': true, 'gpu_ns': null");
}

static void copies_that_share_the_link_share_their_time(void **state)
{
	begin();
	row_set(timeline, rows_put(timeline, PCIE_DEVICES, FIRST_GPU),
		FIELDS(field_double("path_bytes_per_s", 31.5e9)));
	add_copy(stream, PINNED_IN, 100000000, 0, 10 * MS, 1);
	add_copy(stream_of(1, FIRST_GPU, 8), PINNED_IN, 100000000, 0, 10 * MS, 2);
	add_copy(stream, "Memcpy HtoD (Pageable -> Device)", 100000000, 20 * MS, 40 * MS, 3);
	add_copy(stream, "Memcpy DtoH (Device -> Managed)", 6000000, 40 * MS, 42 * MS, 4);
	add_copy(stream, "Memcpy DtoD (Device -> Device)", 900000000, 50 * MS, 51 * MS, 5);
	add_copy(stream, PINNED_IN, 100000000, 99 * MS, 100 * MS, 6);
	report();
	assert_contains(
		JSON,
		"'pcie_path_bytes_per_s': 31500000000, "
		"'htod_bytes': 300000000, 'htod_ns': 30000000, 'htod_bytes_per_s': 10000000000, "
		"'htod_pinned_bytes': 200000000, 'htod_pinned_ns': 10000000, "
		"'htod_pinned_bytes_per_s': 20000000000, "
		"'htod_pageable_bytes': 100000000, 'htod_pageable_ns': 20000000, "
		"'htod_pageable_bytes_per_s': 5000000000, ");
	assert_contains(JSON, "'ptop_bytes': 0, 'ptop_ns': 0, 'ptop_bytes_per_s': null");
	assert_contains(FULL, "GPU 3 HtoD pageable 95.4 MiB 20.0 ms 5 GB/s 31.5 GB/s\n"
			      "GPU 3 HtoD pinned 191 MiB 10.0 ms 20 GB/s 31.5 GB/s\n"
			      "GPU 3 DtoH (all) 5.72 MiB 2.00 ms 3 GB/s 31.5 GB/s\n"
			      "GPU 3 DtoD 858 MiB 1.00 ms 900 GB/s\n");
	assert_contains(SHORT, "HtoD pageable");
}

static void an_unknown_link_has_no_rate(void **state)
{
	begin();
	add_copy(stream, PINNED_IN, 100000000, 0, 10 * MS, 1);
	report();
	assert_contains(JSON, "'pcie_path_bytes_per_s': null");
	assert_contains(SHORT, "10 GB/s -\n");
}

static void nvml_gives_the_link_where_sysfs_does_not(void **state)
{
	begin();
	row_set(timeline, rows_put(timeline, TABLE_GPUS, FIRST_GPU),
		FIELDS(field_uint("pcie_generation", 1), field_uint("max_pcie_generation", 4),
		       field_uint("pcie_width", 8), field_uint("max_pcie_width", 16)));
	add_copy(stream, PINNED_IN, 100000000, 0, 10 * MS, 1);
	report();
	assert_contains(SHORT, "10 GB/s 15.8 GB/s\n");
}

static void launch(uint64_t at_ms, uint64_t from_ms, uint64_t to_ms)
{
	add_call(thread, "cudaLaunchKernel", at_ms * MS, at_ms * MS + 8000, at_ms);
	add_kernel(stream, "gemm", from_ms * MS, to_ms * MS, at_ms);
}

static void gpu_time_goes_to_the_scopes_and_steps_that_launched_it(void **state)
{
	begin();
	add_step(thread, 0, 0, 10 * MS);
	add_scope(thread, "forward", 1 * MS, 6 * MS);
	launch(1, 20, 22);
	add_scope(thread, "forward", 2 * MS, 5 * MS);
	add_scope(thread, "layer", 3 * MS, 4 * MS);
	launch(3, 22, 30);
	add_step(thread, 1, 10 * MS, 20 * MS);
	launch(11, 30, 50);
	add_step(thread, 2, 20 * MS, 30 * MS);
	launch(31, 50, 54);
	add_kernel(stream, "gemm", 60 * MS, 61 * MS, 99);
	add_step(thread, 3, 40 * MS, 50 * MS);
	launch(41, 95, 100);
	report();
	assert_line_has("{'name': 'forward'", "'gpu_ns': 10000000, 'gpu_self_ns': 2000000}");
	assert_line_has("{'name': 'layer'", "'gpu_ns': 8000000, 'gpu_self_ns': 8000000}");
	assert_line_has("{'name': 'train'", "'gpu_ns': 35000000, 'gpu_self_ns': 25000000}");
	assert_line_has("{'name': 'cudaLaunchKernel'", "'gpu_ns': 39000000, 'gpu_self_ns': 0}");
	assert_contains(
		JSON,
		"'gpu': {'count': 3, 'mean_ns': 15000000, 'min_ns': 10000000, "
		"'p50_ns': 10000000, 'p99_ns': 20000000, 'max_ns': 20000000, 'unfinished': 1}");
	assert_contains(FULL,
			"train 35.0 ms 25.0 ms 88%\nforward 10.0 ms 2.00 ms 25%\n"
			"layer 8.00 ms 8.00 ms 20%\n(no scope, or launch not seen) 5.00 ms 12%\n");
	assert_contains(FULL, "GPU time per step Count Mean p50 p99 Max\ntrain 3 15.0 ms");
	assert_lacks(FULL, "have no steps");
}

static void a_process_whose_work_was_not_seen_has_no_gpu_time(void **state)
{
	begin();
	add_scope(thread, "parse", 0, 1 * MS);
	launch(1, 20, 22);
	add_probed(thread_of(2, 2), "cudaGraphLaunch", 0, 1 * MS);
	report();
	assert_line_has("{'name': 'parse'", "'gpu_ns': 0, 'gpu_self_ns': 0}");
	assert_line_has("{'name': 'cudaGraphLaunch'", "'gpu_ns': null, 'gpu_self_ns': null}");
}

static void a_step_is_unfinished_if_the_recording_ends_between_its_kernels(void **state)
{
	begin();
	add_step(thread, 0, 0, 10 * MS);
	launch(1, 20, 90);
	add_step(thread, 1, 10 * MS, 20 * MS);
	add_call(thread, "cudaLaunchKernel", 11 * MS, 12 * MS, 2);
	add_kernel(stream, "gemm", 90 * MS, 100 * MS - 2000, 2);
	add_call(thread, "cudaLaunchKernel", 13 * MS, 14 * MS, 3);
	report();
	assert_line_has("'gpu': {'count': 2", "'min_ns': 70000000,");
	assert_line_has("'gpu': {'count': 2", "'max_ns': 70000000, 'unfinished': 1}");
}

static void work_whose_step_is_a_guess_is_owned_up_to(void **state)
{
	begin();
	add_step(thread, 0, 0, 10 * MS);
	launch(1, 20, 22);
	thread = thread_of(1, 2);
	launch(3, 22, 30);
	launch(11, 30, 50);
	report();
	assert_contains(FULL, "include 8.00 ms of GPU work from threads that have no steps");
}

static void a_gpu_is_idle_only_if_nothing_was_missed(void **state)
{
	for (int lost = 0; lost < 2; lost++) {
		begin();
		timeline_source(timeline, "cupti")->lost = lost;
		report();
		assert_contains(JSON, lost ? "'busy_share': null" : "'busy_share': 0,");
	}
}

static void what_a_program_says_of_its_devices_is_kept_apart(void **state)
{
	begin();
	add_kernel(stream, "gemm", 0, 10 * MS, 1);
	add_span(timeline_track(timeline, (struct track){ TRACK_DEVICE, 1 }), CAT_KERNEL, "gemm", 0,
		 30 * MS, NO_FIELDS);
	report();
	assert_contains(JSON, "'busy_ns': 10000000,");
	assert_contains(JSON, "'kernel': 30000000,\n 'kernel (on GPU)': 10000000\n");
	assert_contains(SHORT, "gemm kernel 1 30.0 ms");
}

static void names_stay_text(void **state)
{
	begin();
	add_scope(thread, "s\x1b[2J%n", 0, 10 * MS);
	add_call(thread, "cudaLaunchKernel", MS, 2 * MS, 1);
	add_kernel(stream_of(1, "g\x1b[2J%n", 7), "k\x1b[2J%n", 5 * MS, 50 * MS, 1);
	report();
	for (enum report_style style = 0; style <= REPORT_JSON; style++) {
		assert_lacks(texts[style], "\x1b");
		assert_contains(texts[style], "[2J%n");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_moment_is_busy_once_whatever_runs_in_it),
		cmocka_unit_test(copies_that_share_the_link_share_their_time),
		cmocka_unit_test(an_unknown_link_has_no_rate),
		cmocka_unit_test(nvml_gives_the_link_where_sysfs_does_not),
		cmocka_unit_test(gpu_time_goes_to_the_scopes_and_steps_that_launched_it),
		cmocka_unit_test(a_process_whose_work_was_not_seen_has_no_gpu_time),
		cmocka_unit_test(a_step_is_unfinished_if_the_recording_ends_between_its_kernels),
		cmocka_unit_test(work_whose_step_is_a_guess_is_owned_up_to),
		cmocka_unit_test(a_gpu_is_idle_only_if_nothing_was_missed),
		cmocka_unit_test(what_a_program_says_of_its_devices_is_kept_apart),
		cmocka_unit_test(names_stay_text),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	timeline_free(timeline);
	return failed;
}
