/* Acts out the ranks of a job, whose times are known exactly. Times are in us. */
#pragma once

#include <stdio.h>
#include <sys/param.h>

#include "analysis/ranks/lineup.h"
#include "tests/unit/made_up_gpu_job.h"
#include "timeline/collectives.h"

#define ROUND 10000UL
#define ROUNDS 20
#define EXCHANGE 200
#define LENGTH (ROUNDS * ROUND + 1000)
#define TEST_JOB(name) cmocka_unit_test_setup_teardown(name, begin_job, tear_down)

static inline int begin_job(void **state)
{
	begin_timeline(START, LENGTH * US);
	return 0;
}

static inline void label(const char *key, uint32_t number)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", number);
	timeline_set_label(timeline, pid, id(key), id(text));
}

static inline void be_rank(uint32_t rank)
{
	act_as(100 + 10 * rank, 100 + 10 * rank, NULL);
	label("rank", rank);
}

static inline void computes(const char *scope, uint64_t from, uint64_t to)
{
	add_scope(thread, scope, from * US, to * US);
	runs(from, to);
}

static inline void spins_in(const char *name, const char *communicator, uint64_t from, uint64_t to)
{
	add_span(thread, CAT_MPI, name, from * US, to * US,
		 FIELDS(field_text(KEY_COMMUNICATOR, communicator)));
	runs(from, to);
}

static inline void plain_round(uint64_t at, uint64_t work)
{
	add_step(thread, 0, at * US, (at + ROUND) * US);
	computes("forward", at, at + work);
	spins_in("MPI_Allreduce", "world", at + work, at + ROUND);
}

static inline void plain_job(uint32_t ranks, uint32_t late)
{
	for (uint32_t rank = 0; rank < ranks; rank++) {
		be_rank(rank);
		for (uint64_t round = 0; round < ROUNDS; round++)
			plain_round(round * ROUND, rank == late ? ROUND - EXCHANGE : 3800);
	}
}

static inline const struct row *row_of(uint32_t rank)
{
	return rows_of(timeline, TABLE_RANKS)->items[rank];
}

#define assert_of(rank, key, value) assert_true(row_number(row_of(rank), key) == (double)(value))

static inline void assert_only_late(int late)
{
	vec_for_each(row, rows_of(timeline, TABLE_RANKS))
		assert_int_equal(row_get(*row, "late").u, row_number(*row, "rank") == late);
	if (late < 0)
		assert_us(STRAGGLER, 0);
	else
		assert_int_equal(verdict->primary.kind, VERDICT_STRAGGLER);
}
