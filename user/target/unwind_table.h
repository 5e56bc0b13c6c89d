/* The search table in .eh_frame_hdr, which lists a file's functions by their addresses. */
#pragma once

#include "target/elf_file.h"

struct unwind_table {
	uint64_t base, entries;
	size_t count;
};

/* Both count from the table's base. */
struct unwind_index {
	int32_t code, description;
};

/* False if the file has none in the encoding that every x86-64 linker uses. */
bool unwind_table_find(const struct elf_file *file, struct unwind_table *table);
/* Returns how many it read. */
size_t unwind_table_read(const struct elf_file *file, const struct unwind_table *table,
			 size_t first, size_t count, struct unwind_index *entries);
