/* The beginnings and ends in one piece of a thread's spans. See agent/spans/records.h. */
#pragma once

#include <stdbool.h>

#include "agent/spans/records.h"
#include "base/vec.h"
#include "bpf/record.h"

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
/* NULL unless the record is a whole piece. */
const struct spans_piece *spans_piece_in(const struct record_header *record, size_t size);
/* Takes the latest with this key out of `open`. */
bool marks_take_open(mark_list *open, uint64_t key, struct mark *begin);
/* Whether it began before the recording, and if so on which thread. */
bool mark_was_found_open(const struct mark *mark, uint64_t *inner_tid);
