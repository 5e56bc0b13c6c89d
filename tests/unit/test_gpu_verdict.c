/* The GPU's verdicts on made-up timelines, whose times are known exactly. Times are in us. */
#include "tests/unit/made_up_gpu_job.h"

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

static void communication_counts_where_no_compute_hides_it(void **state)
{
	runs(0, STEP);
	call("cudaMemcpyAsync", 0, 4);
	copy(PINNED, 7, 0, 10000);
	kernel("backward", 7, 10, 10000, 50000);
	kernel(ALL_REDUCE, 8, 20, 30000, STEP);
	call("cudaDeviceSynchronize", 100, STEP);
	judge();
	assert_us(PCIE_TRANSFER, 10000);
	assert_us(GPU_COMPUTE, 40000);
	assert_us(COLLECTIVE, 50000);
	assert_figure(memory_transfer_pct, 5);
	assert_figure(collective_comm_pct, 35);
	assert_figure(compute_to_comm_ratio, 0.5);
	assert_figure(overlap_pct, 25);
}

static void a_blocking_copy_first_waits_for_the_kernels_before_it(void **state)
{
	runs(0, STEP);
	kernel("gemm", 7, 0, 0, 30000);
	call("cudaMemcpy", 10000, STEP);
	copy(PAGEABLE, 7, 30000, 99000);
	describe(PCIE_DEVICES, gpu, FIELDS(field_double("path_bytes_per_s", 25e9)));
	judge();
	assert_us(GPU_COMPUTE, 30000);
	assert_us(PCIE_TRANSFER, 70000);
	assert_contains(verdict->primary.headline, "pageable memory");
	assert_contains(verdict->primary.headline, "at 40% of the PCIe path's rate");
	assert_contains(verdict->primary.recommendations.items[0], "pinned");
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

static void copies_over(double path_bytes_per_s, const char *link_state, uint64_t errors)
{
	runs(0, STEP);
	call("cudaMemcpy", 0, 60000);
	copy(PINNED, 7, 0, 60000);
	describe(PCIE_DEVICES, gpu,
		 FIELDS(field_double("path_bytes_per_s", path_bytes_per_s),
			field_text("parent", "0000:3a:00.0"),
			field_uint("upstream_errors", errors)));
	describe(PCIE_BRIDGES, "0000:3a:00.0", FIELDS(field_text("link_state", link_state)));
	judge();
}

static void a_degraded_link_above_the_gpu_is_blamed_for_its_copies(void **state)
{
	copies_over(12e9, "degraded", 0);
	assert_us(PCIE_LINK, 60000);
	assert_contains(verdict->primary.recommendations.items[0], "lspci -vv -s 0000:3a:00.0");
}

static void a_degraded_link_that_is_nearly_idle_is_not(void **state)
{
	copies_over(50e9, "degraded", 0);
	assert_us(PCIE_TRANSFER, 60000);
}

static void errors_are_blamed_for_slow_copies(void **state)
{
	copies_over(25e9, "full", 40);
	assert_us(PCIE_LINK, 60000);
	assert_true(mentions(&verdict->primary.evidence, "40 PCIe errors"));
}

static void errors_on_a_full_link_are_only_evidence(void **state)
{
	copies_over(12e9, "full", 1);
	assert_us(PCIE_TRANSFER, 60000);
	assert_true(mentions(&verdict->primary.evidence, "1 PCIe error"));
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

static void launch_tiny_kernels(void)
{
	for (uint64_t time = 0; time < 90000; time += 20)
		kernel("add", 7, time, time + 8, time + 23);
}

static void a_host_that_cannot_keep_up_with_small_kernels(void **state)
{
	runs(0, STEP);
	launch_tiny_kernels();
	call("cudaStreamSynchronize", 89990, 90005);
	judge();
	/* From the last launch on: the end of the kernel before, and its own. */
	assert_us(GPU_COMPUTE, 3 + 15);
	assert_us(GPU_LAUNCH, 90005 - 18);
	assert_contains(verdict->primary.headline, "kernels of 15");
}

static void with_no_states_a_backward_thread_launches_for_the_step(void **state)
{
	act_as(MAIN, HELPER, gpu);
	launch_tiny_kernels();
	judge();
	assert_us(GPU_LAUNCH, 89984);
}

static void with_no_states_the_step_waits_for_the_backward_threads_work(void **state)
{
	call("cudaStreamSynchronize", 70000, 90000);
	act_as(MAIN, HELPER, gpu);
	kernel("backward", 7, 10000, 10000, 90000);
	judge();
	assert_us(GPU_COMPUTE, 80000);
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

static void a_side_threads_wait_is_not_the_steps(void **state)
{
	runs(0, STEP);
	kernel("gemm", 7, 0, 0, 80000);
	act_as(MAIN, HELPER, gpu);
	call("cudaEventSynchronize", 100, 80000);
	judge();
	assert_us(GPU_COMPUTE, 0);
}

static void launch_slowly_behind(uint64_t queued)
{
	uint64_t length = 80000 / queued;

	runs(0, STEP);
	for (uint64_t i = 0; i < queued; i++)
		kernel("gemm", 7, 10 * i, i * length, (i + 1) * length);
	call("cudaLaunchKernel", 9000, 20001);
	add_kernel(stream_of(pid, gpu, 7), "gemm", 80000 * US, 80100 * US, correlation);
	judge();
}

static void a_launch_is_held_by_a_full_queue(void **state)
{
	launch_slowly_behind(800);
	assert_us(GPU_COMPUTE, 20000);
}

static void a_slow_launch_with_a_short_queue_is_the_hosts(void **state)
{
	launch_slowly_behind(8);
	assert_us(GPU_COMPUTE, 0);
	assert_us(GPU_LAUNCH, 74 + 11001);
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
	assert_contains(verdict->primary.headline, "whose work was not traced");
}

static void a_launch_that_loads_its_kernel_first_is_the_hosts(void **state)
{
	runs(0, STEP);
	call("cudaLaunchKernel", 0, 80000);
	add_kernel(stream_of(pid, gpu, 7), "gemm", 80000 * US, 90000 * US, correlation);
	kernel("gemm", 7, 80010, 90000, STEP);
	call("cudaStreamSynchronize", 95000, STEP);
	judge();
	assert_us(GPU_LAUNCH, 80000);
	assert_us(GPU_COMPUTE, 20000);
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
	assert_contains(verdict->primary.headline, "whose work was not traced");
}

static void act_as_rank(uint64_t compute_us)
{
	kernel("gemm", 7, 0, 0, compute_us);
	kernel(ALL_REDUCE, 7, 10, compute_us, STEP);
}

static void early_ranks_wait_for_the_last(void **state)
{
	for (uint32_t rank = 0; rank < 3; rank++) {
		act_as(MAIN * (rank + 1), MAIN * (rank + 1),
		       (const char *[]){ FIRST_GPU, SECOND_GPU, "0000:86:00.0" }[rank]);
		describe_gpu(gpu, rank);
		if (rank)
			add_step(thread, 0, 0, STEP * US);
		runs(0, STEP);
		act_as_rank(rank == 1 ? 90000 : 10000);
		call("cudaStreamSynchronize", 100, STEP);
	}
	judge();
	assert_us(STRAGGLER, 2 * 80000UL);
	assert_us(COLLECTIVE, 3 * 10000UL);
	assert_us(GPU_COMPUTE, 110000);
	assert_contains(verdict->primary.headline, "waiting for GPU 1 of process 20");
	assert_true(mentions(&verdict->primary.evidence, "goes to gpu_compute 90%"));
}

static void one_process_with_an_early_and_a_late_gpu(void **state)
{
	runs(0, STEP);
	act_as_rank(90000);
	gpu = SECOND_GPU;
	kernel("gemm", 7, 20, 20, 10000);
	kernel(ALL_REDUCE, 7, 30, 10000, STEP - 5);
	call("cudaDeviceSynchronize", 100, STEP);
	judge();
	assert_us(STRAGGLER, 80000);
	assert_us(COLLECTIVE, 10000);
}

static void collectives_that_end_apart_are_not_one(void **state)
{
	runs(0, STEP);
	act_as_rank(10000);
	call("cudaStreamSynchronize", 100, STEP);
	act_as(OTHER_RANK, OTHER_RANK, SECOND_GPU);
	kernel(ALL_REDUCE, 7, 95000, 95000, 150000);
	judge();
	assert_us(STRAGGLER, 0);
	assert_us(COLLECTIVE, 90000);
}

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

static void a_drives_errors_are_evidence_for_the_waits_for_it(void **state)
{
	sleeps(BLOCKED_IN_FILE, 0, STEP);
	for (int i = 0; i < 2; i++) {
		const char *name = i ? "nvme1n1" : "nvme0n1";

		describe(PCIE_DEVICES, i ? SECOND_GPU : FIRST_GPU,
			 FIELDS(field_text("block_device", name), field_uint("errors", 3 + i)));
	}
	describe("io.devices", "1",
		 FIELDS(field_text("name", "nvme1n1"), field_uint("requests", 9)));
	judge();
	assert_us(DISK_IO, STEP);
	assert_true(mentions(&verdict->primary.evidence, "4 PCIe errors"));
	assert_false(mentions(&verdict->primary.evidence, "3 PCIe errors"));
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

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(host_time_under_awaited_work_is_the_gpus),
		TEST(work_that_ends_while_the_host_is_busy_is_hidden),
		TEST(a_cause_that_starves_the_gpu_keeps_its_name),
		TEST(communication_counts_where_no_compute_hides_it),
		TEST(a_blocking_copy_first_waits_for_the_kernels_before_it),
		TEST(a_free_waits_for_the_device_and_then_works),
		TEST(a_degraded_link_above_the_gpu_is_blamed_for_its_copies),
		TEST(a_degraded_link_that_is_nearly_idle_is_not),
		TEST(errors_are_blamed_for_slow_copies),
		TEST(errors_on_a_full_link_are_only_evidence),
		TEST(kernels_are_throttled_only_while_the_clock_is_low),
		TEST(a_host_that_cannot_keep_up_with_small_kernels),
		TEST(with_no_states_a_backward_thread_launches_for_the_step),
		TEST(with_no_states_the_step_waits_for_the_backward_threads_work),
		TEST(with_no_steps_a_thread_asleep_in_a_wait_leads_and_not_a_watchdog),
		TEST(a_side_threads_wait_is_not_the_steps),
		TEST(a_launch_is_held_by_a_full_queue),
		TEST(a_slow_launch_with_a_short_queue_is_the_hosts),
		TEST(a_gpu_that_is_behind_at_the_end_will_be_waited_for),
		TEST(work_from_before_the_recording_holds_the_first_launches),
		TEST(a_launch_that_loads_its_kernel_first_is_the_hosts),
		TEST(with_no_states_and_no_waits_running_work_is_presumed_awaited),
		TEST(a_sleep_is_a_wait_unless_it_outlasts_the_work),
		TEST(a_wait_for_work_that_never_ended),
		TEST(early_ranks_wait_for_the_last),
		TEST(one_process_with_an_early_and_a_late_gpu),
		TEST(collectives_that_end_apart_are_not_one),
		TEST(calls_alone_give_a_synchronisation_to_the_gpu),
		TEST(calls_alone_tell_copies_and_collectives_that_run_alone),
		TEST(calls_alone_show_a_host_that_only_launches),
		TEST(unless_nvml_says_that_the_gpu_is_always_busy),
		TEST(a_programs_own_events_count),
		TEST(a_drives_errors_are_evidence_for_the_waits_for_it),
		TEST(any_tangle_of_work_adds_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
