/* Symbol tables that were stripped from a file and are kept elsewhere. */
#pragma once

#include "symbols/matcher.h"

struct debuginfod;

struct debug_places {
	const string_list *folders;    /* the user's */
	struct debuginfod *debuginfod; /* NULL unless the user asked for it */
	uint64_t checksummed;          /* bytes so far */
};

/* Offers the symbols of the first debug file that belongs to `file`, which `process` has at `path`.
 */
void debug_files_offer(struct debug_places *places, const struct elf_file *file, const char *path,
		       const struct symbol_process *process, struct matcher *matcher);
/* MiniDebugInfo: a compressed table of the functions that .dynsym lacks. */
void debug_files_offer_embedded(const struct elf_file *file, struct matcher *matcher);
