/* The entries in a record of TraceMe's events, which are untrusted. */
#pragma once

#include <stddef.h>

#include "bpf/traceme.h"

/* NULL unless a whole one is `at` bytes into the record. */
static inline const struct traceme_entry *traceme_entry_at(const struct record_header *record,
							   size_t size, size_t at)
{
	const struct traceme_entry *entry = (const void *)((const char *)record + at);

	if (at > size || size - at < sizeof(*entry) || entry->length > TRACEME_MAX_NAME ||
	    size - at < traceme_entry_bytes(entry) || entry->name_back > at ||
	    (entry->name_back && entry->name_back < entry->length))
		return NULL;
	return entry;
}

static inline const char *traceme_entry_text(const struct traceme_entry *entry)
{
	return entry->name_back ? (const char *)entry - entry->name_back
				: (const char *)(entry + 1);
}
