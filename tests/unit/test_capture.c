/* The capture container, whole and damaged, and the conversion of its clocks. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/format.h"
#include "capture/reader.h"
#include "capture/records.h"
#include "capture/writer.h"
#include "importers/clock_map.h"
#include "record/rings.h"
#include "tests/unit/unit.h"

#define CHUNKS 5
#define PER_CHUNK 10

struct frame {
	struct frame_header header;
	struct record_header record;
};

#define CHUNK_BYTES (sizeof(struct chunk_header) + PER_CHUNK * sizeof(struct frame))

struct tally {
	uint64_t records, time_sum, end, unreadable;
	bool closed;
	struct error error;
};

static void count_record(void *context, const struct record_header *record, size_t size)
{
	struct tally *tally = context;

	if (record->source != SOURCE_ID_RECORDER) {
		tally->records++;
		tally->time_sum += record->time;
	} else if (record->kind == RECORD_END) {
		tally->end = record->time;
	} else {
		tally->closed = record->kind == RECORD_CLOSE;
	}
}

static int read_tally(int fd, struct tally *tally)
{
	*tally = (struct tally){ 0 };
	return capture_read(fd, "test", count_record, tally, &tally->unreadable, &tally->error);
}

/* The records' times count from 1. */
static int write_capture(unsigned chunks, uint64_t max_size)
{
	int fd = memfd_create("capture", 0);
	struct capture_writer *writer = capture_writer_new(fd, max_size);
	struct frame frames[PER_CHUNK];

	for (unsigned chunk = 0; chunk < chunks; chunk++) {
		for (unsigned i = 0; i < PER_CHUNK; i++)
			frames[i] = (struct frame){ { sizeof(struct record_header) },
						    { SOURCE_ID_SCHED,
						      .time = chunk * PER_CHUNK + i + 1 } };
		capture_writer_append(writer, 1 + chunk % 2, frames, sizeof(frames));
	}
	capture_writer_close(writer, 1000000);
	capture_writer_free(writer);
	return fd;
}

static void a_capture_reads_back(void **state)
{
	int fd = write_capture(CHUNKS, GIB);
	struct tally tally;

	assert_int_equal(read_tally(fd, &tally), 0);
	assert_int_equal(tally.records, 50);
	assert_int_equal(tally.time_sum, 50 * 51 / 2);
	assert_int_equal(tally.unreadable, 0);
	assert_true(tally.closed);
	close(fd);
}

static void any_cut_keeps_the_whole_chunks_before_it(void **state)
{
	int fd = write_capture(CHUNKS, GIB);
	struct tally tally;

	for (off_t size = lseek(fd, 0, SEEK_END) - 1; size >= 0; size--) {
		assert_int_equal(ftruncate(fd, size), 0);
		if (size < (off_t)sizeof(struct capture_header)) {
			assert_int_equal(read_tally(fd, &tally), -EINVAL);
			continue;
		}

		size_t body = size - sizeof(struct capture_header);

		assert_int_equal(read_tally(fd, &tally), 0);
		assert_int_equal(tally.records, body / CHUNK_BYTES * PER_CHUNK);
		assert_int_equal(tally.unreadable, body % CHUNK_BYTES);
		assert_false(tally.closed);
	}
	close(fd);
}

static void any_damaged_byte_costs_its_chunk_alone(void **state)
{
	int fd = write_capture(CHUNKS, GIB);
	off_t second = sizeof(struct capture_header) + CHUNK_BYTES;
	struct tally tally;

	for (off_t at = 0; at < (off_t)CHUNK_BYTES; at++) {
		bool ignored = at / 4 == offsetof(struct chunk_header, unused) / 4;
		uint8_t byte;

		assert_int_equal(pread(fd, &byte, 1, second + at), 1);
		assert_int_equal(pwrite(fd, &(uint8_t){ byte ^ 0x10 }, 1, second + at), 1);
		assert_int_equal(read_tally(fd, &tally), 0);
		assert_int_equal(tally.records, ignored ? 50 : 40);
		assert_int_equal(tally.unreadable, ignored ? 0 : CHUNK_BYTES);
		assert_int_equal(pwrite(fd, &byte, 1, second + at), 1);
	}
	close(fd);
}

static void a_newer_format_is_refused(void **state)
{
	int fd = write_capture(1, GIB);
	uint32_t version = CAPTURE_VERSION + 1;
	struct tally tally;

	assert_int_equal(pwrite(fd, &version, 4, offsetof(struct capture_header, version)), 4);
	assert_int_equal(read_tally(fd, &tally), -ENOTSUP);
	assert_non_null(strstr(tally.error.text, "newer ebprof"));
	close(fd);
}

static void the_window_ends_where_the_size_limit_cut_it(void **state)
{
	int fd = write_capture(1000, 64 * KIB);
	struct tally tally;

	assert_in_range(lseek(fd, 0, SEEK_END), 48 * KIB, 64 * KIB);
	assert_int_equal(read_tally(fd, &tally), 0);
	assert_true(tally.closed);
	assert_int_equal(tally.end, tally.records + 1);
	close(fd);
}

static void a_refused_record_with_no_time_leaves_the_window(void **state)
{
	int fd = memfd_create("capture", 0);
	struct capture_writer *writer = capture_writer_new(fd, KIB);
	struct frame timeless = { { sizeof(struct record_header) }, { SOURCE_ID_SCHED } };
	struct tally tally;

	for (int i = 0; i < 100; i++)
		capture_writer_append(writer, JOURNAL_STREAM, &timeless, sizeof(timeless));
	capture_writer_close(writer, 1000000);
	capture_writer_free(writer);
	assert_int_equal(read_tally(fd, &tally), 0);
	assert_in_range(tally.records, 1, 99);
	assert_int_equal(tally.end, 1000000);
	close(fd);
}

static void ticks_follow_the_snapshots(void **state)
{
	const struct clock_snapshot snapshots[] = {
		{ 3000, .ticks = 16000 },
		{ 1000, .ticks = 10000 },
		{ 2000, .ticks = 12000 },
		{ 2500, .ticks = 11000 }, /* impossible, so ignored */
	};
	const uint64_t expected[][2] = { { 11000, 1500 }, { 14000, 2500 }, { 12000, 2000 },
					 { 19000, 4000 }, { 8500, 500 },   { 0, 0 } };
	struct clock_map map = { 0 };

	clock_map_add(&map, snapshots[0]);
	assert_false(clock_map_seal(&map));
	for (size_t i = 1; i < ARRAY_SIZE(snapshots); i++)
		clock_map_add(&map, snapshots[i]);
	assert_true(clock_map_seal(&map));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		assert_int_equal(clock_map_time(&map, expected[i][0]), expected[i][1]);
	for (uint64_t tick = 1; tick < 20000; tick++)
		assert_true(clock_map_time(&map, tick) >= clock_map_time(&map, tick - 1));
	clock_map_free(&map);
}

static void every_cpu_has_a_ring(void **state)
{
	for (uint32_t cpus = 1; cpus <= 300; cpus++) {
		for (uint32_t wanted = 0; wanted <= 20; wanted++) {
			struct ring_plan plan = rings_plan(cpus, 0, wanted);

			assert_int_equal((cpus - 1) / plan.cpus_per_ring, plan.count - 1);
			assert_true(!wanted || plan.count <= wanted);
		}
	}
	assert_int_equal(rings_plan(256, 0, 0).count, 16);
	assert_int_equal(rings_plan(32, 100 * MIB, 0).size, 32 * MIB);
	assert_int_equal(rings_plan(2, 1, 0).size, 64 * KIB);
	assert_int_equal(rings_plan(2, 64 * GIB, 0).size, GIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_capture_reads_back),
		cmocka_unit_test(any_cut_keeps_the_whole_chunks_before_it),
		cmocka_unit_test(any_damaged_byte_costs_its_chunk_alone),
		cmocka_unit_test(a_newer_format_is_refused),
		cmocka_unit_test(the_window_ends_where_the_size_limit_cut_it),
		cmocka_unit_test(a_refused_record_with_no_time_leaves_the_window),
		cmocka_unit_test(ticks_follow_the_snapshots),
		cmocka_unit_test(every_cpu_has_a_ring),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
