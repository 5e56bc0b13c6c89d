/* Ranks that wait for messages, which only their samples show. */
#include "tests/unit/made_up_ranks.h"

static void has_sample(const char *function, uint64_t at, uint64_t weight)
{
	struct stack_frame frame = { FRAME_NATIVE, id(function) };
	struct arg args[] = {
		{ id(KEY_STACK), ARG_UINT, .u = stack_push(timeline, STACK_EMPTY, &frame) },
		{ id(KEY_WEIGHT_NS), ARG_UINT, .u = weight * US },
	};

	timeline_add(timeline, timeline_track(timeline, (struct track){ TRACK_SAMPLES, pid, pid }),
		     &(struct event){ EVENT_INSTANT, .name = id(SAMPLE_ON_CPU),
				      .category = id(CAT_SAMPLE), .start = START + at * US,
				      .args = args, .arg_count = 2 });
}

/* It works until `work`, spins for its neighbours until `received`, and then in an all-reduce. */
struct halo {
	uint64_t work, received;
};

static void exchange_halos(const struct halo *ranks, uint32_t count, uint64_t sample_every)
{
	for (uint32_t rank = 0; rank < count; rank++) {
		struct halo own = ranks[rank];

		be_rank(rank);
		for (uint64_t at = 0; at < ROUNDS * ROUND; at += ROUND) {
			add_step(thread, 0, at * US, (at + ROUND) * US);
			computes("forward", at, at + own.work);
			if (own.work < own.received)
				runs(at + own.work, at + own.received);
			if (own.received < ROUND)
				spins_in("MPI_Allreduce", "world", at + own.received, at + ROUND);
		}
		for (uint64_t at = sample_every; at < ROUNDS * ROUND; at += sample_every)
			has_sample(at % ROUND <= own.work       ? "solve"
				   : at % ROUND <= own.received ? "PMPI_Waitall"
								: "PMPI_Allreduce",
				   at, sample_every);
	}
	judge();
}

static void neighbours_that_spin_for_a_message_are_not_late(void **state)
{
	exchange_halos(
		(struct halo[]){ { 2000, 9500 }, { 9000, 9000 }, { 2000, 9500 }, { 2000, 2000 } },
		4, 499);
	assert_only_late(1);
	assert_of(0, "times_last", ROUNDS);
	assert_string_equal(row_text(row_of(0), "matched_by"), "samples");
	assert_string_equal(row_text(row_of(1), "cause_in"), "forward");
	assert_in_range(verdict->account.path.ns[VERDICT_CPU_COMPUTE], 7000 * US * ROUNDS,
			9000 * US * ROUNDS);
}

static const struct halo without_collectives[] = { { 5000, ROUND },
						   { 9500, ROUND },
						   { 5000, ROUND } };

static void samples_alone_name_the_rank_that_waits_least(void **state)
{
	exchange_halos(without_collectives, 3, 499);
	assert_true(row_get(row_of(1), "late").u);
	assert_false(row_get(row_of(0), "late").u || row_get(row_of(2), "late").u);
	assert_in_range(row_get(row_of(1), "lateness_ns").u, 4200 * US, 4800 * US);
	assert_contains(verdict->primary.headline, "rank 1");
}

static void assert_none_named(void)
{
	vec_for_each(row, rows_of(timeline, TABLE_RANKS))
		assert_false(row_get(*row, "late").u);
	assert_us(STRAGGLER, 0);
}

static void few_samples_name_nobody(void **state)
{
	exchange_halos(without_collectives, 3, 27100);
	assert_none_named();
}

/* It gives its CPU away as it spins, so its only samples are of its work. */
static void a_rank_that_yields_is_not_taken_for_busy(void **state)
{
	be_rank(3);
	for (uint64_t at = 0; at < ROUNDS * ROUND; at += ROUND) {
		add_step(thread, 0, at * US, (at + ROUND) * US);
		computes("forward", at, at + 5000);
		has_sample("solve", at + 2500, 5000);
		is_in_state(STATE_RUNNABLE, at + 5000, at + ROUND,
			    FIELDS(field_text(KEY_PREEMPTED_BY, "another job")));
	}
	exchange_halos(without_collectives, 3, 499);
	assert_true(row_get(row_of(1), "late").u);
	assert_false(row_get(row_of(3), "late").u);
}

static void workers_are_not_late_for_their_master(void **state)
{
	exchange_halos((struct halo[]){ { 100, ROUND }, { 9500, ROUND }, { 9500, ROUND } }, 3, 499);
	assert_none_named();
}

static void spinning_that_all_ranks_have_is_communication(void **state)
{
	exchange_halos((struct halo[]){ { 2000, 9800 }, { 2000, 9800 } }, 2, 499);
	assert_only_late(-1);
	assert_int_equal(verdict->primary.kind, VERDICT_COLLECTIVE);
	assert_contains(verdict->primary.headline, "MPI's messages, the most in 'PMPI_Waitall'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST_JOB(neighbours_that_spin_for_a_message_are_not_late),
		TEST_JOB(samples_alone_name_the_rank_that_waits_least),
		TEST_JOB(few_samples_name_nobody),
		TEST_JOB(a_rank_that_yields_is_not_taken_for_busy),
		TEST_JOB(workers_are_not_late_for_their_master),
		TEST_JOB(spinning_that_all_ranks_have_is_communication),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
