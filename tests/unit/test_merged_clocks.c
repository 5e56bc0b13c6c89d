/* Merges made-up captures whose boot clocks differ and drift, and compares with the truth. */
#include <fcntl.h>
#include <math.h>

#include "bpf/sockets.h"
#include "capture/append.h"
#include "capture/format.h"
#include "capture/records.h"
#include "importers/merged_plan.h"
#include "tests/unit/scratch.h"
#include "timeline/rows.h"

#define MOST_HOSTS 200
#define WINDOW 10e9
#define US 1e3
#define UNIX_NS 1800000000000000000ULL

/* True time is host 0's, from its start. */
struct host {
	double start, boot_lead, wall_lead, drift;
	double bow; /* how far ahead its clock is in the middle, as its rate changes */
	byte_list frames;
	char path[32];
};

static struct host hosts[MOST_HOSTS];
static struct merge_input inputs[MOST_HOSTS + 1];
static uint64_t seed;

static uint64_t reading(size_t host, double time)
{
	double bow = hosts[host].bow * 4 * time / WINDOW * (1 - time / WINDOW);

	return (uint64_t)(hosts[host].boot_lead + time * (1 + hosts[host].drift) + bow);
}

static void add_fact(size_t host, const char *key, size_t of)
{
	struct text_record record = { { .kind = RECORD_FACT } };
	char text[48];
	int length = snprintf(text, sizeof(text), "%s%chost%zu", key, 0, of);

	frames_add(&hosts[host].frames, &record.header, sizeof(record), text, length);
}

static void add_moment(size_t host, uint8_t kind, double time)
{
	uint64_t now = reading(host, time);
	struct clocks_record clocks = { { .kind = RECORD_CLOCKS, .time = now },
					UNIX_NS + (int64_t)(hosts[host].wall_lead + time),
					now,
					now };
	struct record_header moment = { .kind = kind, .time = now };

	frames_add(&hosts[host].frames, &clocks.header, sizeof(clocks), NULL, 0);
	frames_add(&hosts[host].frames, &moment, sizeof(moment), NULL, 0);
}

static void begin_capture(size_t host, size_t boot)
{
	hosts[host].frames.count = 0;
	add_fact(host, FACT_HOST, host);
	add_fact(host, FACT_BOOT, boot);
	add_moment(host, RECORD_START, hosts[host].start);
	add_moment(host, RECORD_END, hosts[host].start + WINDOW);
}

/* Their wall clocks differ by far more than the captures last. */
static void make_hosts(size_t count, uint64_t most_ppm)
{
	for (size_t i = 0; i < count; i++) {
		hosts[i] =
			(struct host){ .boot_lead = 1e11 + (double)random_below(&seed, 1e6) * 1e9 };
		if (i) {
			hosts[i].start = (double)random_below(&seed, 2e9) - 1e9;
			hosts[i].wall_lead = (double)random_below(&seed, 200e9) - 100e9;
			hosts[i].drift = (i % 2 ? 1e-6 : -1e-6) * (double)most_ppm;
		}
		snprintf(hosts[i].path, sizeof(hosts[i].path), "%zu.ebprof", i);
		inputs[i] = (struct merge_input){ hosts[i].path };
		begin_capture(i, i);
	}
}

static void add_mark(size_t host, uint64_t id, double time, bool is_sent)
{
	struct marks_record record = { { SOURCE_ID_SOCKETS, SOCKETS_MARKS }, is_sent, !is_sent };
	struct mark mark = { id, reading(host, time) };

	frames_add(&hosts[host].frames, &record.header, sizeof(record), &mark, sizeof(mark));
}

/* Segments take 20 to 220 us each way. The second host's times are off by `lie`. */
static void connect_hosts(size_t first, size_t second, double lie)
{
	for (int i = 0; i < 200; i++) {
		double time = 1e9 + i * 40e6,
		       delay = 20 * US + (double)random_below(&seed, 200 * US);
		uint64_t id = random_below(&seed, 1ULL << 40) << 24 | i;

		add_mark(first, id, time + (i % 2 ? 0 : delay), i % 2);
		add_mark(second, id, time + lie + (i % 2 ? delay : 0), !(i % 2));
	}
}

static struct clock_probe probe(size_t host, double time)
{
	double error = (double)random_below(&seed, 80 * US) - 40 * US;

	return (struct clock_probe){ reading(host, time), (uint64_t)(5e12 + time + error),
				     40 * US };
}

static void probe_hosts(size_t count)
{
	for (size_t i = 0; i < count; i++) {
		inputs[i].before = probe(i, -1.5e9);
		inputs[i].after = probe(i, 11.5e9);
	}
}

static void save_hosts(size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int fd = open(hosts[i].path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
		struct capture_writer *writer = capture_writer_new(fd, GIB);

		capture_writer_append(writer, JOURNAL_STREAM, hosts[i].frames.items,
				      hosts[i].frames.count);
		capture_writer_close(writer, reading(i, hosts[i].start + WINDOW));
		capture_writer_free(writer);
		vec_free(&hosts[i].frames);
		close(fd);
	}
}

static struct timeline *merge(size_t count, const char *path, const struct missing_part *missing)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
	struct timeline *timeline;
	struct merge_plan *plan;
	struct error error;

	assert_int_equal(merge_plan_open(inputs, count, &plan, &error), 0);
	if (missing)
		merge_plan_add_missing(plan, missing);
	assert_int_equal(merge_plan_align(plan, &error), 0);
	assert_int_equal(merge_plan_write(plan, fd, path, &error), 0);
	merge_plan_free(plan);
	close(fd);
	assert_int_equal(import_path(path, &(struct import_options){ 0 }, &timeline, &error), 0);
	return timeline;
}

static struct timeline *merge_hosts(size_t count)
{
	save_hosts(count);
	return merge(count, "merged", NULL);
}

static const struct row *row_of(struct timeline *timeline, size_t host)
{
	return rows_of(timeline, TABLE_MERGED)->items[host];
}

/* The truth is within the stated uncertainty at both ends of the window, and that within `most`. */
static void assert_placed(struct timeline *timeline, size_t host, const char *method, double most)
{
	const struct row *row = row_of(timeline, host);
	double start = row_number(row, "start_ns") - row_number(row_of(timeline, 0), "start_ns");
	double length = row_number(row, "duration_ns") * (1 + row_number(row, "drift_ppm") / 1e6);
	double uncertainty = row_number(row, "uncertainty_ns");
	double early = start - hosts[host].start, late = early + length - WINDOW;

	assert_string_equal(row_text(row, "aligned_by"), method);
	if (!(fabs(early) <= uncertainty && fabs(late) <= uncertainty && uncertainty <= most))
		fail_msg("host %zu is off by %.0f and %.0f, within %.0f", host, early, late,
			 uncertainty);
}

static bool warns(struct timeline *timeline, const char *words)
{
	vec_for_each(warning, &timeline_info(timeline)->warnings)
		if (strstr(timeline_text(timeline, *warning), words))
			return true;
	return false;
}

static void round_trips_correct_offset_and_drift(void **state)
{
	for (uint64_t ppm = 0; ppm <= 90; ppm += 10) {
		make_hosts(4, ppm);
		probe_hosts(4);

		struct timeline *timeline = merge_hosts(4);

		for (size_t i = 1; i < 4; i++)
			assert_placed(timeline, i, "round_trips", 170 * US);
		assert_false(warns(timeline, "wall clocks"));
		timeline_free(timeline);
	}
}

static void with_one_round_trip_the_drift_is_in_the_uncertainty(void **state)
{
	make_hosts(2, 90);
	probe_hosts(2);
	inputs[1].after.error_ns = 0;

	struct timeline *timeline = merge_hosts(2);

	assert_placed(timeline, 1, "round_trips", 3000 * US);
	timeline_free(timeline);
}

static void a_ring_is_joined_through_its_neighbours(void **state)
{
	size_t count = MOST_HOSTS;

	make_hosts(count, 40);
	for (size_t i = 0; i < count; i++)
		connect_hosts(i, (i + 1) % count, 0);

	struct timeline *timeline = merge_hosts(count);

	for (size_t i = 1; i < count; i++)
		assert_placed(timeline, i, "tcp",
			      200 * US * (double)(i < count / 2 ? i : count - i));
	assert_false(warns(timeline, "contradict"));
	timeline_free(timeline);
}

static void methods_combine_and_a_stranger_keeps_its_wall_clock(void **state)
{
	make_hosts(4, 30);
	probe_hosts(2);
	connect_hosts(1, 2, 0);

	struct timeline *timeline = merge_hosts(4);

	assert_placed(timeline, 1, "round_trips", 170 * US);
	assert_placed(timeline, 2, "tcp", 240 * US);
	assert_string_equal(row_text(row_of(timeline, 3), "aligned_by"), "wall_clock");
	assert_true(isnan(row_number(row_of(timeline, 3), "uncertainty_ns")));
	assert_true(warns(timeline, "wall clocks place input 4,"));
	timeline_free(timeline);
}

static void a_clock_that_is_being_slewed_or_is_years_off_is_followed(void **state)
{
	make_hosts(3, 450);
	hosts[2].wall_lead = -1e18;
	begin_capture(2, 2);
	connect_hosts(1, 0, 0);
	connect_hosts(2, 1, 0);

	struct timeline *timeline = merge_hosts(3);

	assert_placed(timeline, 1, "tcp", 150 * US);
	assert_placed(timeline, 2, "tcp", 300 * US);
	assert_false(warns(timeline, "NOT ALIGNED"));
	timeline_free(timeline);
}

static void a_rate_that_wanders_does_not_narrow_the_uncertainty(void **state)
{
	for (int bow = 20; bow <= 140; bow += 10) {
		make_hosts(2, 30);
		hosts[1].start = 0;
		hosts[1].bow = bow * US;
		begin_capture(1, 1);
		connect_hosts(0, 1, 0);

		struct timeline *timeline = merge_hosts(2);

		assert_placed(timeline, 1, "tcp", 400 * US);
		timeline_free(timeline);
	}
}

static void clones_are_told_from_containers_of_one_host(void **state)
{
	static const char *const methods[] = { "tcp", "round_trips", "boot_clock" };

	for (int i = 0; i < 6; i++) {
		bool is_clone = i % 2;

		make_hosts(2, 0);
		hosts[1].boot_lead = hosts[0].boot_lead + 3e9 * is_clone;
		hosts[1].wall_lead = 0;
		begin_capture(1, 0);
		if (i / 2 == 0)
			connect_hosts(0, 1, 0);
		if (i / 2 == 1)
			probe_hosts(2);

		struct timeline *timeline = merge_hosts(2);

		assert_int_equal(warns(timeline, "clones"), i == 5);
		if (i < 5)
			assert_placed(timeline, 1, methods[is_clone ? i / 2 : 2], 170 * US);
		timeline_free(timeline);
	}
}

static void contradictions_are_reported(void **state)
{
	for (int in_one_link = 0; in_one_link <= 1; in_one_link++) {
		make_hosts(3, 0);
		connect_hosts(0, 1, 0);
		connect_hosts(1, 2, 0);
		connect_hosts(in_one_link, 2, 50e6);

		struct timeline *timeline = merge_hosts(3);

		assert_true(warns(timeline, "contradict"));
		timeline_free(timeline);
	}
}

static void a_trace_follows_the_capture_that_it_is_said_to_be_with(void **state)
{
	FILE *trace = fopen("trace.json", "w");

	make_hosts(2, 80);
	probe_hosts(2);
	save_hosts(2);
	fprintf(trace,
		"{\"baseTimeNanoseconds\": %llu, \"host_name\": \"pod\", \"traceEvents\": "
		"[{\"ph\": "
		"\"X\", \"name\": \"a\", \"pid\": 1, \"tid\": 1, \"ts\": 0, \"dur\": %.0f}]}",
		UNIX_NS + (int64_t)(hosts[1].wall_lead + hosts[1].start),
		WINDOW * (1 + hosts[1].drift) / US);
	fclose(trace);
	hosts[2] = hosts[1];
	inputs[2] = (struct merge_input){ "trace.json", .same_host_as = 2 };

	struct timeline *timeline = merge(3, "merged", NULL);
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, 0);

	assert_placed(timeline, 2, "wall_clock", 2000 * US);
	assert_true(fabs((double)timeline_cursor_next(cursor)->duration - WINDOW) < 200 * US);
	assert_false(warns(timeline, "wall clocks"));
	timeline_cursor_close(cursor, &(struct error){ 0 });
	timeline_free(timeline);
}

static void a_merge_of_a_merge_keeps_its_clocks_and_what_was_missing(void **state)
{
	make_hosts(3, 50);
	connect_hosts(1, 2, 0);
	connect_hosts(0, 2, 0);
	save_hosts(3);
	inputs[0] = inputs[1];
	inputs[1] = inputs[2];
	timeline_free(merge(2, "inner", &(struct missing_part){ "host9", true, 9, "it refused" }));
	inputs[0].path = hosts[0].path;
	inputs[1].path = "inner";

	struct timeline *timeline = merge(2, "merged", NULL);
	const struct row *missing = rows_of(timeline, TABLE_MERGED_MISSING)->items[0];

	assert_placed(timeline, 1, "tcp", 350 * US);
	assert_placed(timeline, 2, "tcp", 450 * US);
	assert_true(warns(timeline, "MISSING: rank 9 on host9: it refused"));
	assert_string_equal(row_text(missing, "name"), "host9");
	timeline_free(timeline);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(round_trips_correct_offset_and_drift),
		scratch_test(with_one_round_trip_the_drift_is_in_the_uncertainty),
		scratch_test(a_ring_is_joined_through_its_neighbours),
		scratch_test(methods_combine_and_a_stranger_keeps_its_wall_clock),
		scratch_test(a_clock_that_is_being_slewed_or_is_years_off_is_followed),
		scratch_test(a_rate_that_wanders_does_not_narrow_the_uncertainty),
		scratch_test(clones_are_told_from_containers_of_one_host),
		scratch_test(contradictions_are_reported),
		scratch_test(a_trace_follows_the_capture_that_it_is_said_to_be_with),
		scratch_test(a_merge_of_a_merge_keeps_its_clocks_and_what_was_missing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
