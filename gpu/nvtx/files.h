/* What a program or library has to do with NVTX. */
#pragma once

#include "base/table.h"
#include "gpu/nvtx/landings.h"
#include "target/mappings.h"

enum file_role {
	FILE_TABLE,   /* it was built with NVTX 3's headers */
	FILE_EXPORTS, /* it has NVTX's calls as functions, as libnvToolsExt does */
	FILE_LIBRARY, /* ebprof's own */
};

/* Addresses are the file's own. */
struct nvtx_file {
	const struct mapped_file *mapped;
	enum file_role role;

	struct nvtx_table table;
	bool planned;
	const char *problem;
	struct landings landings; /* of exports, only the sites: 0 for a call that it lacks */

	uint64_t probe, root; /* of the library */
};

/* NULL if it has no NVTX. The caller frees it. */
struct nvtx_file *nvtx_file_inspect(const struct mapped_file *mapped);
/* Fills in a table's landings, which takes reading the code. Returns NULL, or why it has none. */
const char *nvtx_file_plan(struct nvtx_file *file);

/* What the process's C library offers, at the process's addresses. `known` is a cache. */
struct echoes nvtx_process_echoes(pid_t pid, const mapping_list *mappings, struct table *known);
#define ECHO_CACHE TABLE_OF(uint32_t, struct echoes)

bool nvtx_file_is(const struct mapped_file *mapped, const char *prefix);
