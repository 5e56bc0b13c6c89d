/* Which of NVTX's calls a file's own code makes. */
#pragma once

#include "gpu/nvtx/table.h"
#include "target/code_x86_64.h"

/* Gets the file's code in chunks that overlap by a few bytes, until it returns true. */
typedef bool code_visitor(void *context, const uint8_t *bytes, size_t size, uint64_t address);
/* Returns how much code there is, or 0 if that is more than `most`: then it reads none. */
uint64_t usage_visit_code(const struct elf_file *file, uint64_t most, code_visitor *visit,
			  void *context);

/* A push that the file never makes, or NULL if none can be shown. */
const struct nvtx_call *usage_find_unused(const struct elf_file *file,
					  const struct nvtx_table *table);
