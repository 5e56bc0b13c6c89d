/* Reads the values of one recorded call, by their places in the table. */
#pragma once

#include <stddef.h>

#include "gpu/calls/table.h"

struct values {
	const struct call *call;
	const struct gpu_call *record; /* whole */
};

/* False if the record is too short for the words that it claims. */
bool values_fit(const struct gpu_call *record, size_t size);
bool values_succeeded(struct values values);
/* False if the call has none, if it was not read, or if it is an output of a call that failed. */
bool values_get(struct values values, place at, uint64_t *value);
bool values_bytes(struct values values, uint64_t *bytes);

struct element_type {
	const char *name;
	unsigned bytes;
};

/* NULL if it is not known. */
const struct element_type *values_element_type(struct values values);
