/*
 * Finds a file's NVTX table, which no symbol need name. Each slot starts out at a function of its
 * own that looks for a tool, and the first call replaces them all: with NULL, if there is no tool.
 */
#pragma once

#include "gpu/nvtx/calls.h"
#include "target/elf_file.h"

/* A table's bytes. Its pointers are the target's. */
union table_image {
	nvtxGlobals_t globals;
	uint64_t words[sizeof(nvtxGlobals_t) / sizeof(uint64_t)];
};

#define WORD_OF(field) (offsetof(nvtxGlobals_t, field) / sizeof(uint64_t))
#define FIRST_SLOT WORD_OF(nvtxMarkEx_impl_fnptr)

/* Addresses are the file's own. */
struct nvtx_table {
	uint64_t address;
	union table_image fresh; /* as it is before the first call */
};

bool nvtx_table_find(const struct elf_file *file, struct nvtx_table *table);
/* Whether `live` is this table, loaded with this bias: all but its state and slots must match. */
bool nvtx_table_matches(const struct nvtx_table *table, uint64_t bias,
			const union table_image *live);

static inline uint64_t nvtx_slot_address(const struct nvtx_table *table, int slot)
{
	return table->address + (FIRST_SLOT + slot) * sizeof(uint64_t);
}

static inline uint64_t nvtx_first_call(const struct nvtx_table *table, int slot)
{
	return table->fresh.words[FIRST_SLOT + slot];
}
