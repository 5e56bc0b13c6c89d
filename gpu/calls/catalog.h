/* The traced functions that a file defines, and where each can be probed. */
#pragma once

#include "gpu/calls/table.h"
#include "target/mappings.h"
#include "target/planner.h"

struct traced_function {
	char *symbol;
	union gpu_site site;
	struct call_plan plan;
	const char *problem; /* NULL, or why it cannot be probed */
	bool may_throw;      /* an exception may leave it, which a return probe would make fatal */
};

struct catalog {
	const struct mapped_file *file;
	VEC(struct traced_function) functions;
	unsigned major;      /* of its CUDA runtime, or 0 */
	bool hidden_runtime; /* it has its own CUDA runtime, without symbols */

	/* Set when it is first probed. */
	bool numbered, has_return_probes;
};

/* What a file's symbols say about it. */
struct survey {
	uint64_t sources; /* a bit for each whose calls it defines */
	bool throws;
	bool may_have_runtime; /* the CUDA runtime imports dlvsym, and little else does */
	bool has_runtime, has_driver, imports_runtime, imports_nccl;
	unsigned major;
};

/* The sources are shown each file in turn, and share one reading of its tables. Zeroed at first. */
struct surveys {
	const struct mapped_file *file;
	struct survey exports, all;
	bool has_all;
};

/* NULL if the file has nothing for this source. That is found out quickly. */
struct catalog *call_catalog_new(const struct mapped_file *file, enum source_id source,
				 struct surveys *last);
void call_catalog_free(struct catalog *catalog);
