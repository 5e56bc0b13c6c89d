/*
 * Feeds a stream to yajl, and mends on the way what tools write that is not quite JSON: UTF-16, a
 * byte-order mark, trailing commas, NaN and infinities, and stray backslashes and tabs in strings.
 */
#pragma once

#include <yajl/yajl_parse.h>

#include "importers/import_stream.h"

/* What passes between the feed and yajl's callbacks. */
struct feed_state {
	const char *not_finite; /* "NaN" or "Infinity", while the number 0 stands in for it */
	const char *refusal;    /* the cause, from a callback that returns 0 */
	uint64_t cut_strings;
};

/* Whether the text begins like an object or an array. */
bool feed_looks_like_json(const uint8_t *head, size_t size);
/* An input that ends too soon is no failure here: the callbacks know how far it got. */
int feed_json(struct import_stream *stream, const yajl_callbacks *callbacks, void *context,
	      struct feed_state *state, struct error *error);
