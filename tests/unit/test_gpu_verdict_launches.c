/* The verdicts on a host that launches GPU work, on made-up timelines. Times are in us. */
#include "tests/unit/made_up_gpu_job.h"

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

static void launches_into_a_backlog_are_the_works(void **state)
{
	runs(0, 55000);
	for (uint64_t i = 0; i < 550; i++)
		kernel("conv", 7, 100 * i, 150 * i, 150 * (i + 1));
	sleeps(BLOCKED_IN_FILE, 55000, STEP);
	judge();
	/* The 19th kernel is the first to end over 1 ms after its launch. */
	assert_us(GPU_LAUNCH, 18 * 150UL);
	assert_us(GPU_COMPUTE, 54904 - 18 * 150UL);
	assert_int_equal(verdict->primary.kind, VERDICT_DISK_IO);
	assert_false(mentions(&verdict->primary.evidence, "spins"));
	assert_true(mentions(&verdict->others.items[0].evidence, "For 52% of each step the host"));
}

static void a_backward_threads_slow_launch_is_not_cured_by_a_graph(void **state)
{
	act_as(MAIN, HELPER, gpu);
	for (uint64_t time = 0; time < 100; time += 20)
		kernel("add", 7, time, time + 5, time + 10);
	call("cudaLaunchKernel", 100, 80100);
	add_kernel(stream_of(pid, gpu, 7), "gemm", 80100 * US, 80110 * US, correlation);
	judge();
	assert_contains(verdict->primary.headline, "80% in calls of 1 ms or more");
	assert_true(mentions(&verdict->primary.evidence, "'cudaLaunchKernel' took 80"));
	assert_true(mentions(&verdict->primary.recommendations, "warm-up"));
	assert_false(mentions(&verdict->primary.recommendations, "graph"));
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
	assert_us(GPU_COMPUTE, 74);
	assert_us(GPU_LAUNCH, 11001);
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

static void launch_by(const char *name)
{
	for (uint64_t time = 0; time < 90000; time += 20) {
		add_span(thread, CAT_GPU_RUNTIME, name, time * US, (time + 4) * US,
			 FIELDS(field_uint(KEY_CORRELATION, ++correlation)));
		add_kernel(stream_of(pid, gpu, 7), "add", (time + 8) * US, (time + 10) * US,
			   correlation);
	}
	judge();
}

static void hip_gets_no_advice_for_cuda(void **state)
{
	launch_by("hipLaunchKernel");
	assert_int_equal(verdict->primary.kind, VERDICT_GPU_LAUNCH);
	assert_false(mentions(&verdict->primary.recommendations, "CUDA"));
}

static void a_call_with_work_is_a_launch_whatever_its_name(void **state)
{
	launch_by("fusion_3");
	assert_int_equal(verdict->primary.kind, VERDICT_GPU_LAUNCH);
	assert_true(mentions(&verdict->primary.evidence, "4,500 launches"));
}

static void describing_a_graphs_copy_waits_for_nothing(void **state)
{
	runs(0, STEP);
	kernel("gemm", 7, 0, 0, 50000);
	call("cudaGraphAddMemcpyNode", 10000, 90000);
	judge();
	assert_us(CPU_COMPUTE, STEP - 4);
	assert_true(mentions(&verdict->primary.evidence, "'cudaGraphAddMemcpyNode' took 80"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_host_that_cannot_keep_up_with_small_kernels),
		TEST(with_no_states_a_backward_thread_launches_for_the_step),
		TEST(launches_into_a_backlog_are_the_works),
		TEST(a_backward_threads_slow_launch_is_not_cured_by_a_graph),
		TEST(a_launch_is_held_by_a_full_queue),
		TEST(a_slow_launch_with_a_short_queue_is_the_hosts),
		TEST(a_launch_that_loads_its_kernel_first_is_the_hosts),
		TEST(hip_gets_no_advice_for_cuda),
		TEST(a_call_with_work_is_a_launch_whatever_its_name),
		TEST(describing_a_graphs_copy_waits_for_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
