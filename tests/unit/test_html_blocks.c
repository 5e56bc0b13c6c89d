/* What the size of the HTML page rests on: no track and no name takes more than its bytes. */
#include "analysis/html/blocks.h"
#include "unit.h"

#define SPANS 20000
#define LARGEST_LABEL 99999

/* Spans of every size and in too many lanes. Those beyond the rows overlap each other. */
static uint64_t add_spans(struct blocks *blocks, uint64_t duration, uint32_t lanes)
{
	uint64_t seed = duration + lanes, stride = duration / SPANS, longest = 0;

	for (uint64_t i = 0; i < SPANS; i++) {
		uint64_t length = stride >> random_below(&seed, 20);
		struct block span = { i * stride, i * stride + length, .name = i % 3 };
		uint32_t lane = (uint32_t)random_below(&seed, lanes);

		if (lane >= BLOCK_LANES && i < SPANS - 3)
			span.end += 2 * stride;
		longest = span.end - span.start > longest ? span.end - span.start : longest;
		blocks_add(blocks, lane, (uint32_t)random_below(&seed, 2), i % 3, &span);
	}
	blocks_fit(blocks);
	return longest;
}

static void check_track(uint64_t duration, uint32_t lanes, size_t budget)
{
	struct focus focus = { { { 0, duration },
				 { duration / 3, duration / 3 + duration / 50 },
				 { duration / 2, duration / 2 + duration / 1000 } } };
	struct writer out = WRITER_IN_MEMORY;
	struct blocks blocks;
	uint64_t count = 0, longest = 0;

	blocks_init(&blocks, &focus, budget);

	uint64_t longest_added = add_spans(&blocks, duration, lanes);

	for (block_row *row = blocks.rows; row < blocks.rows + BLOCK_ROWS; row++) {
		vec_for_each(block, row) {
			assert_true(block == row->items || block[-1].end <= block->start);
			assert_true(block->ns[0] + block->ns[1] + block->ns[2] <=
				    block->end - block->start);
			count += block->count;
			longest = block->longest > longest ? block->longest : longest;
			block->label = LARGEST_LABEL;
		}
		blocks_write_row(row, true, &out);
	}
	assert_int_equal(count, SPANS);
	assert_int_equal(longest, longest_added);
	assert_in_range(out.used, 1, budget);
	writer_free(&out);
	blocks_free(&blocks);
}

static void a_track_fits_its_bytes_and_loses_no_span(void **state)
{
	static const uint64_t durations[] = { 10UL * SPANS, 1ULL << 34, UINT64_MAX };
	static const uint32_t lanes[] = { 1, 20, 100 };

	for (size_t i = 0; i < ARRAY_SIZE(durations); i++)
		for (size_t j = 0; j < ARRAY_SIZE(lanes); j++) {
			check_track(durations[i], lanes[j], BLOCKS_LEAST_BUDGET);
			check_track(durations[i], lanes[j], 100000);
		}
}

static void the_size_of_a_number_is_never_underestimated(void **state)
{
	for (uint64_t power = 1; power; power *= 2) {
		struct writer out = WRITER_IN_MEMORY;
		uint64_t largest = power + (power - 1);

		data_null(&out, NULL);
		data_uint(&out, NULL, largest);
		assert_in_range(data_uint_size(largest), out.used - strlen("null"), LONGEST_UINT);
		writer_free(&out);
	}
}

static void a_name_is_bounded_whatever_its_characters(void **state)
{
	/* U+0301 has no width. */
	static const char *const units[] = { "<",        "\"",
					     "\x01",     "\xf0\x9f\x94\xa5",
					     "\xcc\x81", "<\xcc\x81\xcc\x81\xcc\x81\xcc\x81" };

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		struct writer name = WRITER_IN_MEMORY, out = WRITER_IN_MEMORY;

		for (int copies = 0; copies < 5000; copies++)
			writer_puts(&name, units[i]);
		writer_put(&name, "", 1);
		data_name(&out, NULL, (char *)name.bytes, TITLE_WIDTH);
		assert_in_range(out.used, TITLE_WIDTH, LONGEST_NAME(TITLE_WIDTH));
		assert_null(memchr(out.bytes, '<', out.used));
		writer_free(&name);
		writer_free(&out);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_track_fits_its_bytes_and_loses_no_span),
		cmocka_unit_test(the_size_of_a_number_is_never_underestimated),
		cmocka_unit_test(a_name_is_bounded_whatever_its_characters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
