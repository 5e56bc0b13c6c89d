/* The rules by which a late rank is found and named. */
#include "tests/unit/made_up_ranks.h"

static void ranks_that_spin_are_not_the_cause(void **state)
{
	plain_job(3, 1);
	judge();
	assert_only_late(1);
	assert_us(STRAGGLER, 6000UL * 3 * ROUNDS);
	assert_us(COLLECTIVE, 3UL * ROUNDS * EXCHANGE);
	assert_us(CPU_COMPUTE, 3800UL * 3 * ROUNDS);
	assert_contains(verdict->primary.headline,
			"waiting for rank 1 to arrive; it spends longer computing in 'forward'");
	assert_of(1, "lateness_ns", 6000 * US);
	assert_of(1, "times_last", ROUNDS);
	assert_of(0, "waiting_ns", 6000 * US);
	assert_of(0, "step_ns", ROUND * US);
}

static void the_late_one_of_200_is_followed(void **state)
{
	plain_job(200, 187);
	judge();
	assert_only_late(187);
	assert_string_equal(row_text(row_of(187), "cause_in"), "forward");
}

/* Computing is most of its time too, but the others do as much of that. */
static void the_cause_is_what_the_others_do_not_have(void **state)
{
	for (uint32_t rank = 0; rank < 2; rank++) {
		be_rank(rank);
		for (uint64_t at = 0; at < ROUNDS * ROUND; at += ROUND) {
			uint64_t arrival = at + (rank ? ROUND - EXCHANGE : 6000);

			add_step(thread, 0, at * US, (at + ROUND) * US);
			computes("forward", at, at + 6000);
			if (rank)
				is_in_state(STATE_RUNNABLE, at + 6000, arrival,
					    FIELDS(field_bool(KEY_THROTTLED, true)));
			spins_in("MPI_Allreduce", "world", arrival, at + ROUND);
		}
	}
	judge();
	assert_only_late(1);
	assert_string_equal(row_text(row_of(1), "cause"), "cpu_throttled");
}

static void is_preempted_by(uint32_t tid, uint64_t from, uint64_t to)
{
	is_in_state(STATE_RUNNABLE, from, to,
		    FIELDS(field_text(KEY_PREEMPTED_BY, "trainer"),
			   field_uint(KEY_PREEMPTER_TID, tid)));
}

static void share_a_cpu(bool after_waking)
{
	for (uint32_t rank = 0; rank < 3; rank++) {
		be_rank(rank);
		for (uint64_t at = 0; at < ROUNDS * ROUND; at += ROUND) {
			uint64_t arrival = at + (rank ? 9800 : 4900);

			add_step(thread, 0, at * US, (at + ROUND) * US);
			if (rank && after_waking)
				is_in_state(STATE_RUNNABLE, at, at + 4900,
					    FIELDS(field_text(KEY_WOKEN_BY, "interrupt")));
			else if (rank)
				is_preempted_by(230 - pid, at, at + 4900);
			computes("forward", arrival - 4900, arrival);
			spins_in("MPI_Allreduce", "world", arrival, at + ROUND);
		}
	}
	judge();
	assert_only_late(-1);
	assert_int_equal(verdict->primary.kind, VERDICT_CPU_CONTENTION);
}

static void ranks_that_share_a_cpu_are_not_stragglers(void **state)
{
	share_a_cpu(false);
}

static void nor_are_those_that_wake_to_find_it_taken(void **state)
{
	share_a_cpu(true);
}

/* Every rank has a CPU for a third of the time that it wants one. */
static void more_work_on_a_busy_host_is_still_more_work(void **state)
{
	for (uint32_t rank = 0; rank < 3; rank++) {
		be_rank(rank);
		for (uint64_t at = 0; at < ROUNDS * ROUND; at += ROUND) {
			uint64_t work = rank == 2 ? 3200 : 1000;

			add_step(thread, 0, at * US, (at + ROUND) * US);
			is_preempted_by(7, at, at + 2 * work);
			computes("forward", at + 2 * work, at + 3 * work);
			spins_in("MPI_Allreduce", "world", at + 3 * work, at + ROUND);
		}
	}
	judge();
	assert_only_late(2);
	assert_string_equal(row_text(row_of(2), "cause"), "cpu_compute");
}

static void lateness_that_rotates_names_nobody(void **state)
{
	for (uint32_t rank = 0; rank < 3; rank++) {
		be_rank(rank);
		for (uint64_t round = 0; round < ROUNDS; round++)
			plain_round(round * ROUND, round % 3 == rank ? ROUND - EXCHANGE : 2000);
	}
	judge();
	assert_only_late(-1);
	assert_int_equal(verdict->primary.kind, VERDICT_COLLECTIVE);
	assert_contains(verdict->primary.headline, "one rank or another");
}

static void two_slow_ranks_are_both_named(void **state)
{
	for (uint32_t rank = 0; rank < 8; rank++) {
		be_rank(rank);
		for (uint64_t round = 0; round < ROUNDS; round++)
			plain_round(round * ROUND,
				    rank < 2 ? 9000 + 500 * ((round + rank) % 2) : 2000);
	}
	judge();
	for (uint32_t rank = 0; rank < 8; rank++)
		assert_of(rank, "late", rank < 2);
	assert_us(COLLECTIVE, 500UL * 8 * ROUNDS);
}

static void a_short_window_and_lost_events_spoil_only_their_own(void **state)
{
	for (uint32_t rank = 0; rank < 3; rank++) {
		be_rank(rank);
		for (uint64_t round = rank ? 0 : 7; round < ROUNDS; round++)
			if (rank != 2 || round % 4 != 1)
				plain_round(round * ROUND, rank == 1 ? ROUND - EXCHANGE : 3800);
	}
	judge();
	assert_only_late(1);
	assert_of(0, "matched", ROUNDS - 7);
	assert_of(1, "times_last", ROUNDS - 2);
	assert_of(2, "waiting_ns", 6000 * US);
}

/* Rank 1 waits for rank 0 in their pair, and so is the last of its pair with rank 2. */
static void blame_is_passed_on_between_groups(void **state)
{
	for (uint64_t at = 0; at < ROUNDS * ROUND; at += ROUND) {
		for (uint32_t rank = 0; rank < 3; rank++) {
			be_rank(rank);
			add_step(thread, 0, at * US, (at + ROUND) * US);
			computes("forward", at, at + (rank ? 1000 : 8000));
			if (rank < 2) {
				spins_in("MPI_Allreduce", "0x10", at + (rank ? 1000 : 8000),
					 at + 8200);
				computes("backward", at + 8200, at + (rank ? 9000 : ROUND));
			}
			if (rank)
				spins_in("MPI_Allreduce", "0x20", at + (rank == 1 ? 9000 : 1000),
					 at + ROUND);
		}
	}
	judge();
	assert_only_late(0);
	assert_true(mentions(&verdict->primary.evidence, "passes the blame on"));
	assert_true(verdict->account.path.ns[VERDICT_STRAGGLER] >= (7000 + 8000) * US * ROUNDS);
}

static void blame_is_passed_on_through_a_receive(void **state)
{
	for (uint64_t at = 0; at < ROUNDS * ROUND; at += ROUND) {
		for (uint32_t rank = 0; rank < 3; rank++) {
			uint64_t work = rank ? 1000 : 8000;

			be_rank(rank);
			add_step(thread, 0, at * US, (at + ROUND) * US);
			computes("forward", at, at + work);
			if (rank == 1) {
				add_span(thread, CAT_FUNC,
					 at % (2 * ROUND) ? "MPI_Recv" : "MPI_Waitall",
					 (at + work) * US, (at + 9000) * US, NO_FIELDS);
				runs(at + work, at + 9000);
			}
			spins_in("MPI_Allreduce", "world", at + (rank == 1 ? 9000 : work),
				 at + ROUND);
		}
	}
	judge();
	assert_only_late(0);
	assert_of(1, "times_last", ROUNDS);
}

/* Rank 0 gets its sums last, and then takes as long as the others to come to the next. */
static void a_rank_that_leaves_late_is_not_to_blame(void **state)
{
	for (uint32_t rank = 0; rank < 3; rank++) {
		be_rank(rank);
		for (uint64_t round = 0; round < ROUNDS - 1; round++)
			plain_round(round * ROUND + (rank ? 0 : 3000), 3500);
	}
	judge();
	assert_only_late(-1);
	assert_of(0, "times_last", ROUNDS - 1);
	assert_true(
		mentions(&verdict->primary.evidence, "arrivals of rank 0 come from its leaving"));
}

static void groups_that_run_side_by_side_are_kept_apart(void **state)
{
	static const uint64_t arrivals[] = { 2000, 2000, 1000, 9000 };

	for (uint32_t rank = 0; rank < 4; rank++) {
		be_rank(rank);
		for (uint64_t at = 0; at < ROUNDS * ROUND; at += ROUND) {
			uint64_t end = at + (rank < 2 ? 4000 : 9200);

			add_step(thread, 0, at * US, (at + ROUND) * US);
			computes("forward", at, at + arrivals[rank]);
			spins_in("MPI_Allreduce", "0x10", at + arrivals[rank], end);
			sleeps(BLOCKED_IN_SLEEP, end, at + ROUND);
		}
	}
	judge();
	assert_only_late(3);
	assert_of(0, "waiting_ns", 0);
	assert_of(2, "waiting_ns", 8000 * US);
}

/* As DDP has them. The main thread computes on, and then sleeps until a worker wakes it. */
static void collectives_on_workers_count_only_while_they_are_awaited(void **state)
{
	for (uint32_t rank = 0; rank < 2; rank++) {
		for (uint64_t at = 0; at < ROUNDS * ROUND; at += ROUND) {
			uint64_t work = rank ? 9000 : 4000;

			be_rank(rank);
			add_step(thread, 0, at * US, (at + ROUND) * US);
			computes("backward", at, at + work);
			sleeps(BLOCKED_IN_FUTEX, at + work, at + ROUND - 10);
			is_in_state(STATE_RUNNABLE, at + ROUND - 10, at + ROUND,
				    FIELDS(field_text(KEY_WOKEN_BY, "worker"),
					   field_uint(KEY_WAKER_TID, pid + 2)));
			for (uint64_t worker = 1; worker <= 2; worker++) {
				uint64_t from = at + work - 2000 + 1000 * worker;
				uint64_t to = at + ROUND - 510 + 250 * worker;

				act_as(pid, pid + worker, NULL);
				add_span(thread, CAT_USER_ANNOTATION, "gloo:all_reduce", from * US,
					 to * US, NO_FIELDS);
				sleeps(BLOCKED_IN_FUTEX, from, to);
			}
		}
	}
	judge();
	assert_only_late(1);
	assert_of(1, "times_last", 2 * ROUNDS);
	assert_of(1, "lateness_ns", 5000 * US);
	assert_true(verdict->account.path.ns[VERDICT_CPU_COMPUTE] >= 7000 * US * ROUNDS);
}

static void be_input(uint32_t rank, double uncertainty_ns)
{
	char key[16];

	be_rank(rank);
	label("input", rank + 1);
	snprintf(key, sizeof(key), "%u", rank + 1);
	describe("merged", key,
		 FIELDS(field_uint("number", rank + 1), field_uint("start_ns", 0),
			field_uint("duration_ns", LENGTH * US),
			field_double("uncertainty_ns", rank ? uncertainty_ns : 0)));
}

static void a_clock_that_is_off_makes_no_rank_late(void **state)
{
	for (uint32_t rank = 0; rank < 3; rank++) {
		be_input(rank, 2000 * US);
		for (uint64_t round = 0; round < ROUNDS - 1; round++)
			plain_round(round * ROUND + (rank == 2 ? 1500 : 0), 5000);
	}
	judge();
	assert_only_late(-1);
	assert_of(2, "matched", ROUNDS - 1);
	assert_of(2, "lateness_ns", 0);
}

static void without_a_common_clock_durations_decide(void **state)
{
	for (uint32_t rank = 0; rank < 3; rank++) {
		be_input(rank, NAN);
		for (uint64_t round = 0; round < ROUNDS - 1; round++)
			plain_round(round * ROUND + 3000UL * rank,
				    rank == 1 ? ROUND - EXCHANGE : 3800);
	}
	judge();
	assert_only_late(1);
	assert_string_equal(row_text(row_of(1), "matched_by"), "durations");
	assert_of(1, "lateness_ns", 6000 * US);
}

static void a_wait_for_a_rank_that_was_not_recorded_is_collective(void **state)
{
	plain_job(2, 2);
	label("world_size", 3);
	judge();
	assert_only_late(-1);
	assert_int_equal(verdict->primary.kind, VERDICT_COLLECTIVE);
	assert_true(mentions(&verdict->primary.evidence, "Only 2 of the job's 3 ranks"));
}

static void a_short_collective_is_no_verdict_on_a_long_recording(void **state)
{
	for (uint32_t rank = 0; rank < 2; rank++) {
		be_rank(rank);
		add_span(thread, CAT_MPI, "MPI_Barrier", ROUND * US, (ROUND + 15) * US, NO_FIELDS);
	}
	judge();
	assert_int_equal(verdict->primary.kind, VERDICT_UNKNOWN);
	assert_contains(verdict->primary.headline, "collectives take under 1%");
}

static void stop_after(uint64_t rounds, uint32_t absent)
{
	for (uint32_t rank = 0; rank < 3; rank++) {
		be_rank(rank);
		for (uint64_t round = 0; round < rounds; round++)
			plain_round(round * ROUND, ROUND - EXCHANGE);
		add_step(thread, 0, rounds * ROUND * US, LENGTH * US);
		if (rank == absent)
			sleeps(BLOCKED_IN_FILE, rounds * ROUND, LENGTH);
		else
			spins_in("MPI_Barrier", "world", rounds * ROUND, LENGTH);
	}
	judge();
}

static void a_rank_that_never_arrives_is_named(void **state)
{
	stop_after(5, 2);
	assert_only_late(2);
	assert_of(2, "never_arrived", true);
	assert_contains(verdict->primary.headline,
			"rank 2, which never arrived; it is waiting for storage");
}

static void a_wait_that_the_end_cuts_short_is_no_hang(void **state)
{
	stop_after(ROUNDS - 1, 2);
	assert_only_late(-1);
}

static void ranks_that_all_wait_may_be_hung(void **state)
{
	stop_after(5, 3);
	assert_only_late(-1);
	assert_contains(verdict->primary.headline, "3 ranks were still in 'MPI_Barrier'");
}

static void each_collective_is_given_once(void **state)
{
	static const struct {
		const char *category, *name, *operation;
	} spans[] = {
		{ CAT_FUNC, "PMPI_Allgatherv", "all_gather" },
		{ CAT_FUNC, "MPI_Reduce_scatter_block", "reduce_scatter" },
		{ CAT_FUNC, "MPI_Iallreduce" },
		{ CAT_FUNC, "MPI_Reduce_local" },
		{ CAT_FUNC, "MPI_Recv" },
		{ CAT_COLLECTIVE, "gradients", "collective" },
		{ CAT_COLLECTIVE, "ncclAllReduce" },
		{ CAT_USER_ANNOTATION, "gloo:broadcast", "broadcast" },
		{ CAT_USER_ANNOTATION, "nccl:all_reduce" },
		{ CAT_CPU_OP, "c10d::allreduce_" },
		{ CAT_CPU_OP, "all-reduce.3", "all_reduce" },
		{ CAT_CPU_OP, "all-reduce-start" },
		{ CAT_CPU_OP, "reduce.1" },
	};
	struct error error;

	be_rank(0);
	add_span(thread, CAT_COLLECTIVE, "sync", 0, 90, NO_FIELDS);
	add_span(thread, CAT_FUNC, "MPI_Barrier", 10, 80, NO_FIELDS);
	add_span(thread, CAT_MPI, "MPI_Barrier", 20, 70, NO_FIELDS);
	add_span(thread, CAT_FUNC, "PMPI_Barrier", 30, 60, NO_FIELDS);
	for (size_t i = 0; i < ARRAY_SIZE(spans); i++)
		add_span(thread, spans[i].category, spans[i].name, 100 * (i + 1), 100 * i + 150,
			 FIELDS(field_text(KEY_OP_TYPE, "any")));
	assert_int_equal(timeline_seal(timeline, &error), 0);

	struct collective_cursor *cursor = collectives_open(timeline, pid);

	assert_int_equal(collectives_next(cursor)->start, START + 20);
	for (size_t i = 0; i < ARRAY_SIZE(spans); i++)
		if (spans[i].operation)
			assert_string_equal(collectives_next(cursor)->operation,
					    spans[i].operation);
	assert_null(collectives_next(cursor));
	assert_int_equal(collectives_close(cursor, &error), 0);
}

static void stacks_show_a_collective_that_has_no_span(void **state)
{
	assert_true(frame_is_collective("PMPI_Allreduce", ""));
	assert_true(frame_is_collective("gloo::(anonymous namespace)::allreduce", ""));
	assert_true(frame_is_collective("barrier", "torch/distributed/distributed_c10d.py"));
	assert_false(frame_is_collective("gloo::transport::tcp::UnboundBuffer::waitRecv", ""));
	assert_false(frame_is_collective("barrier", "threading.py"));
	assert_false(frame_is_collective("PMPI_Recv", ""));
	assert_true(frame_is_message("PMPI_Recv") && frame_is_message("MPI_Testany"));
	assert_false(frame_is_message("MPI_Isend") || frame_is_message("MPI_Recv_init"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST_JOB(ranks_that_spin_are_not_the_cause),
		TEST_JOB(the_late_one_of_200_is_followed),
		TEST_JOB(the_cause_is_what_the_others_do_not_have),
		TEST_JOB(ranks_that_share_a_cpu_are_not_stragglers),
		TEST_JOB(nor_are_those_that_wake_to_find_it_taken),
		TEST_JOB(more_work_on_a_busy_host_is_still_more_work),
		TEST_JOB(lateness_that_rotates_names_nobody),
		TEST_JOB(two_slow_ranks_are_both_named),
		TEST_JOB(a_short_window_and_lost_events_spoil_only_their_own),
		TEST_JOB(blame_is_passed_on_between_groups),
		TEST_JOB(blame_is_passed_on_through_a_receive),
		TEST_JOB(a_rank_that_leaves_late_is_not_to_blame),
		TEST_JOB(groups_that_run_side_by_side_are_kept_apart),
		TEST_JOB(collectives_on_workers_count_only_while_they_are_awaited),
		TEST_JOB(a_clock_that_is_off_makes_no_rank_late),
		TEST_JOB(without_a_common_clock_durations_decide),
		TEST_JOB(a_wait_for_a_rank_that_was_not_recorded_is_collective),
		TEST_JOB(a_short_collective_is_no_verdict_on_a_long_recording),
		TEST_JOB(a_rank_that_never_arrives_is_named),
		TEST_JOB(a_wait_that_the_end_cuts_short_is_no_hang),
		TEST_JOB(ranks_that_all_wait_may_be_hung),
		TEST_JOB(each_collective_is_given_once),
		TEST_JOB(stacks_show_a_collective_that_has_no_span),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
