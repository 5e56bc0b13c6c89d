/* Finds out what one capture is, reading as little of a large one as it can. */
#pragma once

#include "analysis/digest.h"

enum entry_state {
	ENTRY_OK,
	ENTRY_RECORDING,
	ENTRY_TRUNCATED,
	ENTRY_DAMAGED,
	ENTRY_UNREADABLE,
	ENTRY_NEWER,
};

struct entry {
	char *path; /* of the folder or the file, as `report` takes it */
	enum entry_state state;
	char *problem; /* NULL if there is none */
	bool has_size;
	uint64_t size; /* of the capture file */
	uint64_t modified_unix_ns;
	bool verified; /* every byte was read */
	struct digest digest;
};

/* False if `path` is neither a capture nor a folder with one. `thorough` analyzes any. */
bool entry_read(struct entry *entry, const char *path, bool thorough);
void entry_free(struct entry *entry);
