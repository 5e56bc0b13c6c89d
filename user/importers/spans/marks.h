/* The beginnings and ends in one piece of a thread's spans. See agent/spans/records.h. */
#pragma once

#include <stdbool.h>

#include "agent/spans/records.h"
#include "base/vec.h"

struct mark {
	uint64_t tick, key;
	uint32_t name; /* its number; 0 in an end */
	uint32_t args_size;
	const char *args; /* in the piece */
	bool is_whole;    /* a span that began at `tick` */
	uint64_t age, length;
};

typedef VEC(struct mark) mark_list;

/* Replaces `marks`. The piece must have `size` bytes after it. Returns -1 if they are malformed. */
int marks_parse(const struct spans_piece *piece, mark_list *marks);
