/* From an instruction to its line, by a code object's table. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct line_table {
	unsigned minor; /* the format changed with 3.11 */
	int32_t first_line;
	const uint8_t *bytes;
	size_t size;
};

/* 0 if the instruction has no line, or the table ends before it. */
uint32_t line_table_find(const struct line_table *table, int32_t instruction);
