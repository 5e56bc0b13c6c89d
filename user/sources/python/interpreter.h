/* Recognizes CPython, in a program or in libpython, from what the file exports. */
#pragma once

#include "target/mappings.h"

/* Addresses are the file's own. */
struct python_interpreter {
	unsigned major, minor; /* 0 if it is older than 3.10 */
	char version[16];      /* "3.12.4", or "3.10", which does not export its patch level */
	bool free_threaded;
	bool debug;
	uint64_t runtime, code_type, type_type;
	uint64_t loop, loop_size; /* the evaluation loop */
};

/* False if the file holds no interpreter. That takes one look in its hash table. */
bool python_interpreter_find(const struct mapped_file *file, struct python_interpreter *found);
