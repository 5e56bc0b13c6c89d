/* What a reader of another tool's traces gives the table in import.c. */
#pragma once

#include "importers/import_stream.h"
#include "timeline/timeline.h"

struct importer {
	const char *format; /* for timeline_info.format */
	/* By its first IMPORT_STREAM_WINDOW bytes; there are fewer only if that is all of it. */
	bool (*claims)(const uint8_t *head, size_t size);
	/* Fills a new timeline and its info, from the stream's first byte on. The caller seals it.
	 */
	int (*read)(struct import_stream *stream, struct timeline *timeline, struct error *error);
};
