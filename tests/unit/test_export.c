/* Choosing formats, and what exporting leaves in a folder. The e2e tests read the files. */
#include <glob.h>
#include <math.h>
#include <sys/resource.h>

#include "exporters/export.h"
#include "tests/unit/scratch.h"
#include "timeline/vocabulary.h"

static export_formats formats_of(const char *list)
{
	export_formats formats;
	struct error error;

	assert_int_equal(export_parse_formats(list, &formats, &error), 0);
	return formats;
}

static void assert_refused(const char *list, const char *hint)
{
	export_formats formats;
	struct error error;

	assert_true(export_parse_formats(list, &formats, &error) < 0);
	assert_true(error.usage);
	assert_contains(error.text, hint);
}

static void lists_of_formats(void **state)
{
	assert_int_equal(formats_of("none"), 0);
	assert_int_equal(formats_of("Chrome, xspace,"), formats_of("json") | formats_of("xprof"));
	assert_int_not_equal(formats_of("perfetto"), formats_of("chrome"));
	assert_refused("chrome,perfeto", "did you mean perfetto");
	assert_refused("callgrind", EXPORT_FORMAT_NAMES);
	assert_refused(",", "names no format");
	assert_refused("none,chrome", "choose one");
	assert_int_equal(export_format_of_name("a.xplane.pb"), formats_of("xspace"));
	assert_int_equal(export_format_of_name("a.json/b"), 0);
}

/* Any event on any track, with any of the names that mean something to an exporter. */
static struct timeline *jumble(uint64_t seed, int events)
{
	static const char *const words[] = {
		"",
		"\"\xff",
		CAT_STEP,
		CAT_MEMORY,
		NAME_ALLOC,
		NAME_FREE,
		KEY_BYTES,
		KEY_ADDRESS,
		KEY_ALLOCATOR,
		STATE_RUNNING,
		STATE_RUNNABLE,
		KEY_STATE,
		KEY_WOKEN_BY,
		KEY_WAKER_CPU,
		KEY_PREEMPTED_BY,
		KEY_TID,
		"interrupt",
		"unfinished",
	};
	static const uint32_t numbers[] = { 0, 1, 1024, 10000001, UINT32_MAX };
#define WORD words[random_below(&seed, ARRAY_SIZE(words))]
#define NUMBER numbers[random_below(&seed, ARRAY_SIZE(numbers))]
	struct timeline *timeline = timeline_new(-1);
	struct error error;

	timeline_info(timeline)->end = 20000;
	for (int i = 0; i < events; i++) {
		struct track track = { .kind = random_below(&seed, TRACK_LOSSES + 1),
				       .pid = NUMBER };
		struct arg args[3];

		track.tid = track.kind <= TRACK_THREAD_STATE ? NUMBER : 0;
		track.index = track.kind == TRACK_CPU || track.kind == TRACK_DEVICE ? NUMBER : 0;
		for (size_t j = 0; j < ARRAY_SIZE(args); j++) {
			const char *text = WORD;

			args[j] = (struct arg){ timeline_intern(timeline, WORD),
						random_below(&seed, ARG_TEXT + 1), .u = NUMBER };
			if (args[j].type == ARG_TEXT)
				args[j] = (struct arg){ args[j].key, ARG_TEXT,
							.text = { text, strlen(text) } };
		}

		struct event event = { .kind = random_below(&seed, EVENT_COUNTER + 1),
				       .unfinished = !NUMBER,
				       .name = timeline_intern(timeline, WORD),
				       .category = timeline_intern(timeline, WORD),
				       .start = random_below(&seed, 10000),
				       .duration = random_below(&seed, 10000),
				       .value = NUMBER ? 1 : NAN,
				       .args = args,
				       .arg_count = random_below(&seed, ARRAY_SIZE(args) + 1) };

		timeline_add(timeline, timeline_track(timeline, track), &event);
	}
	assert_int_equal(timeline_seal(timeline, &error), 0);
	return timeline;
}

static struct error error;

/* Into the working folder. NULL formats: the default. */
static int export_jumble(int events, struct export_target target, const char *list)
{
	struct timeline *timeline = jumble(events, events);
	export_formats formats = list ? formats_of(list) : 0;

	assert_int_equal(folder_open(".", &target.folder, &error), 0);

	int failure = export_to_target(timeline, &target, list ? &formats : NULL, &error);

	folder_close(target.folder);
	timeline_free(timeline);
	return failure;
}

static size_t count_matches(const char *pattern)
{
	glob_t found = { 0 };
	size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;

	globfree(&found);
	return count;
}

static void any_timeline_exports_and_each_xspace_takes_a_new_run(void **state)
{
	static const int sizes[] = { 0, 1, 10, 300, 20000 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		assert_int_equal(export_jumble(sizes[i], (struct export_target){ .replace = true },
					       "chrome,xspace,perfetto"),
				 0);
	assert_int_equal(count_entries("."), 3);
	assert_int_equal(count_matches("plugins/profile/*/host.xplane.pb"), ARRAY_SIZE(sizes));
}

static void the_default_falls_back_to_perfetto(void **state)
{
	/* Too small by the count of events, and too small only once written. */
	static const uint64_t limits[] = { 1000, 70000 };

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		char guide[1024] = "";
		FILE *out = fmemopen(guide, sizeof(guide), "w");

		assert_int_equal(export_jumble(1000,
					       (struct export_target){ .json_limit = limits[i],
								       .guide = out },
					       NULL),
				 0);
		fclose(out);
		assert_contains(guide, "in place of trace.json");
		assert_int_equal(count_entries("."), 2);
		assert_int_equal(unlink("trace.pftrace"), 0);
	}
	assert_int_equal(
		export_jumble(1000, (struct export_target){ .json_limit = 1000 }, "chrome"), 0);
	assert_int_equal(count_matches("trace.json"), 1);
}

static void a_recording_replaces_nothing(void **state)
{
	export_formats xspace = formats_of("xspace");
	struct folder *folder;

	assert_int_equal(folder_open(".", &folder, &error), 0);
	assert_null(export_find_conflict(folder, NULL));
	assert_int_equal(export_jumble(10, (struct export_target){ 0 }, NULL), 0);
	assert_string_equal(export_find_conflict(folder, NULL), "trace.json");
	assert_null(export_find_conflict(folder, &xspace));
	assert_true(export_jumble(10, (struct export_target){ 0 }, NULL) < 0);
	assert_contains(error.text, "File exists");
	folder_close(folder);
}

static void a_failed_write_leaves_nothing(void **state)
{
	static const char *const names[] = { "chrome", "xspace", "perfetto" };
	struct rlimit before;

	getrlimit(RLIMIT_FSIZE, &before);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4096, before.rlim_max });

		int failure = export_jumble(1000, (struct export_target){ 0 }, names[i]);

		setrlimit(RLIMIT_FSIZE, &before);
		assert_true(failure < 0);
		assert_contains(error.text, "File too large");
		assert_int_equal(count_entries("."), 0);
	}
}

static void an_xspace_that_no_split_can_fit_is_an_error(void **state)
{
	assert_true(export_jumble(100, (struct export_target){ .xspace_limit = 100 }, "xspace") <
		    0);
	assert_contains(error.text, "--max-xspace-size");
	assert_int_equal(count_entries("."), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_of_formats),
		scratch_test(any_timeline_exports_and_each_xspace_takes_a_new_run),
		scratch_test(the_default_falls_back_to_perfetto),
		scratch_test(a_recording_replaces_nothing),
		scratch_test(a_failed_write_leaves_nothing),
		scratch_test(an_xspace_that_no_split_can_fit_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
