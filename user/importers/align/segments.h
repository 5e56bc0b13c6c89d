/* Finds the TCP segments that one capture saw leave, and another or the same saw arrive. */
#pragma once

#include "importers/align/leaf.h"

struct sighting {
	uint64_t id;
	double time; /* as its leaf is placed so far */
	uint32_t leaf;
	bool is_sent;
};

typedef void segment_visitor(void *context, const struct sighting *sent,
			     const struct sighting *got);

int segments_visit(const struct leaf *leaves, size_t count, segment_visitor *visit, void *context,
		   struct error *error);
