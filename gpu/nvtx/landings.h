/*
 * Chooses the existing code that a table's slots are pointed at, by reading it.
 *
 * Once NVTX has started, a slot's first-call function only calls what its slot holds, if anything.
 * So that of a call which nobody makes, such as nvtxNameClDeviceA, is a harmless landing for
 * another call, and can be probed. Where that call has a result, the landing's own slot is pointed
 * at code that gives it. Addresses are the file's own.
 */
#pragma once

#include "gpu/nvtx/table.h"

struct landings {
	uint64_t sites[NVTX_CALL_COUNT]; /* where to probe each call's landing */
	const struct nvtx_call *spared;  /* a push that the file never makes, or NULL */
	uint64_t depth;                  /* gives the result of a push or a pop */
	uint64_t zero;                   /* returns 0 */
};

/* Returns NULL, or why the table must be left alone. */
const char *landings_plan(const struct elf_file *file, const struct nvtx_table *table,
			  struct landings *landings);

/* Where to probe a function with its first two arguments still in their registers, or 0. */
uint64_t landings_find_site(const struct elf_file *file, uint64_t function);

/* For the site of an export: fills in the fields that tell its first call, if they can. */
void landings_describe_export(const struct elf_file *file, uint64_t address, union nvtx_site *site);

/* Code that only returns its first argument, and its second. Each is 0 if there is none. */
struct echoes {
	uint64_t of_argument[2];
};

struct echoes landings_find_echoes(const struct elf_file *file);
