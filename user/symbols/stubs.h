/* Code that has no symbol of its own, and is named by a jump or by its place. */
#pragma once

#include "symbols/matcher.h"

/* The stubs of the procedure linkage table, as "memcpy@plt". */
void stubs_offer_plt(const struct elf_file *file, struct matcher *matcher);
/* Where an exported function is only a jump, what it jumps to gets its name. For the vdso. */
void stubs_offer_bodies(const struct elf_file *file, struct matcher *matcher);
/* What is left, as "libz.so.1+0x4970": where its function starts, so that its samples add up. */
void stubs_offer_places(const struct elf_file *file, const char *name, struct matcher *matcher);
