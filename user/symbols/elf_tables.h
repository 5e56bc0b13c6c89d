/* An ELF file's tables, read a piece at a time: TensorFlow's take hundreds of megabytes. */
#pragma once

#include "symbols/matcher.h"

/* SHT_SYMTAB or SHT_DYNSYM. `type` is an STT_ value, or STT_NOTYPE for code of every type. */
void elf_offer_symbols(const struct elf_file *file, uint32_t table_type, int type,
		       struct matcher *matcher);
/* False if .dynsym has no such entry. */
bool elf_dynamic_name(const struct elf_file *file, uint32_t index, char name[LONGEST_LINKER_NAME]);

/* The relocations that the loader applies. */
typedef void elf_relocation_visitor(void *context, const Elf64_Rela *relocation);
void elf_visit_relocations(const struct elf_file *file, elf_relocation_visitor *visit,
			   void *context);

/* Returns how many bytes it read from the start of the section: 0 if there is none. */
size_t elf_read_section(const struct elf_file *file, const char *name, void *data, size_t size);
