/* JSON values that many places refer to by number. Each is written once. */
#pragma once

#include "analysis/html/data.h"
#include "base/table.h"

#define NOT_IN_GLOSSARY UINT32_MAX

struct glossary {
	struct writer entries;
	struct table numbers; /* by the hash of an entry's bytes */
	size_t kept_until;
};

void glossary_init(struct glossary *glossary);
/*
 * Call after writing one value to `entries`. Returns its number, or that of an equal one. A new
 * one is paid for out of `*budget`, and is NOT_IN_GLOSSARY if that is too little.
 */
uint32_t glossary_keep(struct glossary *glossary, size_t *budget);
/* Writes the array of them all, and frees the glossary. */
void glossary_finish(struct glossary *glossary, struct writer *out, const char *key);
