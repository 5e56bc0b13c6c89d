/* The buffer, and the JSON and protobuf writers over it. */
#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/memory.h"
#include "exporters/json.h"
#include "exporters/protobuf.h"
#include "tests/unit/unit.h"

static char *take_text(struct writer *out)
{
	char *text = xstrndup((char *)out->bytes, out->used);

	writer_free(out);
	return text;
}

#define assert_json(write, value, wanted)                   \
	do {                                                \
		struct writer out = WRITER_IN_MEMORY;       \
		write(&out, value);                         \
		assert_owned_text(take_text(&out), wanted); \
	} while (0)

static void json_integers(void **state)
{
	assert_json(json_uint, 0, "0");
	assert_json(json_uint, 9999999999999999999ULL, "9999999999999999999");
	assert_json(json_uint, 10000000000000000000ULL, "10000000000000000000");
	assert_json(json_uint, UINT64_MAX, "18446744073709551615");
	assert_json(json_int, -1, "-1");
	assert_json(json_int, INT64_MIN, "-9223372036854775808");
	assert_json(json_microseconds, 7, "0.007");
	assert_json(json_microseconds, 1001, "1.00100000000001");
	assert_json(json_microseconds, 1500, "1.500");
	assert_json(json_microseconds, UINT64_MAX, "18446744073709551.615");
}

static void json_doubles_are_short(void **state)
{
	assert_json(json_double, 0, "0");
	assert_json(json_double, 100, "100");
	assert_json(json_double, -0.1, "-0.1");
	assert_json(json_double, 12.000125, "12.000125");
	assert_json(json_double, 1e16, "1.0000000000000000e+16");
	assert_json(json_double, NAN, "\"NaN\"");
	assert_json(json_double, -INFINITY, "\"-Infinity\"");
}

static void assert_reads_back(double value)
{
	struct writer out = WRITER_IN_MEMORY;

	json_double(&out, value);

	char *text = take_text(&out), *end;

	if (strtod(text, &end) != value || *end)
		fail_msg("%a became %s", value, text);
	free(text);
}

static void json_doubles_read_back_exactly(void **state)
{
	uint64_t seed = 1;

	assert_reads_back(-DBL_MAX);
	assert_reads_back(DBL_TRUE_MIN);
	for (int i = 0; i < 20000; i++) {
		double whole = (double)random_below(&seed, 1ULL << 40);

		assert_reads_back(whole / 1000);
		assert_reads_back(-whole / 1e6);
		assert_reads_back(ldexp(whole, (int)random_below(&seed, 200) - 120));
	}
}

static void json_strings(void **state)
{
	assert_json(json_text, "", "\"\"");
	assert_json(json_text, "plain ~", "\"plain ~\"");
	assert_json(json_text, "a\"b", "\"a\\\"b\"");
	assert_json(json_text, "a\\b", "\"a\\\\b\"");
	assert_json(json_text, "\n", "\"\\u000a\"");
	assert_json(json_text, "\xff\xc3\xa9", "\"\xef\xbf\xbd\xc3\xa9\"");
}

static void protobuf_fields(void **state)
{
	static const char wanted[] = "\x08\x00"
				     "\xa8\x07\x96\x01"
				     "\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
				     "\x19\0\0\0\0\0\0\xf0\x3f"
				     "\x22\x02hi";
	struct writer out = WRITER_IN_MEMORY;

	pb_int(&out, 1, 0);
	pb_int(&out, 117, 150);
	pb_int(&out, 2, -1);
	pb_double(&out, 3, 1);
	pb_text(&out, 4, "hi");
	assert_int_equal(out.used, sizeof(wanted) - 1);
	assert_memory_equal(out.bytes, wanted, out.used);
	writer_free(&out);
}

/* Steps into the message at *at, which must reach exactly to `end`. */
static void enter_message(const uint8_t **at, const uint8_t *end, uint32_t field)
{
	uint64_t tag, length;

	assert_true(varint_get(at, end, &tag));
	assert_true(varint_get(at, end, &length));
	assert_int_equal(tag, field << 3 | PB_LENGTH);
	assert_int_equal(length, end - *at);
}

static void put_counting(struct writer *out, size_t size)
{
	for (size_t i = 0; i < size; i++)
		writer_put(out, &(uint8_t){ (uint8_t)i }, 1);
}

static void assert_nested_counting(const uint8_t *at, const uint8_t *end, size_t size)
{
	enter_message(&at, end, 1);
	enter_message(&at, end, 2);
	assert_int_equal(end - at, size);
	for (size_t i = 0; i < size; i++)
		assert_int_equal(at[i], (uint8_t)i);
}

static void nested_messages_of_each_length_of_length(void **state)
{
	static const size_t sizes[] = { 0, 125, 126, 127, 128, 16383, 16384, 1 << 21 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct writer out = WRITER_IN_MEMORY;
		size_t outer = pb_begin(&out, 1), inner = pb_begin(&out, 2);

		put_counting(&out, sizes[i]);
		pb_end(&out, inner);
		pb_end(&out, outer);
		assert_nested_counting(out.bytes, out.bytes + out.used, sizes[i]);
		writer_free(&out);
	}
}

static void large_messages_are_patched_in_the_file_or_the_buffer(void **state)
{
	struct writer out = { .fd = memfd_create("message", 0) };
	uint8_t file[1024];
	uint64_t outer = pb_begin_large(&out, 1);

	writer_flush(&out);

	uint64_t inner = pb_begin_large(&out, 2);

	put_counting(&out, 300);
	pb_end_large(&out, inner);
	pb_end_large(&out, outer);
	assert_int_equal(writer_flush(&out), 0);
	assert_nested_counting(file, file + io_read_at(out.fd, file, sizeof(file), 0), 300);
	close(out.fd);
	writer_free(&out);
}

static void a_failure_sticks_and_memory_stays_bounded(void **state)
{
	struct writer out = { .fd = open("/dev/full", O_WRONLY) };

	for (int i = 0; i < 1000000; i++) {
		pb_int(&out, 1, i);
		writer_end_record(&out);
	}
	assert_int_equal(out.failure, -ENOSPC);
	assert_in_range(out.capacity, 1, 3 * WRITER_FLUSH_SIZE);
	close(out.fd);
	assert_int_equal(writer_flush(&out), -ENOSPC);
	writer_free(&out);
}

static void the_limit_may_be_reached_but_not_passed(void **state)
{
	struct writer out = { .fd = open("/dev/null", O_WRONLY), .limit = 10 };

	put_counting(&out, 10);
	assert_int_equal(writer_flush(&out), 0);
	put_counting(&out, 1);
	assert_int_equal(writer_flush(&out), -EOVERFLOW);
	close(out.fd);
	writer_free(&out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(json_integers),
		cmocka_unit_test(json_doubles_are_short),
		cmocka_unit_test(json_doubles_read_back_exactly),
		cmocka_unit_test(json_strings),
		cmocka_unit_test(protobuf_fields),
		cmocka_unit_test(nested_messages_of_each_length_of_length),
		cmocka_unit_test(large_messages_are_patched_in_the_file_or_the_buffer),
		cmocka_unit_test(a_failure_sticks_and_memory_stays_bounded),
		cmocka_unit_test(the_limit_may_be_reached_but_not_passed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
