#include "sources/python/lines.h"

#define NO_LINE_3_10 (-128)

/* From 3.11, an entry starts with a byte that has this bit, its form and its length. */
#define ENTRY_START 0x80
#define FORM_ONE_LINE 10 /* to 12: the line rises by 0, 1 or 2 */
#define FORM_NO_COLUMNS 13
#define FORM_LONG 14
#define FORM_NO_LINE 15

static uint32_t valid_line(int64_t line)
{
	return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

/* Each pair says how many bytes of code it covers, and how the line changes. */
static uint32_t find_in_pairs(const struct line_table *table, int64_t offset)
{
	int64_t line = table->first_line, end = 0;

	for (size_t i = 0; i + 1 < table->size; i += 2) {
		int change = table->bytes[i + 1] - (table->bytes[i + 1] > INT8_MAX ? 256 : 0);

		end += table->bytes[i];
		line += change == NO_LINE_3_10 ? 0 : change;
		if (offset < end)
			return change == NO_LINE_3_10 ? 0 : valid_line(line);
	}
	return 0;
}

/* Six bits to a byte, the lowest first, and the sign in the lowest of all. */
static int64_t read_change(const struct line_table *table, size_t at)
{
	int64_t value = 0;

	for (unsigned shift = 0; at < table->size && shift < 36; shift += 6) {
		value |= (int64_t)(table->bytes[at] & 0x3f) << shift;
		if (!(table->bytes[at++] & 0x40))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

static uint32_t find_in_entries(const struct line_table *table, int64_t instruction)
{
	int64_t line = table->first_line, end = 0;

	for (size_t i = 0; i + 1 < table->size; i++) {
		if (!(table->bytes[i] & ENTRY_START))
			continue;

		unsigned form = table->bytes[i] >> 3 & 0xf;

		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += read_change(table, i + 1);
		else if (form >= FORM_ONE_LINE && form != FORM_NO_LINE)
			line += form - FORM_ONE_LINE;
		end += (table->bytes[i] & 7) + 1;
		if (instruction < end)
			return form == FORM_NO_LINE ? 0 : valid_line(line);
	}
	return 0;
}

uint32_t line_table_find(const struct line_table *table, int32_t instruction)
{
	if (instruction < 0)
		return valid_line(table->first_line);
	return table->minor == 10 ? find_in_pairs(table, instruction * 2LL)
				  : find_in_entries(table, instruction);
}
