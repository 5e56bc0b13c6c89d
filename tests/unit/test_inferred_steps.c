/* Which steps a timeline gets when none are marked. */
#include <stdio.h>

#include "tests/unit/unit.h"
#include "timeline/timeline.h"
#include "timeline/vocabulary.h"

#define OPTIMIZER "Optimizer.step#SGD.step"
#define JITTED "PjitFunction(update)"
#define JAX_WAIT "np.asarray(jax.Array)"
#define PAUSE 100

struct part {
	const char *name, *category;
	uint64_t length;
};

static struct timeline *timeline;
static struct error error;

static int begin(void **state)
{
	timeline = timeline_new(-1);
	timeline_info(timeline)->end = 100000;
	return 0;
}

static int end(void **state)
{
	timeline_free(timeline);
	return 0;
}

static void add(track_id thread, struct part part, uint64_t start)
{
	timeline_add(timeline, thread,
		     &(struct event){ .name = timeline_intern(timeline, part.name),
				      .category = timeline_intern(timeline, part.category),
				      .start = start,
				      .duration = part.length });
}

/* The parts in turn, and then a pause. */
#define LOOP(pid, tid, times, ...) loop(pid, tid, times, (struct part[]){ __VA_ARGS__, { 0 } })

static track_id loop(uint32_t pid, uint32_t tid, int times, const struct part *parts)
{
	track_id thread = timeline_track(timeline, (struct track){ TRACK_THREAD, pid, tid });

	for (uint64_t now = 0; times--; now += PAUSE)
		for (const struct part *part = parts; part->name; now += part++->length)
			add(thread, *part, now);
	return thread;
}

static void assert_origin(enum step_origin origin, const char *name)
{
	assert_int_equal(timeline_seal(timeline, &error), 0);
	assert_int_equal(timeline_info(timeline)->step_origin, origin);
	assert_string_equal(timeline_text(timeline, timeline_info(timeline)->step_name), name);
}

/* Each reads as "NAME CATEGORY #NUMBER START+LENGTH; ". */
static void assert_steps(track_id thread, const char *wanted)
{
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, thread);
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (const struct event *span; (span = timeline_cursor_next(cursor));) {
		uint64_t number = 99;

		event_number(span, timeline_intern(timeline, KEY_STEP_NUM), &number);
		if (span->is_step)
			fprintf(out, "%s %s #%d %d+%d; ", timeline_text(timeline, span->name),
				timeline_text(timeline, span->category), (int)number,
				(int)span->start, (int)span->duration);
	}
	fclose(out);
	assert_int_equal(timeline_cursor_close(cursor, &error), 0);
	assert_owned_text(text, wanted);
}

static void the_repeating_span_keeps_its_category(void **state)
{
	track_id thread = LOOP(1, 1, 3, { "load", CAT_SCOPE, 10 }, { "work", CAT_FUNC, 90 });

	add(thread, (struct part){ "main", CAT_FUNC, 90000 }, 0);
	add(thread, (struct part){ "inner", CAT_SCOPE, 5 }, 20);
	assert_origin(STEPS_FROM_SPAN, "work");
	assert_steps(thread, "work func #0 10+90; work func #1 210+90; work func #2 410+90; ");
}

static void twice_is_no_repetition(void **state)
{
	track_id thread = LOOP(1, 1, 2, { "work", CAT_SCOPE, 90 });

	assert_origin(STEPS_NONE, "");
	assert_steps(thread, "");
}

static void a_small_part_of_the_work_is_no_step(void **state)
{
	LOOP(1, 1, 9, { "get", CAT_FUNC, 40 }, { "set", CAT_FUNC, 30 }, { "del", CAT_FUNC, 30 });
	assert_origin(STEPS_NONE, "");
}

static void sleeps_and_launches_are_no_steps(void **state)
{
	LOOP(1, 1, 9, { "time.sleep", CAT_PYTHON, 900 }, { "cudaMemcpy", CAT_GPU_RUNTIME, 900 });
	assert_origin(STEPS_NONE, "");
}

static void a_busier_loader_does_not_give_the_steps(void **state)
{
	track_id loader = LOOP(1, 2, 9, { "read", CAT_SCOPE, 900 });

	LOOP(1, 1, 3, { "train", CAT_SCOPE, 10 });
	LOOP(7, 7, 9, { "decode", CAT_SCOPE, 900 });
	assert_origin(STEPS_FROM_SPAN, "train");
	assert_steps(loader, "");
}

static void training_goes_from_one_optimizer_to_the_next(void **state)
{
	track_id worker = LOOP(1, 1, 9, { "stack", CAT_CPU_OP, 900 }, { "to", CAT_CPU_OP, 1 });
	track_id trainer = LOOP(2, 3, 3, { "forward", CAT_USER_ANNOTATION, 95 },
				{ OPTIMIZER, CAT_USER_ANNOTATION, 4 }, { "item", CAT_CPU_OP, 1 });

	assert_origin(STEPS_FROM_OPTIMIZER, OPTIMIZER);
	assert_steps(trainer, "step step #0 99+200; step step #1 299+200; ");
	assert_steps(worker, "");
}

static void inference_repeats_a_sequence_and_not_its_longest_operator(void **state)
{
	struct part conv = { "conv", CAT_CPU_OP, 300 }, relu = { "relu", CAT_CPU_OP, 1 };
	track_id thread = LOOP(1, 1, 3, { "to", CAT_CPU_OP, 1 }, conv, relu, conv, relu, conv, relu,
			       { "linear", CAT_CPU_OP, 1 });

	assert_origin(STEPS_FROM_CYCLE, "linear");
	assert_steps(thread, "step step #0 905+1005; step step #1 1910+1005; ");
}

#define LAYER                         \
	{ "linear", CAT_CPU_OP, 50 }, \
	{                             \
		"relu", CAT_CPU_OP, 1 \
	}
#define LAYERS LAYER, LAYER, LAYER, LAYER, LAYER, LAYER, LAYER, LAYER

static void layers_are_no_steps_where_nothing_comes_once_a_pass(void **state)
{
	LOOP(1, 1, 9, LAYERS, { "linear", CAT_CPU_OP, 50 });
	assert_origin(STEPS_NONE, "");
}

static void layers_are_no_steps_in_two_passes(void **state)
{
	LOOP(1, 1, 2, { "embedding", CAT_CPU_OP, 1 }, LAYERS);
	assert_origin(STEPS_NONE, "");
}

static void layers_are_no_steps_beside_an_optimizer(void **state)
{
	LOOP(1, 1, 1, LAYERS, { OPTIMIZER, CAT_USER_ANNOTATION, 4 });
	assert_origin(STEPS_NONE, "");
}

static void the_end_of_an_annotation_that_began_earlier_does_not_hide_the_rest(void **state)
{
	track_id thread =
		LOOP(1, 1, 1, { "aten::mm", CAT_CPU_OP, 5 }, { OPTIMIZER, CAT_USER_ANNOTATION, 4 });

	for (uint64_t start = 10; start < 500; start += 100) {
		add(thread, (struct part){ "train", CAT_USER_ANNOTATION, 99 }, start);
		add(thread, (struct part){ OPTIMIZER, CAT_USER_ANNOTATION, 4 }, start + 90);
	}
	assert_origin(STEPS_FROM_SPAN, "train");
}

static void a_few_aten_operators_are_no_step(void **state)
{
	LOOP(1, 1, 9, { "aten::addmm", CAT_CPU_OP, 50 });
	LOOP(1, 2, 9, { "aten::linear", CAT_CPU_OP, 50 }, { "aten::gelu", CAT_CPU_OP, 1 });
	assert_origin(STEPS_NONE, "");
}

static void a_data_loaders_batches_are_no_steps(void **state)
{
	LOOP(2, 2, 9, { "next", CAT_USER_ANNOTATION, 50 });
	timeline_thread(timeline, 2, 2)->name = timeline_intern(timeline, "pt_data_worker");
	assert_origin(STEPS_NONE, "");
}

static void an_annotation_around_each_iteration_is_the_step(void **state)
{
	LOOP(1, 1, 5, { "randn", CAT_CPU_OP, 2 }, { "infer", CAT_USER_ANNOTATION, 98 });
	assert_origin(STEPS_FROM_SPAN, "infer");
}

static void a_suggestion_comes_before_inference(void **state)
{
	track_id thread = LOOP(1, 1, 1, { "run", CAT_SCOPE, 5 });

	LOOP(1, 2, 9, { "read", CAT_SCOPE, 900 });
	timeline_suggest_step(timeline, "run");
	assert_origin(STEPS_FROM_MARKERS, "");
	assert_steps(thread, "run scope #0 0+5; ");
}

static void a_marker_comes_before_a_suggestion(void **state)
{
	track_id thread = LOOP(1, 1, 1, { "train", CAT_STEP, 5 }, { "run", CAT_SCOPE, 5 });

	timeline_suggest_step(timeline, "run");
	assert_origin(STEPS_FROM_MARKERS, "");
	assert_steps(thread, "train step #99 0+5; ");
}

static void the_option_comes_before_a_marker(void **state)
{
	track_id thread = LOOP(1, 1, 1, { "train", CAT_STEP, 5 }, { "run", CAT_SCOPE, 5 });

	timeline_set_step(timeline, "run");
	assert_origin(STEPS_FROM_OPTION, "run");
	assert_steps(thread, "run step #0 5+5; ");
}

static void jax_goes_from_one_jitted_call_to_the_next(void **state)
{
	track_id thread = LOOP(1, 1, 3, { JITTED, CAT_SCOPE, 10 }, { JAX_WAIT, CAT_SCOPE, 90 });

	assert_origin(STEPS_FROM_CYCLE, JITTED);
	assert_steps(thread, "step step #0 10+200; step step #1 210+200; ");
}

static void a_rare_wait_for_jax_is_no_step(void **state)
{
	LOOP(1, 1, 5, { JITTED, CAT_SCOPE, 1 }, { JITTED, CAT_SCOPE, 1 }, { JITTED, CAT_SCOPE, 1 },
	     { JAX_WAIT, CAT_SCOPE, 900 });
	assert_origin(STEPS_FROM_CYCLE, JITTED);
}

static void an_annotation_comes_before_a_jitted_call_beside_it(void **state)
{
	LOOP(1, 1, 5, { JITTED, CAT_SCOPE, 1 }, { "train", CAT_USER_ANNOTATION, 90 });
	assert_origin(STEPS_FROM_SPAN, "train");
}

static void a_helpers_brief_burst_is_no_loop(void **state)
{
	LOOP(1, 1, 40, { "get", CAT_SCOPE, 40 }, { "set", CAT_SCOPE, 30 },
	     { "del", CAT_SCOPE, 30 });
	LOOP(1, 2, 4, { "read", CAT_SCOPE, 10 });
	assert_origin(STEPS_NONE, "");
}

#define fresh_test(test) cmocka_unit_test_setup_teardown(test, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		fresh_test(the_repeating_span_keeps_its_category),
		fresh_test(twice_is_no_repetition),
		fresh_test(a_small_part_of_the_work_is_no_step),
		fresh_test(sleeps_and_launches_are_no_steps),
		fresh_test(a_busier_loader_does_not_give_the_steps),
		fresh_test(training_goes_from_one_optimizer_to_the_next),
		fresh_test(inference_repeats_a_sequence_and_not_its_longest_operator),
		fresh_test(layers_are_no_steps_where_nothing_comes_once_a_pass),
		fresh_test(layers_are_no_steps_in_two_passes),
		fresh_test(layers_are_no_steps_beside_an_optimizer),
		fresh_test(the_end_of_an_annotation_that_began_earlier_does_not_hide_the_rest),
		fresh_test(a_few_aten_operators_are_no_step),
		fresh_test(a_data_loaders_batches_are_no_steps),
		fresh_test(an_annotation_around_each_iteration_is_the_step),
		fresh_test(jax_goes_from_one_jitted_call_to_the_next),
		fresh_test(a_rare_wait_for_jax_is_no_step),
		fresh_test(an_annotation_comes_before_a_jitted_call_beside_it),
		fresh_test(a_helpers_brief_burst_is_no_loop),
		fresh_test(a_suggestion_comes_before_inference),
		fresh_test(a_marker_comes_before_a_suggestion),
		fresh_test(the_option_comes_before_a_marker),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
