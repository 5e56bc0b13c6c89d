/* The verdicts on copies, PCIe links and collectives, on made-up timelines. Times are in us. */
#include "tests/unit/made_up_gpu_job.h"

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

static void a_scalars_copy_has_little_to_stage(void **state)
{
	runs(0, STEP);
	call("cudaMemcpyAsync", 0, 60002);
	copy("Memcpy DtoH (Device -> Pageable)", 7, 60000, 60002);
	call("cudaMemcpyAsync", 70000, STEP);
	copy(PAGEABLE, 7, 90000, STEP);
	judge();
	assert_us(GPU_COMPUTE, 60000);
	assert_us(PCIE_TRANSFER, 2 + 30000);
}

static void gaps_in_a_queued_graph_are_not_the_copy_that_waits_for_it(void **state)
{
	runs(0, STEP);
	call("cudaGraphLaunch", 0, 50);
	for (uint64_t time = 0; time < STEP; time += 30000)
		add_kernel(stream_of(pid, gpu, 7), "node", time * US, (time + 5000) * US,
			   correlation);
	call("cudaMemcpyAsync", 1000, 95002);
	copy("Memcpy DtoH (Device -> Pageable)", 7, 95000, 95002);
	judge();
	assert_us(PCIE_TRANSFER, 2);
	assert_us(GPU_COMPUTE, 95000);
	assert_contains(verdict->primary.headline, "75% for work that was not traced");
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(communication_counts_where_no_compute_hides_it),
		TEST(a_blocking_copy_first_waits_for_the_kernels_before_it),
		TEST(a_scalars_copy_has_little_to_stage),
		TEST(gaps_in_a_queued_graph_are_not_the_copy_that_waits_for_it),
		TEST(a_degraded_link_above_the_gpu_is_blamed_for_its_copies),
		TEST(a_degraded_link_that_is_nearly_idle_is_not),
		TEST(errors_are_blamed_for_slow_copies),
		TEST(errors_on_a_full_link_are_only_evidence),
		TEST(a_drives_errors_are_evidence_for_the_waits_for_it),
		TEST(early_ranks_wait_for_the_last),
		TEST(one_process_with_an_early_and_a_late_gpu),
		TEST(collectives_that_end_apart_are_not_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
