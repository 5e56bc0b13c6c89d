#include "importers/spans/marks.h"

#include "base/varint.h"

static bool take_args(const uint8_t **at, const uint8_t *end, struct mark *mark)
{
	uint16_t size;

	if ((size_t)(end - *at) < sizeof(size))
		return false;
	memcpy(&size, *at, sizeof(size));
	*at += sizeof(size);
	if (size > end - *at)
		return false;
	mark->args = (const char *)*at;
	mark->args_size = size;
	*at += size;
	return true;
}

static bool take_whole(const uint8_t **at, const uint8_t *end, struct mark *mark)
{
	uint64_t name = 0;
	bool taken = varint_get(at, end, &name) && varint_get(at, end, &mark->age) &&
		     varint_get(at, end, &mark->length);

	mark->name = name;
	return taken;
}

int marks_parse(const struct spans_piece *piece, mark_list *marks)
{
	const uint8_t *at = (const uint8_t *)(piece + 1), *end = at + piece->size;
	uint64_t tick = piece->last_tick, key = piece->last_key;

	for (marks->count = 0; at < end;) {
		uint64_t head, change = 0, name = 0;

		if (!varint_get(&at, end, &head) ||
		    (head & MARK_KEYED && !varint_get(&at, end, &change)) ||
		    (head & MARK_BEGIN && (!varint_get(&at, end, &name) || !(uint32_t)name)))
			return -1;

		/* For now it has differences, with its flags still below that of the ticks. */
		struct mark mark = { head, zigzag_decode(change), name };

		mark.is_whole = head % (1 << MARK_FLAG_BITS) == MARK_WHOLE;
		if (mark.is_whole ? !take_whole(&at, end, &mark)
				  : head & MARK_ARGS && !take_args(&at, end, &mark))
			return -1;
		vec_push(marks, mark);
	}
	for (size_t i = marks->count; i--;) {
		struct mark *mark = &marks->items[i], differences = *mark;

		mark->tick = tick - mark->age;
		mark->key = differences.tick & MARK_KEYED ? key : 0;
		tick -= differences.tick >> MARK_FLAG_BITS;
		key -= differences.key;
	}
	return 0;
}

const struct spans_piece *spans_piece_in(const struct record_header *record, size_t size)
{
	const struct spans_piece *piece = (const void *)(record + 1);
	size_t headers = sizeof(*record) + sizeof(*piece);

	return record->kind == SPANS_PIECE && size >= headers && piece->size <= size - headers
		       ? piece
		       : NULL;
}

bool marks_take_open(mark_list *open, uint64_t key, struct mark *begin)
{
	for (size_t i = open->count; i--;) {
		if (open->items[i].key == key) {
			*begin = open->items[i];
			memmove(open->items + i, open->items + i + 1,
				(--open->count - i) * sizeof(*begin));
			return true;
		}
	}
	return false;
}

bool mark_was_found_open(const struct mark *mark, uint64_t *inner_tid)
{
	if (mark->args_size != sizeof(SPANS_FOUND_ON) + 1 + sizeof(*inner_tid) ||
	    memcmp(mark->args, SPANS_FOUND_ON, sizeof(SPANS_FOUND_ON)) != 0)
		return false;
	memcpy(inner_tid, mark->args + sizeof(SPANS_FOUND_ON) + 1, sizeof(*inner_tid));
	return true;
}
