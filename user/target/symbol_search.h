/* Finds a few symbols in a huge file, without loading its tables or sorting them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "target/elf_file.h"

/*
 * Fills `symbols` with the definitions of these linker names, from .symtab or else .dynsym. One
 * that is missing gets the address 0. Each name must contain `clue`, and few other names should.
 */
void symbol_search(const struct elf_file *file, const char *clue, const char *const *names,
		   size_t count, Elf64_Sym *symbols);
