/* Symbol tables that were stripped from a file and are kept elsewhere. */
#pragma once

#include "symbols/matcher.h"

struct debuginfod;

struct debug_places {
	const string_list *folders;    /* the user's */
	int root;                      /* the target's, or -1 */
	struct debuginfod *debuginfod; /* NULL unless the user asked for it */
};

/* Offers the symbols of the first debug file that belongs to `file`, which is at `path`. */
void debug_files_offer(const struct debug_places *places, const struct elf_file *file,
		       const char *path, struct matcher *matcher);
/* MiniDebugInfo: a compressed table of the functions that .dynsym lacks. */
void debug_files_offer_embedded(const struct elf_file *file, struct matcher *matcher);
