/*
 * An x86-64 ELF file that a target has mapped. It is untrusted, and may be truncated while it is
 * open, so it is read and never mapped. Addresses are the file's own virtual addresses.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct elf_file;

/* NULL if it is not a 64-bit x86 program or library. The descriptor must outlive the result. */
struct elf_file *elf_file_open(int fd);
void elf_file_close(struct elf_file *file);
Elf *elf_file_handle(const struct elf_file *file);
int elf_file_fd(const struct elf_file *file);

/* False if no loaded segment has the address, or the offset, in the file. */
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address);
/* From a mapping of code that starts at `start` in memory and at `offset` in the file. */
bool elf_file_load_bias(const struct elf_file *file, uint64_t start, uint64_t offset,
			uint64_t *bias);
/* The segment's PF_ flags, or 0 if the file does not hold the address. */
uint32_t elf_file_permissions(const struct elf_file *file, uint64_t address);
/* Returns how many bytes it read, which stop at the end of the segment. */
size_t elf_file_read(const struct elf_file *file, uint64_t address, void *data, size_t size);

bool elf_file_find_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
bool elf_file_has_section(const struct elf_file *file, const char *name);

/* Visits the notes of the loaded segments, which stripping leaves in place. */
typedef void elf_note_visitor(void *context, uint32_t type, const void *data, size_t size,
			      uint64_t data_address);
void elf_file_visit_notes(const struct elf_file *file, const char *owner, elf_note_visitor *visit,
			  void *context);

/* The address of a symbol that the file exports, or 0. */
uint64_t elf_file_find_export(const struct elf_file *file, const char *name);
/* The path of its dynamic loader, for the caller to free, or NULL. */
char *elf_file_interpreter(const struct elf_file *file);
