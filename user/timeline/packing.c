/* Flags, name, category, a counter's value, a link, then each argument's key, type and value. */
#include "timeline/packing.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/varint.h"

#define KIND_MASK 3
#define FLAG_UNFINISHED 4
#define FLAG_WAIT 8
#define FLAG_MERGED 16
#define FLAG_LINK 32
#define TYPE_BITS 3

/* Every group of numbers below fits in this. */
#define NUMBERS_SIZE (11UL * VARINT_MAX_BYTES)

/* The caller has reserved the room. */
static inline void put_number(byte_list *out, uint64_t number)
{
	out->count = varint_put(out->items + out->count, number) - out->items;
}

static void pack_text(const char *bytes, size_t length, byte_list *out)
{
	char *repaired = text_is_utf8(bytes, length) ? NULL : text_to_utf8(bytes, length);

	if (repaired) {
		bytes = repaired;
		length = strlen(repaired);
	}
	put_number(out, length);
	vec_reserve(out, length);
	if (length)
		memcpy(out->items + out->count, bytes, length);
	out->count += length;
	free(repaired);
}

static void pack_arg(const struct arg *arg, byte_list *out)
{
	vec_reserve(out, NUMBERS_SIZE);
	put_number(out, (uint64_t)arg->key << TYPE_BITS | arg->type);
	if (arg->type == ARG_TEXT)
		pack_text(arg->text.bytes, MIN(arg->text.length, ARG_MAX_TEXT), out);
	else if (arg->type == ARG_DOUBLE)
		put_number(out, pack_double(arg->d));
	else
		put_number(out, arg->type == ARG_INT ? zigzag_encode(arg->i) : arg->u);
}

static bool is_replaced(const struct event *event, uint32_t index)
{
	for (uint32_t later = index + 1; later < event->arg_count; later++)
		if (event->args[later].key == event->args[index].key)
			return true;
	return false;
}

/* Few events have one, and inlined it would slow all the others. */
__attribute__((noinline)) static uint8_t *pack_link(uint8_t *at, const struct gpu_link *link)
{
	uint64_t numbers[] = { link->launch, link->piece, link->launched, link->step,
			       link->thread, link->path,  link->is_call };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		at = varint_put(at, numbers[i]);
	return at;
}

void event_pack(const struct event *event, byte_list *out)
{
	vec_reserve(out, NUMBERS_SIZE);

	uint8_t *at = out->items + out->count;

	*at++ = event->kind | (event->unfinished ? FLAG_UNFINISHED : 0) |
		(event->is_wait ? FLAG_WAIT : 0) | (event->is_merged ? FLAG_MERGED : 0) |
		(event->link ? FLAG_LINK : 0);
	at = varint_put(at, event->name);
	at = varint_put(at, event->category);
	if (event->kind == EVENT_COUNTER)
		at = varint_put(at, pack_double(event->value));
	if (event->link)
		at = pack_link(at, event->link);
	out->count = at - out->items;

	for (uint32_t i = 0, kept = 0; i < event->arg_count && kept < EVENT_MAX_ARGS; i++) {
		if (!is_replaced(event, i)) {
			pack_arg(&event->args[i], out);
			kept++;
		}
	}
}

static bool unpack_arg(const uint8_t **at, const uint8_t *end, struct arg *arg)
{
	uint64_t head, number;

	if (!varint_get(at, end, &head) || !varint_get(at, end, &number))
		return false;
	arg->key = (name_id)(head >> TYPE_BITS);
	arg->type = head & ((1 << TYPE_BITS) - 1);
	switch (arg->type) {
	case ARG_INT:
		arg->i = zigzag_decode(number);
		return true;
	case ARG_UINT:
	case ARG_BOOL:
		arg->u = number;
		return true;
	case ARG_DOUBLE:
		arg->d = unpack_double(number);
		return true;
	case ARG_TEXT:
		if (number > (size_t)(end - *at))
			return false;
		arg->text.bytes = (const char *)*at;
		arg->text.length = number;
		*at += number;
		return true;
	}
	return false;
}

static bool unpack_link(const uint8_t **at, const uint8_t *end, struct gpu_link *link)
{
	uint64_t thread = 0, path = 0, is_call = 0;
	bool whole = varint_get(at, end, &link->launch) && varint_get(at, end, &link->piece) &&
		     varint_get(at, end, &link->launched) && varint_get(at, end, &link->step) &&
		     varint_get(at, end, &thread) && varint_get(at, end, &path) &&
		     varint_get(at, end, &is_call);

	link->is_call = is_call;
	link->thread = (track_id)thread;
	link->path = (uint32_t)path;
	return whole;
}

bool event_unpack(const uint8_t *bytes, size_t size, struct whole_event *whole)
{
	struct event *event = &whole->event;
	struct arg *args = whole->args;
	const uint8_t *at = bytes, *end = bytes + size;
	uint64_t flags, name, category, value = 0;
	uint32_t count = 0;

	if (!varint_get(&at, end, &flags) || !varint_get(&at, end, &name) ||
	    !varint_get(&at, end, &category))
		return false;
	if ((flags & KIND_MASK) == EVENT_COUNTER && !varint_get(&at, end, &value))
		return false;
	if ((flags & FLAG_LINK) && !unpack_link(&at, end, &whole->link))
		return false;
	while (at < end)
		if (count == EVENT_MAX_ARGS || !unpack_arg(&at, end, &args[count++]))
			return false;
	event->kind = flags & KIND_MASK;
	event->unfinished = flags & FLAG_UNFINISHED;
	event->is_wait = flags & FLAG_WAIT;
	event->is_merged = flags & FLAG_MERGED;
	event->link = flags & FLAG_LINK ? &whole->link : NULL;
	event->name = (name_id)name;
	event->category = (name_id)category;
	event->value = unpack_double(value);
	event->args = args;
	event->arg_count = count;
	return true;
}

void event_set_arg(struct whole_event *whole, struct arg arg)
{
	uint32_t *count = &whole->event.arg_count, at = 0;

	while (at < *count && at < EVENT_MAX_ARGS - 1 && whole->args[at].key != arg.key)
		at++;
	whole->args[at] = arg;
	*count = MAX(*count, at + 1);
}
