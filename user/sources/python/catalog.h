/* The code objects that frames have been seen in, by their digests. Any thread may use it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/python.h"

struct code_catalog;

/* The texts are UTF-8, and last as long as the catalog. */
struct code_place {
	const char *function, *file;
	uint32_t line, first_line; /* 0 if unknown */
};

struct code_catalog *code_catalog_new(void);
void code_catalog_free(struct code_catalog *catalog);

/* Repeats are dropped, and so is everything once it is full. */
void code_catalog_add(struct code_catalog *catalog, const struct python_code_part *part,
		      size_t size);
/* Whether no part of this code is still wanted. */
bool code_catalog_has(struct code_catalog *catalog, uint64_t code);
/* False if its names have not come. */
bool code_catalog_find(struct code_catalog *catalog, const struct python_frame *frame,
		       struct code_place *place);
