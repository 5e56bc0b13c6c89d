/*
 * Finds the best symbol for each address of a batch while the symbols stream past, so that memory
 * follows the size of the batch and not that of a symbol table.
 */
#pragma once

#include "symbols/symbolizer.h"
#include "target/symbols.h"

/* A linker's name that is longer is cut. */
#define LONGEST_LINKER_NAME 8192

struct match {
	uint64_t address;
	size_t index;         /* in the batch */
	struct symbol symbol; /* its name is NULL until there is one */
	const char *module;
	const char *suffix; /* follows the demangled name */
};

struct matcher {
	VEC(struct match) matches; /* by address */
	size_t unnamed;
	uint64_t effort;
	bool last_wins; /* and not the innermost */
};

void matcher_init(struct matcher *matcher, const uint64_t *addresses, size_t count);
void matcher_free(struct matcher *matcher);

/* Whether any address is in the extent, so that its name is worth reading. */
bool matcher_wants(const struct matcher *matcher, uint64_t start, uint64_t size);
/* The name is copied. `module` and `suffix` are not, and may be NULL. */
void matcher_offer(struct matcher *matcher, const struct symbol *symbol, const char *module,
		   const char *suffix);

/* Shows the batch's visitor each address that has a name, and frees the matcher. */
void matcher_finish(struct matcher *matcher, const struct address_batch *batch);
