/* What a source reads goes through a real capture, and comes out in the report. */
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "analysis/summary.h"
#include "base/clock.h"
#include "capture/fields.h"
#include "importers/import.h"
#include "perf/meter.h"
#include "record/journal.h"
#include "record/notices.h"
#include "record/sampling.h"
#include "tests/unit/unit.h"
#include "timeline/rows.h"

#define SECONDS(n) ((uint64_t)((n) * (double)NS_PER_S))
#define SOURCE SOURCE_ID_COUNTERS

static struct recorder recorder;
static struct summary summary;
static int capture_fd;

/* The window is from second 10 to second 20. */
static int begin(void **state)
{
	static const struct record_options options;

	capture_fd = memfd_create("capture", 0);
	recorder = (struct recorder){ &options, .writer = capture_writer_new(capture_fd, GIB) };
	recorder.journal = journal_new(recorder.writer);
	journal_release(recorder.journal);
	notice_clocks(&recorder);
	notice_text(&recorder, RECORD_SOURCE_OK, SOURCE, "counters", NULL);
	notice_moment(&recorder, RECORD_START, SECONDS(10));
	notice_moment(&recorder, RECORD_END, SECONDS(20));
	return 0;
}

static struct timeline *read_back(void)
{
	struct timeline *timeline;
	struct error error;

	notice_clocks(&recorder);
	readings_end(&recorder);
	readings_free(&recorder);
	journal_free(recorder.journal);
	capture_writer_close(recorder.writer, SECONDS(20));
	capture_writer_free(recorder.writer);
	assert_int_equal(import_capture(capture_fd, "test", -1, &(struct import_options){ 0 },
					&timeline, &error),
			 0);
	assert_int_equal(summary_compute(&summary, timeline, &error), 0);
	return timeline;
}

static int end(void **state)
{
	vec_for_each(notice, &recorder.notices)
		free(*notice);
	vec_free(&recorder.notices);
	summary_free(&summary);
	timeline_free(summary.timeline);
	return close(capture_fd);
}

static struct recorded_series *series(enum series_kind kind, bool hidden_while_zero)
{
	return recorder_series(&recorder, SOURCE,
			       &(struct series_spec){ kind, HOST_PID, "it", .unit = "bytes",
						      .hidden_while_zero = hidden_while_zero });
}

/* Each sample of the first track, as SECOND=VALUE. */
static void assert_graph(const char *wanted)
{
	struct timeline_cursor *cursor = timeline_cursor_open(read_back(), 0);
	char graph[256] = "";
	struct error error;

	for (const struct event *sample; (sample = timeline_cursor_next(cursor));)
		snprintf(graph + strlen(graph), sizeof(graph) - strlen(graph), "%s%g=%g",
			 *graph ? " " : "", (double)sample->start / NS_PER_S, sample->value);
	timeline_cursor_close(cursor, &error);
	assert_string_equal(graph, wanted);
}

static void a_count_is_drawn_as_a_rate_and_adds_up(void **state)
{
	struct recorded_series *it = series(SERIES_RATE, false);
	const uint64_t readings[][2] = { { 10, 500 }, { 12, 700 }, { 13, 700 },
					 { 14, 700 }, { 18, 900 }, { 20, 900 } };

	for (size_t i = 0; i < ARRAY_SIZE(readings); i++)
		recorder_count(it, SECONDS(readings[i][0]), readings[i][1]);
	assert_graph("10=100 12=0 14=50 18=0");
	assert_true(summary.counters.items[0].total == 400);
	assert_true(summary.counters.items[0].mean == 40);
	assert_string_equal(
		timeline_text(summary.timeline, summary.counters.items[0].series->graph_unit),
		"bytes/s");
	assert_int_equal(summary.info->processes.count, 0);
}

static void no_two_samples_share_a_time(void **state)
{
	struct recorded_series *it = series(SERIES_RATE, false);

	recorder_amount(it, SECONDS(10), SECONDS(10), 0);
	recorder_amount(it, SECONDS(10), SECONDS(20), 30);
	assert_graph("10=3");
}

static void a_reset_is_unknown_and_not_a_fall_or_a_zero(void **state)
{
	struct recorded_series *it = series(SERIES_RATE, false);

	recorder_count(it, SECONDS(10), 500);
	recorder_count(it, SECONDS(15), 20);
	recorder_count(it, SECONDS(20), 70);
	recorder_series_scaled(it);
	assert_graph("10=nan 15=10");
	assert_true(summary.counters.items[0].total == 50);
	assert_int_equal(summary.counters.items[0].finite, 1);
	assert_true(summary.counters.items[0].series->scaled);
}

static void a_rate_that_ends_early_falls_but_keeps_its_figures(void **state)
{
	struct recorded_series *it = series(SERIES_SHARE, false);

	recorder_amount(it, SECONDS(11), SECONDS(13), (double)SECONDS(3));
	recorder_series_end(it);
	assert_graph("11=150 13=0");
	assert_true(summary.counters.items[0].min == 150);
	assert_true(summary.counters.items[0].mean == 150);
}

static void a_level_has_no_total_and_its_mean_is_over_time(void **state)
{
	struct recorded_series *it = series(SERIES_LEVEL, false);

	for (int second = 10; second <= 20; second++)
		recorder_level(it, SECONDS(second), second < 19 ? 10 : 110);
	assert_graph("10=10 19=110");
	assert_true(isnan(summary.counters.items[0].total));
	assert_true(summary.counters.items[0].mean == 20);
}

static void a_hidden_series_appears_with_its_zeros(void **state)
{
	struct recorded_series *it = series(SERIES_RATE, true), *never = series(SERIES_LEVEL, true);

	for (int second = 10; second <= 20; second++) {
		recorder_count(it, SECONDS(second), second > 15 ? 7 : 0);
		recorder_level(never, SECONDS(second), 0);
	}
	assert_graph("10=0 15=7 16=0");
	assert_int_equal(summary.counters.count, 1);
}

static void a_hidden_series_has_no_zeros_where_it_was_not_measured(void **state)
{
	struct recorded_series *it = series(SERIES_RATE, true);

	recorder_amount(it, SECONDS(10), SECONDS(14), NAN);
	recorder_amount(it, SECONDS(14), SECONDS(19), 0);
	recorder_amount(it, SECONDS(19), SECONDS(20), 7);
	assert_graph("14=0 19=7");
}

static void rows_keep_their_latest_fields(void **state)
{
	recorder_table(&recorder, SOURCE, "a.empty");
	recorder_row(
		&recorder, SOURCE, "a.things", "k",
		FIELDS(field_int("node", -1), field_text("name", "x\xff"), field_uint("n", 1)));
	recorder_row(&recorder, SOURCE, "a.things", "k",
		     FIELDS(field_uint("n", 2), field_if(false, field_int("node", 3))));

	struct timeline *timeline = read_back();
	const struct row *row = rows_find(timeline, "a.things", "k");

	assert_null(rows_of(timeline, "a.unsought"));
	assert_int_equal(rows_of(timeline, "a.empty")->count, 0);
	assert_int_equal(rows_of(timeline, "a.things")->count, 1);
	assert_true(row_number(row, "n") == 2 && isnan(row_number(row, "node")));
	assert_string_equal(row_text(row, "name"), "x\xef\xbf\xbd");
}

static void a_name_is_partial_while_one_of_its_sources_works(void **state)
{
	notice_text(&recorder, RECORD_SOURCE_OK, SOURCE_ID_SOCKETS, "net", NULL);
	notice_text(&recorder, RECORD_SOURCE_OK, SOURCE_ID_HOST_NET, "net", NULL);
	recorder_unavailable(&recorder, SOURCE_ID_SOCKETS, "no sockets");
	recorder_note(&recorder, SOURCE, "no PMU");

	struct timeline *timeline = read_back();

	assert_int_equal(timeline_source(timeline, "net")->status, SOURCE_PARTIAL);
	assert_int_equal(timeline_source(timeline, "counters")->status, SOURCE_OK);
	assert_false(summary.lost_unknown);
}

static void fields_that_are_cut_short_are_refused(void **state)
{
	byte_list bytes = { 0 };
	size_t whole = 0;

	fields_pack(&bytes, FIELDS(field_text("a", "text"), field_double("b", 1.5)));
	for (size_t size = 1; size <= bytes.count; size++) {
		char *exact = memcpy(xcalloc(1, size), bytes.items, size);
		field_list fields = { 0 };

		whole += fields_unpack(exact, size, &fields);
		vec_free(&fields);
		free(exact);
	}
	assert_int_equal(whole, 2);
	vec_free(&bytes);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

/* A reading each second from second 10, as running sums. */
static void read_event(const struct count *counts, size_t count)
{
	struct meter meter = { series(SERIES_RATE, false) };
	struct tally tally = { 0 };

	for (size_t i = 0; i < count; i++) {
		struct estimate estimate = { 0 };

		tally_add(&tally, counts[i], 1, &estimate);
		meter_record(&meter, SECONDS(10 + i), &estimate);
	}
}

static void an_event_that_shared_its_counter_has_gaps_and_a_whole_total(void **state)
{
	const struct count counts[] = { { 0 },
					{ 0, 0, 100 },
					{ 50, 100, 100 },
					{ 50, 100, 200 },
					{ 50, 100, 200 },
					{ 75, 150, 250 } };

	read_event(counts, ARRAY_SIZE(counts));
	assert_graph("10=nan 11=50 12=nan 13=0 14=50 15=0");
	assert_true(summary.counters.items[0].total == 200);
	assert_true(summary.counters.items[0].series->scaled);
}

static void an_event_that_never_ran_has_no_total(void **state)
{
	const struct count counts[] = { { 0 }, { 0 }, { 0, 0, 100 }, { 0, 0, 100 } };

	read_event(counts, ARRAY_SIZE(counts));
	read_back();
	assert_true(isnan(summary.counters.items[0].total));
}

static void many_notes_do_not_hide_a_loss(void **state)
{
	for (int i = 0; i < 100; i++)
		recorder_note(&recorder, SOURCE, "note %d", i);
	recorder_partial(&recorder, SOURCE, "something is missing");
	assert_int_equal(recorder.notices.count, 16 + 1);
	assert_int_equal(timeline_source(read_back(), "counters")->status, SOURCE_PARTIAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_count_is_drawn_as_a_rate_and_adds_up),
		TEST(an_event_that_shared_its_counter_has_gaps_and_a_whole_total),
		TEST(an_event_that_never_ran_has_no_total),
		TEST(no_two_samples_share_a_time),
		TEST(a_reset_is_unknown_and_not_a_fall_or_a_zero),
		TEST(a_rate_that_ends_early_falls_but_keeps_its_figures),
		TEST(a_level_has_no_total_and_its_mean_is_over_time),
		TEST(a_hidden_series_appears_with_its_zeros),
		TEST(a_hidden_series_has_no_zeros_where_it_was_not_measured),
		TEST(rows_keep_their_latest_fields),
		TEST(a_name_is_partial_while_one_of_its_sources_works),
		TEST(many_notes_do_not_hide_a_loss),
		cmocka_unit_test(fields_that_are_cut_short_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
