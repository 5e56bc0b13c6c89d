/* Placing and naming Python frames, in the cases that a live interpreter seldom shows. */
#include "unit.h"

#include <stdio.h>

#include "sources/python/interleave.h"

#define CODE(n) (PYTHON_CODE_BIT | (n))
#define LOOP_IP 0x5000

static void add_text(struct code_catalog *catalog, uint64_t code, enum python_part which,
		     const char *text, uint32_t missing)
{
	struct python_code_part part = { code, strlen(text) + missing, 0, strlen(text), 1, which, 1,
					 12 };

	memcpy(part.bytes, text, part.size);
	code_catalog_add(catalog, &part, sizeof(part));
}

static int set_up(void **state)
{
	*state = code_catalog_new();
	add_text(*state, CODE(1), PYTHON_PART_NAME, "inner", 0);
	add_text(*state, CODE(2), PYTHON_PART_NAME, "caf\xe9", 9);
	add_text(*state, CODE(3), PYTHON_PART_NAME, "has no file", 0);
	add_text(*state, CODE(1), PYTHON_PART_FILE, "a.py", 0);
	add_text(*state, CODE(2), PYTHON_PART_FILE, "a.py", 0);
	return 0;
}

static int tear_down(void **state)
{
	code_catalog_free(*state);
	return 0;
}

static void assert_merged(struct code_catalog *catalog, const struct python_stack *stack,
			  const char *wanted)
{
	unwound_list frames = { 0 };
	char text[256] = "";

	vec_push(&frames, (struct unwound_frame){ FRAME_KERNEL, .function = "kernel" });
	vec_push(&frames, (struct unwound_frame){ FRAME_NATIVE, .stack_low = 100, .stack_high = 200,
						  .function = "leaf" });
	vec_push(&frames, (struct unwound_frame){ FRAME_NATIVE, LOOP_IP, .stack_low = 200,
						  .stack_high = 300, .function = "loop" });
	vec_push(&frames, (struct unwound_frame){ FRAME_GAP, .function = "gap" });
	python_interleave(stack, catalog, &frames);
	vec_for_each(frame, &frames)
		snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s;", frame->function);
	assert_string_equal(text, wanted);
	vec_free(&frames);
}

static void frames_that_were_not_reached_go_beyond_the_gap(void **state)
{
	struct python_stack stack = { .count = 2,
				      .frames = { { CODE(1), 200 }, { CODE(2), 900 } } };

	assert_merged(*state, &stack, "kernel;leaf;inner;gap;café...;");
}

static void frames_whose_loop_is_not_found_keep_their_depth(void **state)
{
	struct python_stack stack = { .count = 2, .frames = { { CODE(1), 50 }, { CODE(2), 250 } } };

	assert_merged(*state, &stack, "kernel;inner;leaf;café...;gap;");
}

static void a_walk_that_found_no_address_takes_the_next_loop(void **state)
{
	struct python_stack stack = { .loop = { LOOP_IP, 1 },
				      .count = 2,
				      .frames = { { CODE(1) }, { PYTHON_GAP_TOO_DEEP } } };

	assert_merged(*state, &stack, "kernel;leaf;inner;[more Python frames];gap;");
}

static void code_that_did_not_come_whole_has_no_name(void **state)
{
	struct python_stack stack = { .count = 1, .frames = { { CODE(3), 299 } } };
	struct code_place place;

	assert_merged(*state, &stack, "kernel;leaf;[unreadable Python frames];gap;");
	assert_true(code_catalog_find(*state, &(struct python_frame){ CODE(1) }, &place));
	assert_int_equal(place.line, 0);
	assert_false(code_catalog_has(*state, CODE(1)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_that_were_not_reached_go_beyond_the_gap),
		cmocka_unit_test(frames_whose_loop_is_not_found_keep_their_depth),
		cmocka_unit_test(a_walk_that_found_no_address_takes_the_next_loop),
		cmocka_unit_test(code_that_did_not_come_whole_has_no_name),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
