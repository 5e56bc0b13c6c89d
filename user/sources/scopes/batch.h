/* Parses the records of one batch, as <ebprof/detail/layout.h> describes them. They are untrusted.
 */
#pragma once

#include <ebprof/detail/layout.h>

#include "timeline/timeline.h"

struct batch_name {
	name_id category, name;
};

struct batch_parser {
	struct timeline *timeline;
	const uint8_t *first, *at, *end;
	uint64_t tick;
	bool malformed;
	VEC(struct batch_name) names;
	struct arg args[EBPROF_MAX_ARGS];
};

/* Its arguments point into the parser and the batch. */
struct batch_record {
	enum ebprof_tag tag;
	uint64_t tick;
	struct batch_name name;
	uint64_t duration;            /* of a SCOPE, in ticks */
	uint64_t origin, origin_tick; /* of an END; a MOVED_SCOPE has the first */
	uint32_t arg_count;
};

/* A parser starts zeroed but for its timeline, and can be used for one batch after another. */
void batch_start(struct batch_parser *parser, const uint8_t *records, size_t size,
		 uint64_t base_tick);
/* False at the end, or at a malformed record. Names are taken in, and not returned. */
bool batch_next(struct batch_parser *parser, struct batch_record *record);
/* NULL if the batch has not defined it so far. */
const struct batch_name *batch_name(const struct batch_parser *parser, uint64_t number);
/* With no timeline, a name_id is a place in the batch, and this is the text there. */
const char *batch_text(const struct batch_parser *parser, name_id place, size_t *length);
void batch_free(struct batch_parser *parser);
