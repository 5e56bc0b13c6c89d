/* The timeline's promises, one at a time. test_timeline_model.c checks order and lanes in bulk. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>

#include "tests/unit/scratch.h"
#include "timeline/internal.h"
#include "timeline/vocabulary.h"

static struct timeline *timeline;
static track_id thread;
static struct error error;

static void begin(int spill_fd)
{
	timeline_free(timeline);
	timeline = timeline_new(spill_fd);
	thread = timeline_track(timeline, (struct track){ TRACK_THREAD, 1, 2 });
}

static name_id id(const char *text)
{
	return timeline_intern(timeline, text);
}

static void span(track_id track, const char *name, uint64_t start, uint64_t end)
{
	timeline_add(timeline, track,
		     &(struct event){ .name = id(name), .start = start, .duration = end - start });
}

static void instant(const char *name, uint64_t time)
{
	timeline_add(timeline, thread,
		     &(struct event){ EVENT_INSTANT, .name = id(name), .start = time });
}

static void marked_step(const char *name, uint64_t start, int64_t number)
{
	struct arg arg = { id(KEY_STEP_NUM), ARG_INT, .i = number };

	timeline_add(timeline, thread,
		     &(struct event){ .name = id(name),
				      .category = id(CAT_STEP),
				      .start = start,
				      .duration = 10,
				      .args = &arg,
				      .arg_count = 1 });
}

static void seal(void)
{
	assert_int_equal(timeline_seal(timeline, &error), 0);
}

/* Each event reads as "NAME LANE.DEPTH[ CATEGORY][ #STEP]; ". */
static void assert_reads(track_id track, const char *wanted)
{
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, track);
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (const struct event *event; (event = timeline_cursor_next(cursor));) {
		const struct arg *number = event_arg(event, id(KEY_STEP_NUM));

		fprintf(out, "%s %u.%u", timeline_text(timeline, event->name), event->lane,
			event->depth);
		if (event->category)
			fprintf(out, " %s", timeline_text(timeline, event->category));
		if (number)
			fprintf(out, " #%d", (int)number->i);
		fputs("; ", out);
	}
	fclose(out);
	assert_int_equal(timeline_cursor_close(cursor, &error), 0);
	assert_owned_text(text, wanted);
}

static void names_are_dense_stable_and_valid(void **state)
{
	begin(-1);

	const char *first = timeline_text(timeline, id("first"));
	name_id next = id("first") + 1;
	char name[32];

	assert_int_equal(id(""), 0);
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 100000; i++) {
			snprintf(name, sizeof(name), "%d", i);
			assert_int_equal(id(name), next + i);
			assert_string_equal(timeline_text(timeline, next + i), name);
		}
	}
	assert_int_equal(timeline_name_count(timeline), next + 100000);
	assert_ptr_equal(timeline_text(timeline, timeline_intern_bytes(timeline, "firstly", 5)),
			 first);
	assert_int_equal(timeline_intern_bytes(timeline, "a\0", 2), id("a\xff"));
	assert_string_equal(timeline_text(timeline, id("a\xff")), "a\xef\xbf\xbd");
}

static void a_span_holds_its_start_but_not_its_end(void **state)
{
	begin(-1);
	instant("at_start", 10);
	span(thread, "inner", 10, 20);
	span(thread, "outer", 10, 20);
	span(thread, "empty", 20, 20);
	instant("at_end", 20);
	instant("after", 20);
	seal();
	assert_reads(thread,
		     "outer 0.0; inner 0.1; at_start 0.2; empty 0.0; at_end 0.0; after 0.0; ");
}

static void times_at_the_limit_do_not_wrap(void **state)
{
	begin(-1);
	timeline_add(timeline, thread,
		     &(struct event){ .name = id("endless"), .start = 5, .duration = UINT64_MAX });
	span(thread, "inside", 6, 7);
	instant("last", UINT64_MAX);
	seal();
	assert_reads(thread, "endless 0.0; inside 0.1; last 0.0; ");
}

static void arguments_come_back_typed(void **state)
{
	struct arg args[EVENT_MAX_ARGS + 8] = {
		{ 1, ARG_UINT, .u = 1 },
		{ 2, ARG_INT, .i = INT64_MIN },
		{ 3, ARG_DOUBLE, .d = NAN },
		{ 4, ARG_BOOL, .u = 1 },
		{ 5, ARG_TEXT, .text = { "a\0b", 3 } },
		{ 6, ARG_TEXT, .text = { NULL, 0 } },
		{ 1, ARG_UINT, .u = UINT64_MAX },
	};

	for (name_id key = 7; key < ARRAY_SIZE(args); key++)
		args[key].key = key;
	begin(-1);
	timeline_add(timeline, thread,
		     &(struct event){ .args = args, .arg_count = ARRAY_SIZE(args) });
	seal();

	struct timeline_cursor *cursor = timeline_cursor_open(timeline, thread);
	const struct event *event = timeline_cursor_next(cursor);

	assert_int_equal(event->arg_count, EVENT_MAX_ARGS);
	assert_int_equal(event_arg(event, 1)->u, UINT64_MAX);
	assert_int_equal(event_arg(event, 2)->i, INT64_MIN);
	assert_true(isnan(event_arg(event, 3)->d));
	assert_int_equal(event_arg(event, 4)->type, ARG_BOOL);
	assert_int_equal(event_arg(event, 5)->text.length, 5);
	assert_memory_equal(event_arg(event, 5)->text.bytes, "a\357\277\275b", 5);
	assert_int_equal(event_arg(event, 6)->text.length, 0);
	assert_null(event_arg(event, EVENT_MAX_ARGS + 1));
	timeline_cursor_close(cursor, &error);
}

static void the_outermost_named_spans_replace_the_steps(void **state)
{
	begin(-1);

	track_id other = timeline_track(timeline, (struct track){ TRACK_THREAD, 1, 3 });

	span(thread, "f", 2, 3);
	span(thread, "f", 0, 10);
	span(thread, "f", 10, 20);
	marked_step("train", 30, 7);
	span(other, "f", 5, 6);
	span(other, "f(int)", 7, 8);
	timeline_set_step(timeline, "f");
	seal();
	assert_reads(thread, "f 0.0 step #0; f 0.1; f 0.0 step #1; train 0.0 scope; ");
	assert_reads(other, "f 0.0 step #0; f(int) 0.0; ");
	assert_int_equal(timeline_info(timeline)->warnings.count, 0);
}

static void a_step_keeps_its_number_and_needs_no_parameters(void **state)
{
	begin(-1);
	timeline_set_step(timeline, "A::f");
	marked_step("A::f(int)", 0, 7);
	span(thread, "A::fine()", 20, 30);
	seal();
	assert_reads(thread, "A::f(int) 0.0 step #7; A::fine() 0.0; ");
}

static void an_unknown_step_warns_and_changes_nothing(void **state)
{
	begin(-1);
	timeline_set_step(timeline, "tick");
	marked_step("train", 0, 7);
	instant("tick", 1);
	seal();
	assert_reads(thread, "train 0.0 step #7; tick 0.1; ");
	assert_int_equal(timeline_info(timeline)->warnings.count, 1);
	assert_contains(timeline_text(timeline, timeline_info(timeline)->warnings.items[0]),
			"--step 'tick' matches no span");
}

static void entries_are_added_once(void **state)
{
	begin(-1);

	struct timeline_info *info = timeline_info(timeline);

	assert_int_equal(timeline_track(timeline, (struct track){ TRACK_THREAD, 1, 2 }), thread);
	timeline_track(timeline, (struct track){ TRACK_THREAD_STATE, 1, 2 });
	timeline_track(timeline, (struct track){ TRACK_CPU, .index = 3 });
	timeline_thread(timeline, 8, 9);
	for (name_id round = 1; round <= 2; round++) {
		timeline_warn(timeline, "%s", "twice");
		timeline_set_label(timeline, 0, id("key"), round);
	}
	timeline_set_label(timeline, 1, id("key"), 0);
	assert_int_equal(timeline_track_count(timeline), 3);
	assert_int_equal(info->threads.count, 2);
	assert_int_equal(info->processes.count, 2);
	assert_true(timeline_process(timeline, 1)->traced);
	assert_false(timeline_process(timeline, 8)->traced);
	assert_int_equal(info->warnings.count, 1);
	assert_int_equal(info->labels.count, 2);
	assert_int_equal(info->labels.items[0].value, 2);
}

static void losses_are_summed_and_marked_in_the_window(void **state)
{
	begin(-1);
	timeline_info(timeline)->end = 100;
	timeline_add_loss(timeline, "sched", 500, 3);
	timeline_add_loss(timeline, "sched", 50, 0);
	timeline_add_loss(timeline, "sched", 600, 4);
	seal();

	track_id losses = timeline_track(timeline, (struct track){ TRACK_LOSSES });
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, losses);
	const struct event *event = timeline_cursor_next(cursor);

	assert_int_equal(timeline_source(timeline, "sched")->lost, 7);
	assert_int_equal(timeline_track_events(timeline, losses), 2);
	assert_int_equal(event->start, 100);
	assert_int_equal(event_arg(event, id(KEY_COUNT))->u, 3);
	assert_memory_equal(event_arg(event, id(KEY_SOURCE))->text.bytes, "sched", 5);
	timeline_cursor_close(cursor, &error);
}

static void spill_into(const char *path)
{
	int folder = open(path, O_PATH | O_DIRECTORY);

	begin(folder);
	close(folder);
	timeline->store.batch_limit = 16;
	for (uint64_t time = 0; time < 1000; time++)
		span(thread, "a", time, time + 1);
}

static void assert_spill_is_in(const char *folder)
{
	char *link = xasprintf("/proc/self/fd/%d", timeline->store.spill.file), path[256] = "";

	assert_true(readlink(link, path, sizeof(path) - 1) > 0);
	assert_contains(path, folder);
	assert_int_equal(count_entries(folder), 0);
	free(link);
}

static void the_spill_file_has_no_name(void **state)
{
	spill_into(".");
	seal();
	assert_spill_is_in(*state);
}

static void an_unwritable_folder_gives_way_to_tmpdir(void **state)
{
	setenv("TMPDIR", *state, 1);
	spill_into("/proc");
	seal();
	assert_spill_is_in(*state);
	unsetenv("TMPDIR");
}

static void a_file_that_stops_taking_writes_is_moved(void **state)
{
	spill_into(".");

	char *link = xasprintf("/proc/self/fd/%d", timeline->store.spill.file);
	int read_only = open(link, O_RDONLY);
	uint64_t time = 1000;

	assert_true(dup2(read_only, timeline->store.spill.file) >= 0);
	close(read_only);
	free(link);
	for (; time < 2000; time++)
		span(thread, "a", time, time + 1);
	seal();

	struct timeline_cursor *cursor = timeline_cursor_open(timeline, thread);

	for (time = 0; time < 2000; time++)
		assert_int_equal(timeline_cursor_next(cursor)->start, time);
	assert_int_equal(timeline_cursor_close(cursor, &error), 0);
}

static void a_failed_spill_is_reported(void **state)
{
	struct rlimit before;

	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1000, before.rlim_max });
	spill_into(".");
	setrlimit(RLIMIT_FSIZE, &before);
	assert_int_equal(timeline_seal(timeline, &error), -EFBIG);
	assert_contains(error.text, "cannot write a temporary file");
}

static void a_failed_read_is_reported(void **state)
{
	spill_into(".");
	seal();

	struct timeline_cursor *cursor = timeline_cursor_open(timeline, thread);
	int count = 0;

	assert_int_equal(ftruncate(timeline->store.spill.file, 2000), 0);
	while (timeline_cursor_next(cursor))
		count++;
	assert_in_range(count, 1, 999);
	assert_int_equal(timeline_cursor_close(cursor, &error), -EIO);
	assert_contains(error.text, "cannot read");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_dense_stable_and_valid),
		cmocka_unit_test(a_span_holds_its_start_but_not_its_end),
		cmocka_unit_test(times_at_the_limit_do_not_wrap),
		cmocka_unit_test(arguments_come_back_typed),
		cmocka_unit_test(the_outermost_named_spans_replace_the_steps),
		cmocka_unit_test(a_step_keeps_its_number_and_needs_no_parameters),
		cmocka_unit_test(an_unknown_step_warns_and_changes_nothing),
		cmocka_unit_test(entries_are_added_once),
		cmocka_unit_test(losses_are_summed_and_marked_in_the_window),
		scratch_test(the_spill_file_has_no_name),
		scratch_test(an_unwritable_folder_gives_way_to_tmpdir),
		scratch_test(a_file_that_stops_taking_writes_is_moved),
		scratch_test(a_failed_spill_is_reported),
		scratch_test(a_failed_read_is_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
