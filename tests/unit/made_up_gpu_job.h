/* Acts out one step of a job with a GPU, and judges it. Times are in us. */
#pragma once

#include <math.h>

#include "analysis/summary.h"
#include "sources/pcie/tables.h"
#include "tests/unit/made_up_gpu.h"
#include "tests/unit/unit.h"

#define US 1000UL
#define START (1000000 * US)
#define STEP 100000
#define PINNED "Memcpy HtoD (Pinned -> Device)"
#define PAGEABLE "Memcpy HtoD (Pageable -> Device)"
#define ALL_REDUCE "ncclDevKernel_AllReduce"

enum {
	MAIN = 10,
	HELPER = 11,
	OTHER_RANK = 20
};

static struct summary summary;
static const struct verdict *const verdict = &summary.verdict;
static uint64_t correlation;

/* Who makes the next calls, and where their work goes. */
static track_id thread;
static uint32_t pid;
static const char *gpu;

static inline void act_as(uint32_t process, uint32_t tid, const char *address)
{
	thread = thread_of(pid = process, tid);
	gpu = address;
}

static inline int set_up(void **state)
{
	begin_timeline(START, 2 * US * STEP);
	act_as(MAIN, MAIN, FIRST_GPU);
	add_step(thread, 0, 0, STEP * US);
	return 0;
}

static inline int tear_down(void **state)
{
	summary_free(&summary);
	summary = (struct summary){ 0 };
	timeline_free(timeline);
	timeline = NULL;
	return 0;
}

static inline void is_in_state(const char *name, uint64_t from, uint64_t to, struct fields fields)
{
	uint32_t tid = timeline_track_at(timeline, thread)->tid;

	add_span(timeline_track(timeline, (struct track){ TRACK_THREAD_STATE, pid, tid }),
		 CAT_SCHED, name, from * US, to * US, fields);
}

static inline void runs(uint64_t from, uint64_t to)
{
	is_in_state(STATE_RUNNING, from, to, NO_FIELDS);
}

static inline void sleeps(const char *in, uint64_t from, uint64_t to)
{
	is_in_state(STATE_BLOCKED, from, to,
		    FIELDS(field_text(KEY_STATE, "S"), field_text(KEY_BLOCKED_IN, in)));
}

static inline void call(const char *name, uint64_t from, uint64_t to)
{
	add_call(thread, name, from * US, to * US, ++correlation);
}

static inline void kernel(const char *name, uint32_t stream, uint64_t launched, uint64_t from,
			  uint64_t to)
{
	call("cudaLaunchKernel", launched, launched + 4);
	add_kernel(stream_of(pid, gpu, stream), name, from * US, to * US, correlation);
}

/* At 10 GB/s. The call is the last that was made. */
static inline void copy(const char *name, uint32_t stream, uint64_t from, uint64_t to)
{
	add_copy(stream_of(pid, gpu, stream), name, 10 * US * (to - from), from * US, to * US,
		 correlation);
}

static inline void untraced_copy(const char *name, uint64_t bytes, uint64_t from, uint64_t to)
{
	add_span(thread, CAT_GPU_RUNTIME, name, from * US, to * US,
		 FIELDS(field_uint(KEY_BYTES, bytes), field_text(KEY_DIRECTION, "HtoD")));
}

static inline void describe(const char *table, const char *key, struct fields fields)
{
	row_set(timeline, rows_put(timeline, table, key), fields);
}

static inline void level(const char *name, uint64_t time, double value)
{
	struct series_spec spec = { SERIES_LEVEL, HOST_PID, name, CAT_NVML, "" };

	series_add_level(timeline, series_track(timeline, &spec), START + time * US, value);
}

static inline void judge(void)
{
	struct error error;

	assert_int_equal(timeline_seal(timeline, &error), 0);
	assert_int_equal(summary_compute(&summary, timeline, &error), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define assert_us(kind, us) assert_int_equal(verdict->account.path.ns[VERDICT_##kind], (us)*US)
#define assert_idle_us(kind, us) assert_int_equal(verdict->gpu_idle.ns[VERDICT_##kind], (us)*US)
#define assert_figure(name, value) assert_true(fabs(verdict->name - (value)) < 1e-9)

static inline bool mentions(const sentence_list *list, const char *part)
{
	vec_for_each(sentence, list)
		if (strstr(*sentence, part))
			return true;
	return false;
}
