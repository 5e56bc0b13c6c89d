/* The functions that a file defines and the ones that it imports. Addresses are the file's own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/vec.h"
#include "target/elf_file.h"

struct symbol {
	uint64_t address;
	uint64_t size;    /* 0 if it is not known */
	const char *name; /* the linker's, without a version; valid until symbols_free */
	bool indirect;    /* an IFUNC: the address is that of its resolver */
	bool exported;
};

struct symbols;

/* Reads .symtab, .dynsym and the host's separate debug file. `file` must outlive the result. */
struct symbols *symbols_load(const struct elf_file *file);
/* Reads .dynsym alone, which is much quicker in a large file. */
struct symbols *symbols_load_exports(const struct elf_file *file);
void symbols_free(struct symbols *symbols);

/* By address. Of the names for one address, the one that people know best comes first. */
size_t symbols_count(const struct symbols *symbols);
const struct symbol *symbols_at(const struct symbols *symbols, size_t index);
/* That order, of two struct symbol. */
int symbols_compare(const void *left, const void *right);
/* .symtab spells a versioned symbol as name@VERSION or name@@VERSION. */
size_t symbols_length_without_version(const char *name);
/* The function that holds the address, or NULL. */
const struct symbol *symbols_around(const struct symbols *symbols, uint64_t address);
/* By its exact linker name, or NULL. It looks at every symbol. */
const struct symbol *symbols_named(const struct symbols *symbols, const char *name);
/* False if only the exported functions are known. */
bool symbols_complete(const struct symbols *symbols);

/* Appends copies of the names in the dynamic section with this tag: DT_NEEDED or DT_SONAME. */
void symbols_libraries(const struct symbols *symbols, int64_t tag, string_list *names);
bool symbols_imports(const struct symbols *symbols, const char *name);
/* The name of what the loader puts in this slot of the global offset table, or NULL. */
const char *symbols_slot_name(struct symbols *symbols, uint64_t slot);

/* Shows each place where the loader stores one of the file's own addresses. */
typedef void pointer_visitor(void *context, uint64_t place, uint64_t address);
void symbols_visit_pointers(const struct symbols *symbols, pointer_visitor *visit, void *context);

/* Shows each named entry of SHT_DYNSYM or SHT_SYMTAB, of any type, and keeps nothing. */
typedef void symbol_visitor(void *context, const char *name, const GElf_Sym *entry);
void symbols_visit(const struct elf_file *file, uint32_t table_type, symbol_visitor *visit,
		   void *context);
