/* Which work on a GPU the host waits for, and the words for it, on made-up timelines. Times are in
 * us. */
#include "tests/unit/made_up_gpu_job.h"

#define LONG_TYPE "at::native::BinaryFunctor<float, float, float, at::native::MulFunctor<float>>"

static void host_time_under_awaited_work_is_the_gpus(void **state)
{
	runs(0, STEP);
	add_scope(thread, "forward", 9000 * US, 11000 * US);
	kernel("gemm", 7, 10000, 10010, 60000);
	kernel("softmax", 7, 10020, 60002, 90000);
	call("cudaStreamSynchronize", 80000, 90005);
	judge();
	assert_us(GPU_COMPUTE, 79988);
	assert_us(GPU_LAUNCH, 10 + 2 + 5);
	assert_us(CPU_COMPUTE, 10000 + 9995);
	assert_idle_us(CPU_COMPUTE, 19995);
	assert_int_equal(verdict->gpu_idle.total_ns, (STEP - 79988) * US);
	assert_contains(verdict->primary.headline, "80% of each step");
	assert_contains(verdict->primary.headline, "takes the most, 50%");
	assert_contains(verdict->primary.headline, "gemm");
	assert_true(mentions(&verdict->primary.evidence, "'forward', with 80%"));
	assert_figure(memory_transfer_pct, 0);
	assert_true(isnan(verdict->compute_to_comm_ratio) && isnan(verdict->overlap_pct));
}

static void work_that_ends_while_the_host_is_busy_is_hidden(void **state)
{
	runs(0, STEP);
	kernel("gemm", 7, 1000, 1010, 81010);
	call("cudaDeviceSynchronize", 99000, 99003);
	judge();
	assert_us(GPU_COMPUTE, 0);
	assert_us(CPU_COMPUTE, STEP - 4 - 3);
	assert_idle_us(CPU_COMPUTE, STEP - 80000 - 4 - 3);
}

static void a_cause_that_starves_the_gpu_keeps_its_name(void **state)
{
	sleeps(BLOCKED_IN_FILE, 0, 60000);
	runs(60000, 70000);
	sleeps(BLOCKED_IN_FILE, 70000, 80000);
	runs(80000, STEP);
	kernel("gemm", 7, 60000, 60010, STEP);
	call("cudaEventSynchronize", 90000, STEP);
	judge();
	assert_us(DISK_IO, 60000);
	assert_us(GPU_COMPUTE, 39990);
	assert_idle_us(DISK_IO, 60000);
	assert_true(mentions(&verdict->primary.evidence, "leaves the GPU idle for 60%"));
}

static void a_free_waits_for_the_device_and_then_works(void **state)
{
	runs(0, STEP);
	kernel("gemm", 7, 0, 0, 70000);
	call("cudaFree", 10000, STEP);
	judge();
	assert_us(GPU_COMPUTE, 70000);
	assert_us(CPU_COMPUTE, 30000);
}

static void kernels_are_throttled_only_while_the_clock_is_low(void **state)
{
	runs(0, STEP);
	kernel("gemm", 7, 0, 0, STEP);
	call("cudaStreamSynchronize", 10, STEP);
	describe(TABLE_GPUS, gpu,
		 FIELDS(field_uint("max_sm_clock_mhz", 2000), field_double("throttled_share", 0.9),
			field_double("sw_thermal_share", 0.6)));
	level("GPU 0 (" FIRST_GPU ") SM clock", 0, 1000);
	level("GPU 0 (" FIRST_GPU ") SM clock", 10000, 1600);
	level("GPU 0 (" FIRST_GPU ") slowed by its power limit", 10000, 100);
	level("GPU 0 (" FIRST_GPU ") slowed by its temperature", 40000, 100);
	judge();
	assert_us(GPU_COMPUTE, 40000);
	assert_us(GPU_THROTTLED, 60000);
	assert_contains(verdict->primary.headline, "its temperature holds it to 1600 of 2000 MHz");
}

static void with_no_states_the_step_waits_for_the_backward_threads_work(void **state)
{
	call("cudaStreamSynchronize", 70000, 90000);
	act_as(MAIN, HELPER, gpu);
	kernel("backward", 7, 10000, 10000, 90000);
	judge();
	assert_us(GPU_COMPUTE, 80000);
}

static void a_side_threads_wait_is_not_the_steps(void **state)
{
	runs(0, STEP);
	kernel("gemm", 7, 0, 0, 80000);
	act_as(MAIN, HELPER, gpu);
	call("cudaEventSynchronize", 100, 80000);
	judge();
	assert_us(GPU_COMPUTE, 0);
}

static void a_gpu_that_is_behind_at_the_end_will_be_waited_for(void **state)
{
	runs(0, STEP);
	kernel("gemm", 7, 0, 0, 150000);
	kernel("gemm", 7, 50000, 150000, 2UL * STEP);
	judge();
	assert_us(GPU_COMPUTE, STEP);
}

static void work_from_before_the_recording_holds_the_first_launches(void **state)
{
	runs(0, STEP);
	add_kernel(stream_of(pid, gpu, 7), "gemm", 70000 * US, 80000 * US, 1000000);
	kernel("gemm", 7, 500, 80000, 90000);
	kernel("gemm", 7, 1000, 90000, STEP);
	call("cudaStreamSynchronize", 95000, STEP);
	judge();
	assert_us(GPU_COMPUTE, STEP - 500);
	assert_int_equal(verdict->gpu_idle.total_ns, 500 * US);
	assert_contains(verdict->primary.headline, "70% for work that was not traced");
}

static void with_no_states_and_no_waits_running_work_is_presumed_awaited(void **state)
{
	for (uint64_t time = 0; time < 2UL * STEP; time += 100)
		add_kernel(stream_of(pid, gpu, 7), "fusion", (time + 20) * US, (time + 100) * US,
			   time);
	describe(TABLE_GPUS, gpu, FIELDS(field_text("title", "TPU:0")));
	judge();
	assert_us(GPU_COMPUTE, 80000);
	assert_idle_us(UNKNOWN, 20000);
	assert_contains(verdict->primary.headline, "TPU:0's kernels");
	assert_true(mentions(&verdict->primary.evidence, "presumed"));
	assert_us(GPU_LAUNCH, 0);
	assert_int_equal(verdict->primary.recommendations.count, 1);
	assert_true(mentions(&verdict->others.items[0].evidence, "leaves the TPU idle"));
	assert_true(isnan(verdict->memory_transfer_pct) && isnan(verdict->collective_comm_pct));
}

static void a_sleep_is_a_wait_unless_it_outlasts_the_work(void **state)
{
	kernel("polled", 7, 0, 0, 30000);
	runs(0, 10);
	sleeps(BLOCKED_IN_SLEEP, 10, 30500);
	runs(30500, 40010);
	kernel("forgotten", 7, 40000, 40000, 60000);
	sleeps(BLOCKED_IN_SLEEP, 40010, STEP);
	judge();
	assert_us(GPU_COMPUTE, 29990);
	assert_us(IDLE, 500 + 59990);
}

static void a_wait_for_work_that_never_ended(void **state)
{
	runs(0, STEP);
	kernel("gemm", 7, 0, 0, 1000);
	call("cudaStreamSynchronize", 2000, STEP);
	judge();
	assert_us(GPU_COMPUTE, 98000);
	assert_contains(verdict->primary.headline, "98% for work that was not traced");
}

/* Whatever a trace holds, the walk ends and each moment of the step is counted once. */
static void any_tangle_of_work_adds_up(void **state)
{
	static const char *const calls[] = { "cudaLaunchKernel", "cudaMemcpy", "cudaMemcpyAsync",
					     "cudaStreamSynchronize", "cudaFree" };

	for (uint64_t round = 0, seed = 1; round < 40; round++) {
		tear_down(state);
		set_up(state);
		for (int i = 0; i < 60; i++) {
			uint64_t at = random_below(&seed, STEP), from = random_below(&seed, STEP);
			uint64_t to = from + random_below(&seed, 1UL << i % 16);

			act_as(MAIN, MAIN + random_below(&seed, 2), i % 3 ? FIRST_GPU : SECOND_GPU);
			call(calls[i % 5], at, at + random_below(&seed, 1UL << i % 14));
			if (round % 4 && i % 5 == 1)
				copy(PINNED, i % 2, from, to);
			else if (round % 4)
				add_kernel(stream_of(pid, gpu, i % 2),
					   i % 7 < 3 ? ALL_REDUCE : "gemm", from * US, to * US,
					   correlation + i % 2 * 1000000UL);
		}
		judge();
		assert_int_equal(verdict->account.path.total_ns, STEP * US);
		assert_true(verdict->primary.headline[0]);
	}
}

static void work_from_before_the_recording_keeps_its_name_across_a_gap(void **state)
{
	runs(0, STEP);
	add_kernel(stream_of(pid, gpu, 7), "early", 0, 70000 * US, 1000000);
	add_kernel(stream_of(pid, gpu, 7), "late", 80000 * US, 90000 * US, 1000001);
	kernel("gemm", 7, 500, 90000, STEP);
	call("cudaStreamSynchronize", 95000, STEP);
	judge();
	assert_us(GPU_COMPUTE, STEP);
	assert_contains(verdict->primary.headline, "'early' takes the most, 70%");
}

static void a_templates_variants_count_as_one(void **state)
{
	runs(0, STEP);
	kernel("void gemm<" LONG_TYPE ", 1>(int)", 7, 0, 0, 30000);
	kernel("softmax", 7, 10, 30000, 70000);
	kernel("void gemm<" LONG_TYPE ", 2>(int)", 7, 20, 70000, STEP);
	call("cudaStreamSynchronize", 100, STEP);
	judge();
	assert_contains(verdict->primary.headline, "gemm<...>");
	assert_contains(verdict->primary.headline, "takes the most, 60%");
	assert_contains(verdict->primary.evidence.items[1], "40% of each step goes to 'softmax'");
}

static void a_small_kernel_is_not_singled_out(void **state)
{
	char name[] = "kernel0";

	runs(0, STEP);
	for (uint64_t i = 0; i < 10; i++, name[6]++)
		kernel(name, 7, 10 * i, 10000 * i, 10000 * (i + 1));
	call("cudaStreamSynchronize", 100, STEP);
	judge();
	assert_contains(verdict->primary.recommendations.items[0], "No one kernel dominates");
	assert_true(mentions(&verdict->primary.evidence, "for 100% of each step"));
}

static void a_copy_within_the_gpu_is_not_told_to_fuse(void **state)
{
	runs(0, STEP);
	call("cudaMemcpyAsync", 0, 4);
	copy("Memcpy DtoD (Device -> Device)", 7, 0, STEP);
	call("cudaStreamSynchronize", 100, STEP);
	judge();
	assert_contains(verdict->primary.recommendations.items[0], "work in place");
}

static void unknown_time_names_its_span(void **state)
{
	add_scope(thread, "optimizer", 20000 * US, 90000 * US);
	kernel("gemm", 7, 0, 0, 10000);
	call("cudaStreamSynchronize", 100, 10000);
	judge();
	assert_true(mentions(&verdict->primary.evidence, "GPU idle for 90%"));
	assert_true(mentions(&verdict->primary.evidence, "'optimizer', with 70%"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(host_time_under_awaited_work_is_the_gpus),
		TEST(work_that_ends_while_the_host_is_busy_is_hidden),
		TEST(a_cause_that_starves_the_gpu_keeps_its_name),
		TEST(a_free_waits_for_the_device_and_then_works),
		TEST(kernels_are_throttled_only_while_the_clock_is_low),
		TEST(with_no_states_the_step_waits_for_the_backward_threads_work),
		TEST(a_side_threads_wait_is_not_the_steps),
		TEST(a_gpu_that_is_behind_at_the_end_will_be_waited_for),
		TEST(work_from_before_the_recording_holds_the_first_launches),
		TEST(with_no_states_and_no_waits_running_work_is_presumed_awaited),
		TEST(a_sleep_is_a_wait_unless_it_outlasts_the_work),
		TEST(a_wait_for_work_that_never_ended),
		TEST(any_tangle_of_work_adds_up),
		TEST(work_from_before_the_recording_keeps_its_name_across_a_gap),
		TEST(a_templates_variants_count_as_one),
		TEST(a_small_kernel_is_not_singled_out),
		TEST(a_copy_within_the_gpu_is_not_told_to_fuse),
		TEST(unknown_time_names_its_span),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
