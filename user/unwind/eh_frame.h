/*
 * Finds a function's entry in a file's .eh_frame, and reads only that. libdw would read the whole
 * section, and allocates gigabytes if an entry names a register with a large number.
 */
#pragma once

#include "target/elf_file.h"
#include "unwind/cfi.h"

struct eh_frame;

/* It is quick, unless the file has no search table. The file must outlive it. */
struct eh_frame *eh_frame_new(const struct elf_file *file);
void eh_frame_free(struct eh_frame *frames);
/* Reads it all now, for a caller that later cannot wait for a disk. */
void eh_frame_load(struct eh_frame *frames);
/* False if the address has no entry, or a damaged one. */
bool eh_frame_find(struct eh_frame *frames, uint64_t address, struct frame_rules *rules);
