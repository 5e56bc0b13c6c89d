/* The GPU's verdicts where its work was not traced, on made-up timelines. Times are in us. */
#include "tests/unit/made_up_gpu_job.h"

static void calls_alone_give_a_synchronisation_to_the_gpu(void **state)
{
	runs(0, STEP);
	add_probed(thread, "cudaLaunchKernel", 10000 * US, 10005 * US);
	add_probed(thread, "cudaStreamSynchronize", 50000 * US, 90000 * US);
	judge();
	assert_us(GPU_COMPUTE, 80000);
	assert_us(CPU_COMPUTE, 20000);
	assert_contains(verdict->primary.recommendations.items[0], "--gpu");
	assert_false(verdict->gpu_idle_measured);
	assert_true(isnan(verdict->memory_transfer_pct) && isnan(verdict->collective_comm_pct));
}

static void calls_alone_tell_copies_and_collectives_that_run_alone(void **state)
{
	runs(0, STEP);
	untraced_copy("cudaMemcpy", 300000000, 0, 30000);
	add_span(thread, CAT_COLLECTIVE, "ncclAllReduce", 30000 * US, 30020 * US,
		 FIELDS(field_uint(KEY_BYTES, 1 << 30)));
	add_probed(thread, "cuLaunchKernelEx", 30005 * US, 30010 * US);
	add_probed(thread, "cudaDeviceSynchronize", 30030 * US, 50000 * US);
	/* Behind a kernel, only the 10 ms that the fastest link would take are surely the copy's.
	 */
	add_probed(thread, "cudaLaunchKernel", 50000 * US, 50005 * US);
	untraced_copy("cudaMemcpy", 640000000, 50005, STEP);
	judge();
	assert_us(PCIE_TRANSFER, 30000 + 10000);
	assert_us(COLLECTIVE, 20000);
	assert_us(GPU_COMPUTE, 39995);
}

static void launch_without_tracing(double utilization)
{
	runs(0, STEP);
	for (uint64_t time = 0; time < STEP; time += 20)
		add_probed(thread, "cudaLaunchKernel", time * US, (time + 5) * US);
	describe(TABLE_GPUS, gpu,
		 FIELDS(field_text("target_pids", "7,10"),
			field_double("utilization", utilization)));
	judge();
}

static void calls_alone_show_a_host_that_only_launches(void **state)
{
	launch_without_tracing(0.3);
	assert_us(GPU_LAUNCH, STEP - 15);
}

static void unless_nvml_says_that_the_gpu_is_always_busy(void **state)
{
	launch_without_tracing(1);
	assert_us(GPU_COMPUTE, STEP - 15);
}

static void a_programs_own_events_count(void **state)
{
	runs(0, 50000);
	add_span(thread, CAT_TRANSFER, "upload", 0, 20000 * US,
		 FIELDS(field_uint(KEY_BYTES, 1 << 20), field_text(KEY_DIRECTION, "HtoD")));
	add_span(thread, CAT_COLLECTIVE, "reduce", 20000 * US, 50000 * US, NO_FIELDS);
	sleeps(BLOCKED_IN_SLEEP, 50000, 90000);
	add_span(timeline_track(timeline, (struct track){ TRACK_DEVICE, pid }), CAT_KERNEL, "conv",
		 50000 * US, 90000 * US, NO_FIELDS);
	runs(90000, STEP);
	judge();
	assert_us(PCIE_TRANSFER, 20000);
	assert_us(COLLECTIVE, 30000);
	assert_us(GPU_COMPUTE, 40000);
	assert_figure(compute_to_comm_ratio, 0.8);
}

static void with_no_steps_a_thread_asleep_in_a_wait_leads_and_not_a_watchdog(void **state)
{
	begin_timeline(START, STEP * US);
	act_as(MAIN, HELPER, gpu);
	runs(0, 5000);
	sleeps(BLOCKED_IN_SLEEP, 5000, STEP);
	act_as(MAIN, MAIN, gpu);
	sleeps(BLOCKED_IN_POLL, 0, STEP);
	add_probed(thread, "cudaStreamSynchronize", 0, 90000 * US);
	judge();
	assert_int_equal(verdict->account.path.total_ns, STEP * US);
	assert_us(GPU_COMPUTE, 90000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(calls_alone_give_a_synchronisation_to_the_gpu),
		TEST(calls_alone_tell_copies_and_collectives_that_run_alone),
		TEST(calls_alone_show_a_host_that_only_launches),
		TEST(unless_nvml_says_that_the_gpu_is_always_busy),
		TEST(a_programs_own_events_count),
		TEST(with_no_steps_a_thread_asleep_in_a_wait_leads_and_not_a_watchdog),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
