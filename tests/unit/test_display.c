/* Names and tables on a terminal. */
#include "analysis/columns.h"
#include "analysis/display_name.h"
#include "base/text.h"
#include "tests/unit/unit.h"

static void width_counts_columns(void **state)
{
	assert_int_equal(display_width("née"), 3);
	assert_int_equal(display_width("e\xcc\x81"), 1);
	assert_int_equal(display_width("日本🙂"), 6);
}

static void long_names_lose_the_least_telling_part_first(void **state)
{
	const char *name = "lib::Table<std::pair<int, long>>::insert(char const*, int) const";

	assert_owned_text(display_name(name, 64), name);
	assert_owned_text(display_name(name, 50),
			  "lib::Table<...>::insert(char const*, int) const");
	assert_owned_text(display_name(name, 40), "lib::Table<...>::insert(...) const");
	assert_owned_text(display_name("<frozen importlib._bootstrap>", 21),
			  "<froze...._bootstrap>");
	assert_owned_text(display_name("one::two::three::four::five", 18), "one::...four::five");
	assert_owned_text(display_name("Box<int, int, int>::operator<<(Box<long, long>)", 32),
			  "Box<...>::operator<<(Box<...>)");
}

static void any_name_fits_and_stays_valid(void **state)
{
	static const char *const parts[] = { "<",  ">",        "(",    ")",    "operator",
					     "日", "\xcc\x81", "\033", "\xff", "abc" };
	uint64_t seed = 1;

	for (int round = 0; round < 5000; round++) {
		char name[512] = "", *end = name;
		size_t width = 8 + random_below(&seed, 30);

		for (uint64_t left = random_below(&seed, 40); left; left--)
			end = stpcpy(end, parts[random_below(&seed, ARRAY_SIZE(parts))]);

		char *shown = display_name(name, width);

		assert_true(display_width(shown) <= width);
		assert_true(text_is_utf8(shown, strlen(shown)));
		assert_lacks(shown, "\033");
		free(shown);
	}
}

static void columns_line_up(void **state)
{
	struct columns table = { 0 }, empty = { 0 };
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	columns_define(&empty, "Unused");
	columns_finish(&empty, out);
	columns_define(&table, "<Name|N|<");
	columns_add_name(&table, "日本語", 20);
	columns_add_format(&table, "%d", 100);
	columns_add(&table, "");
	columns_add_name(&table, "é\n", 20);
	columns_add(&table, "1");
	columns_add(&table, "note");
	columns_finish(&table, out);
	fclose(out);
	assert_owned_text(text, "\n"
				"Name      N\n"
				"日本語  100\n"
				"é\\x0a     1  note\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(width_counts_columns),
		cmocka_unit_test(long_names_lose_the_least_telling_part_first),
		cmocka_unit_test(any_name_fits_and_stays_valid),
		cmocka_unit_test(columns_line_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
