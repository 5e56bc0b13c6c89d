/* Finds the copy of TraceMe's recorder that a library has. */
#pragma once

#include "agent/traceme/settings.h"
#include "target/mappings.h"

struct traceme_library {
	const struct mapped_file *file;
	struct traceme_settings settings; /* without what depends on the process */
	const char *lacking;              /* the first symbol that the agent misses, or NULL */
	uint64_t probe_offset;            /* of Record in the file, or 0 */
};

/* For the caller to free. NULL, at no cost, unless the file is named like one that has a copy. */
struct traceme_library *traceme_library_inspect(const struct mapped_file *file);
