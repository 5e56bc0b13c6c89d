/* CUPTI's clock, and the decoder on records that a target made up. */
#include "base/units.h"
#include "gpu/cupti/clock.h"
#include "gpu/cupti/decoder.h"
#include "tests/unit/unit.h"

#define WALL 1700000000000000000ULL
#define BOOT (100 * NS_PER_S)
#define APART (50 * NS_PER_MS)
#define PID 7

/* In place of the importer's. */
struct decoding {
	struct timeline *timeline;
	uint64_t events, lost, partial, malformed;
	struct event last;
};

struct timeline *decoding_timeline(struct decoding *decoding)
{
	return decoding->timeline;
}

bool decoding_add_with(struct decoding *decoding, track_id track, const struct event *event,
		       struct fields args)
{
	const struct timeline_info *info = timeline_info(decoding->timeline);

	assert_in_range(event->start, info->start, info->end);
	decoding->events++;
	decoding->last = *event;
	return true;
}

void decoding_lost(struct decoding *decoding, uint64_t time, uint64_t count)
{
	decoding->lost += count;
}

void decoding_partial(struct decoding *decoding, const char *reason)
{
	decoding->partial++;
}

void decoding_malformed(struct decoding *decoding)
{
	decoding->malformed++;
}

uint32_t decoding_find_thread(struct decoding *decoding, uint32_t pid, uint32_t inner_tid)
{
	return inner_tid == 1 ? pid : 0;
}

/* Twenty readings, of which the last ten are `step` later. */
static struct gpu_clock clock_with(int64_t step)
{
	struct gpu_clock clock = { 0 };

	for (uint64_t i = 20; i--;)
		gpu_clock_add(&clock, &(struct cupti_clock){ BOOT + i * APART,
							     WALL + i * APART + (i >= 10) * step });
	gpu_clock_seal(&clock);
	return clock;
}

static void a_small_step_back_is_told_apart_by_the_launch_and_the_delivery(void **state)
{
	struct gpu_clock clock = clock_with(-4 * (int64_t)APART);
	uint64_t twice = WALL + 7 * APART;

	assert_int_equal(gpu_clock_time(&clock, twice, BOOT + 6 * APART, BOOT + 9 * APART),
			 BOOT + 7 * APART);
	assert_int_equal(gpu_clock_time(&clock, twice, BOOT + 10 * APART, BOOT + 13 * APART),
			 BOOT + 11 * APART);
	assert_int_equal(gpu_clock_time(&clock, twice, BOOT + 12 * APART, BOOT + 14 * APART), 0);
	gpu_clock_free(&clock);
}

static void drift_is_followed_between_readings_and_beyond_them(void **state)
{
	struct gpu_clock clock = clock_with(20000);

	assert_int_equal(clock.eras.count, 1);
	assert_int_equal(gpu_clock_time(&clock, WALL + 9 * APART + APART / 2 + 10000, 0, INT64_MAX),
			 BOOT + 9 * APART + APART / 2);
	assert_int_equal(gpu_clock_time(&clock, WALL - NS_PER_S, 0, INT64_MAX), BOOT - NS_PER_S);
	assert_int_equal(gpu_clock_time(&clock, WALL + 20000 + 9 * NS_PER_S, 0, INT64_MAX),
			 BOOT + 9 * NS_PER_S);
	gpu_clock_free(&clock);
}

static void with_no_readings_there_is_no_time(void **state)
{
	struct gpu_clock clock = { 0 };

	gpu_clock_seal(&clock);
	assert_int_equal(gpu_clock_time(&clock, WALL, 0, INT64_MAX), 0);
}

struct record {
	struct record_header header;
	union {
		struct cupti_started started;
		struct cupti_device device;
		struct cupti_clock clock;
		struct {
			struct cupti_name name;
			char text[16];
		};
		struct cupti_call call;
		struct {
			struct cupti_batch batch;
			struct cupti_work work;
		};
	};
};

#define RECORD(kind, ...)                                                     \
	{                                                                     \
		{ SOURCE_ID_CUPTI, CUPTI_RECORD_##kind, 0, PID }, __VA_ARGS__ \
	}
#define WORK(type, start, end, ...)                                              \
	RECORD(WORK, .batch = { BOOT + NS_PER_S, 1, sizeof(struct cupti_work) }, \
	       .work = { WALL + (start), WALL + (end), 0, CUPTI_WORK_##type, __VA_ARGS__ })

static const struct record sound[] = {
	RECORD(STARTED, .started = { BOOT, BOOT + 10 }),
	RECORD(DEVICE, .device = { BOOT + 20, .has_context = 1, .address = "0000:3B:00.0" }),
	RECORD(CLOCK, .clock = { BOOT, WALL }),
	RECORD(CLOCK, .clock = { BOOT + NS_PER_S, WALL + NS_PER_S }),
	RECORD(NAME, .name = { 5 }, .text = "_Z1fv"),
	RECORD(CALL, .call = { BOOT + 2000, BOOT + 3000, 5, 1, 1 }),
	WORK(PEER_COPY, 5000, 6000, .memory = { 64, 10, 3, 3, 0, 1 }),
	WORK(MEMSET, 7000, 8000, .memory = { 64 }),
	WORK(KERNEL, 400, 1500, .kernel = { 5 }),
};

/* Each record is in a block of its own size, so that the sanitizer sees a read past it. */
static struct decoding decode_all(const struct record *records, const size_t *sizes)
{
	struct decoding seen = { timeline_new(-1) };
	void *decoder = cupti_decoder.create(&seen);

	timeline_info(seen.timeline)->start = BOOT + 1000;
	timeline_info(seen.timeline)->end = BOOT + NS_PER_S;
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < ARRAY_SIZE(sound); i++) {
			size_t size = sizes && sizes[i] ? sizes[i] : sizeof(*records);
			void *copy = memcpy(xcalloc(1, size), &records[i], size);

			(pass ? cupti_decoder.decode : cupti_decoder.survey)(decoder, copy, size);
			free(copy);
		}
	}
	cupti_decoder.finish(decoder);
	return seen;
}

static void work_that_began_before_the_window_is_cut_and_kept(void **state)
{
	struct decoding seen = decode_all(sound, NULL);

	assert_int_equal(seen.events, 4);
	assert_int_equal(seen.lost + seen.partial + seen.malformed, 0);
	assert_string_equal(timeline_text(seen.timeline, seen.last.name), "f()");
	assert_int_equal(seen.last.start, BOOT + 1000);
	assert_int_equal(seen.last.duration, 500);
	assert_true(seen.last.unfinished);
	timeline_free(seen.timeline);
}

static void changed_and_cut_records_do_no_harm(void **state)
{
	uint64_t seed = 1, lost = 0, malformed = 0;

	for (int round = 0; round < 5000; round++) {
		struct record records[ARRAY_SIZE(sound)];
		size_t sizes[ARRAY_SIZE(sound)] = { 0 };
		uint8_t *bytes = memcpy(records, sound, sizeof(sound));

		for (int i = 0; i < 20; i++)
			bytes[random_below(&seed, sizeof(sound))] = random_below(&seed, 256);
		for (int i = 0; i < 4; i++)
			memset(bytes + random_below(&seed, sizeof(sound) / 8) * 8, i % 2 * 0xff, 8);
		sizes[random_below(&seed, ARRAY_SIZE(sound))] =
			sizeof(struct record_header) + random_below(&seed, 128);

		struct decoding seen = decode_all(records, sizes);

		lost += seen.lost;
		malformed += seen.malformed;
		timeline_free(seen.timeline);
	}
	assert_true(lost && malformed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_small_step_back_is_told_apart_by_the_launch_and_the_delivery),
		cmocka_unit_test(drift_is_followed_between_readings_and_beyond_them),
		cmocka_unit_test(with_no_readings_there_is_no_time),
		cmocka_unit_test(work_that_began_before_the_window_is_cut_and_kept),
		cmocka_unit_test(changed_and_cut_records_do_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
