/* The rolling window, fed with made-up records that outgrow its space many times over. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "base/varint.h"
#include "bpf/python.h"
#include "bpf/sleepers.h"
#include "bpf/sockets.h"
#include "capture/append.h"
#include "capture/records.h"
#include "importers/import.h"
#include "rolling/stacks.h"
#include "tests/unit/unit.h"
#include "timeline/rows.h"
#include "timeline/thread_stacks.h"
#include "timeline/vocabulary.h"

#define SPACE (16 * KIB)
#define PID 100
#define SLEEPER 101

static void give(struct rolling *rolling, const struct record_header *record, size_t size,
		 const void *tail, size_t tail_size)
{
	byte_list frames = { 0 };

	frames_add(&frames, record, size, tail, tail_size);
	rolling_tap(rolling)->take(rolling, 0, frames.items, frames.count);
	vec_free(&frames);
}

#define GIVE(rolling, type, ...) \
	give(rolling, (const void *)&(type){ __VA_ARGS__ }, sizeof(type), NULL, 0)

static void give_clocks(struct rolling *rolling)
{
	uint64_t now = clock_now();

	GIVE(rolling, struct clocks_record, { .kind = RECORD_CLOCKS, .time = now }, now, now, now);
}

static void give_thread(struct rolling *rolling, unsigned kind, uint32_t tid)
{
	GIVE(rolling, struct thread_record, { .kind = kind, .tid = tid, .time = clock_now() }, PID,
	     tid, .name = "thread");
}

/* A stack of one frame, all with this number. */
static void give_stack(struct rolling *rolling, uint32_t number, const char *function)
{
	const uint64_t numbers[] = {
		DEFINE_NAMED, number, FRAME_PYTHON, number, 0,           0,      0,
		DEFINE_STACK, number, number,       number, DEFINE_TEXT, number, strlen(function)
	};
	uint8_t bytes[256], *end = bytes;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		end = varint_put(end, numbers[i]);
	end = mempcpy(end, function, strlen(function));
	give(rolling, &(struct record_header){ SOURCE_ID_SAMPLES, SAMPLES_DEFINITIONS },
	     sizeof(struct record_header), bytes, end - bytes);
}

static struct rolling *begin(void)
{
	struct rolling *rolling = rolling_new(1000 * NS_PER_S, SPACE);

	give_clocks(rolling);
	give_thread(rolling, RECORD_THREAD_FOUND, PID);
	give_thread(rolling, RECORD_THREAD_FOUND, SLEEPER);
	GIVE(rolling, struct record_header, .kind = RECORD_START, .time = clock_now());
	GIVE(rolling, struct period_record, { SOURCE_ID_SAMPLES, SAMPLES_PERIOD }, NS_PER_MS);
	give_stack(rolling, 1, "asleep");
	GIVE(rolling, struct sleeper_record,
	     { { SOURCE_ID_SLEEPERS, SLEEPER_AT_START, 0, SLEEPER, clock_now() }, PID, 1 },
	     { .since = 1, .state = 'S' });
	return rolling;
}

/* Each thread runs a function of its own, and ends. */
static void churn(struct rolling *rolling, uint32_t first, uint32_t count)
{
	for (uint32_t number = first; number < first + count; number++) {
		give_thread(rolling, RECORD_THREAD_FORK, number);
		give_stack(rolling, number, "brief");
		GIVE(rolling, struct stack_record,
		     { SOURCE_ID_SAMPLES, SAMPLES_ON_CPU, 0, number, clock_now() }, PID, number);
		give_thread(rolling, RECORD_THREAD_EXIT, number);
		if (number % 10 == 0)
			GIVE(rolling, struct named_record, { SOURCE_ID_SAMPLES, SAMPLES_NAMED },
			     number, true);
	}
}

static struct timeline *cut_now(struct rolling *rolling, off_t *size)
{
	int fd = memfd_create("window", 0);
	struct rolling_cut cut = { 0 };
	struct timeline *timeline;
	struct error error;
	uint64_t now = clock_now();

	GIVE(rolling, struct sleep_record, { SOURCE_ID_SLEEPERS, SLEEP_OPEN, 0, SLEEPER, now }, 1,
	     now, 0, PID, 'S', true);
	give_clocks(rolling);
	GIVE(rolling, struct checkpoint_record, { .kind = RECORD_CHECKPOINT, .time = now }, now);
	assert_int_equal(rolling_cut(rolling, UINT64_MAX, fd, &cut), 0);
	assert_true(cut.extent.is_shortened);
	assert_int_equal(
		import_capture(fd, "window", -1, &(struct import_options){ 0 }, &timeline, &error),
		0);
	*size = lseek(fd, 0, SEEK_END);
	rolling_cut_free(&cut);
	close(fd);
	return timeline;
}

static void assert_function(struct timeline *timeline, stack_id stack, const char *function)
{
	frame_id frame = stack_at(timeline, stack).frame;

	assert_string_equal(timeline_text(timeline, stack_frame_at(timeline, frame)->function),
			    function);
}

static void check_sample(void *timeline, const struct weighed_stack *sample)
{
	assert_function(timeline, sample->stack, sample->on_cpu ? "brief" : "asleep");
}

static void test_stacks_outlast_renumbering_and_ended_threads_do_not(void **state)
{
	struct rolling *rolling = begin();

	for (uint32_t round = 1; round <= 3; round++) {
		struct thread_stacks sleeper = { 0 }, other;
		struct error error;
		off_t size;

		churn(rolling, round * 10000, 2000);

		struct timeline *timeline = cut_now(rolling, &size);
		const struct timeline_info *info = timeline_info(timeline);

		assert_false(info->truncated);
		assert_in_range(size, 1, SPACE);
		assert_in_range(info->threads.count, 20, 100);
		assert_int_equal(timeline_source(timeline, "samples")->status, SOURCE_OK);
		for (track_id id = 0; id < timeline_track_count(timeline); id++)
			thread_stacks_read(
				timeline, id,
				timeline_track_at(timeline, id)->tid == SLEEPER ? &sleeper : &other,
				check_sample, timeline, &error);
		assert_true(sleeper.last.known);
		assert_function(timeline, sleeper.last.stack, "asleep");
		timeline_free(timeline);
	}
	rolling_free(rolling);
}

static void test_a_rise_is_shared_out_by_time(void **state)
{
	struct cut cut = { .start = 100, .end = 200 };
	struct past_key key = { 0 };
	int fd = memfd_create("window", 0);

	cut_open(&cut, fd);
	assert_int_equal(cut_total(&cut, key, (struct interval){ 0, 80 }, 5000), 0);
	assert_int_equal(cut_total(&cut, key, (struct interval){ 80, 120 }, 5040), 20);
	assert_int_equal(cut_total(&cut, key, (struct interval){ 150, 160 }, 5047), 27);
	assert_int_equal(cut_total(&cut, key, (struct interval){ 190, 230 }, 5087), 37);
	assert_int_equal(cut_close(&cut), 0);
	close(fd);
}

static void give_totals(struct rolling *rolling, uint64_t since, uint64_t time, uint64_t total)
{
	GIVE(rolling, struct flow_record, { SOURCE_ID_SOCKETS, SOCKETS_FLOW, .time = time }, since,
	     .flow = { 1, 1, .counts[FLOW_RETRANSMITS] = total, .pid = PID, .segment = 1448,
		       .out_of_order = total });
	GIVE(rolling, struct gil_waiter_record,
	     { SOURCE_ID_PYTHON, PYTHON_GIL_WAITER, 0, PID, time }, { 1, 1, PID }, 1, total);
}

static void test_a_recording_may_end_between_a_poll_and_its_checkpoint(void **state)
{
	struct rolling *rolling = rolling_new(NS_PER_S, MIB);
	uint64_t origin = clock_now() - 3 * NS_PER_S, end = origin + 2100 * NS_PER_MS;
	int fd = memfd_create("window", 0);
	struct rolling_cut cut = { 0 };
	struct timeline *timeline;
	struct error error;

	give_clocks(rolling);
	GIVE(rolling, struct record_header, .kind = RECORD_START, .time = origin);
	for (uint64_t second = 1; second <= 2; second++) {
		give_totals(rolling, origin + (second - 1) * NS_PER_S, origin + second * NS_PER_S,
			    1000 * second);
		GIVE(rolling, struct record_header, .kind = RECORD_POLLED,
		     .time = origin + second * NS_PER_S);
	}
	GIVE(rolling, struct record_header, .kind = RECORD_END, .time = end);
	give_totals(rolling, origin + 2 * NS_PER_S, end, 2100);
	give_clocks(rolling);
	rolling_end(rolling);
	assert_int_equal(rolling_cut(rolling, UINT64_MAX, fd, &cut), 0);
	assert_int_equal(
		import_capture(fd, "window", -1, &(struct import_options){ 0 }, &timeline, &error),
		0);
	assert_int_equal(row_get(rows_find(timeline, TABLE_GIL_WAITS, "100/100"), "wait_ns").u,
			 1100);

	const struct row *flow = rows_of(timeline, "network.flows")->items[0];

	assert_int_equal(row_get(flow, "retransmits").u, 1100);
	assert_int_equal(row_get(flow, "out_of_order_segments").u, 1100);
	timeline_free(timeline);
	rolling_cut_free(&cut);
	rolling_free(rolling);
	close(fd);
}

static void test_records_with_no_owner_are_bounded(void **state)
{
	struct past *past = past_new();
	struct record_header record = { SOURCE_ID_SOCKETS };

	past_keep(past, key_of(&record, 0, 0), FOR_EVER, &record, sizeof(record));
	for (uint64_t id = 1; id <= 100000; id++)
		past_keep(past, key_of(&record, id, 0), WHILE_ROOM, &record, sizeof(record));
	assert_non_null(past_find(past, key_of(&record, 0, 0), NULL));
	assert_null(past_find(past, key_of(&record, 50000, 0), NULL));
	assert_non_null(past_find(past, key_of(&record, 99000, 0), NULL));
	past_free(past);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_stacks_outlast_renumbering_and_ended_threads_do_not),
		cmocka_unit_test(test_a_rise_is_shared_out_by_time),
		cmocka_unit_test(test_a_recording_may_end_between_a_poll_and_its_checkpoint),
		cmocka_unit_test(test_records_with_no_owner_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
