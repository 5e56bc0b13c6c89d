/* The records that have left a rolling window and are still needed, in bounded memory. */
#pragma once

#include "capture/fields.h"
#include "capture/reader.h"

struct past;

/* A record replaces the one with its key. Keys of different sources and kinds never meet. */
struct past_key {
	uint32_t source, kind;
	uint64_t first, second;
};

/* A record is dropped once its owner has ended, or if its source has too many and it is old. */
struct owner {
	enum {
		OWNER_RECORDING, /* never dropped, so there must be few */
		OWNER_NOBODY,
		OWNER_TASK, /* a thread, or a process by its pid */
	} kind;
	uint32_t id;
};

#define FOR_EVER ((struct owner){ OWNER_RECORDING })
#define WHILE_ROOM ((struct owner){ OWNER_NOBODY })
#define WHILE_ALIVE(id) ((struct owner){ OWNER_TASK, id })

static inline struct past_key key_of(const struct record_header *record, uint64_t first,
				     uint64_t second)
{
	return (struct past_key){ record->source, record->kind, first, second };
}

/* By all that follows the header, and its thread. */
struct past_key key_of_content(const struct record_header *record, size_t size);
/* A task is alive while there is a record with this key. */
struct past_key key_of_task(uint32_t id);
uint64_t hash_of_text(const char *text, uint64_t seed);

struct past *past_new(void);
void past_free(struct past *past);

/* Returns the copy, which lasts until the next change. */
struct record_header *past_keep(struct past *past, struct past_key key, struct owner owner,
				const struct record_header *record, size_t size);
/* Beside all others. */
void past_add(struct past *past, struct owner owner, const struct record_header *record,
	      size_t size);
/* With the one before it of the same `id`. */
void past_keep_two(struct past *past, uint32_t id, struct owner owner,
		   const struct record_header *record, size_t size);
/* Of a record that has `fields` after `fixed` bytes: named fields that it lacks stay as they were.
 */
void past_merge(struct past *past, struct past_key key, struct owner owner,
		const struct record_header *record, size_t fixed, const field_list *fields);
/* NULL if there is none. `size` may be NULL. */
const void *past_find(const struct past *past, struct past_key key, size_t *size);
void past_drop(struct past *past, struct past_key key);

/* About once a second. */
void past_sweep(struct past *past);
/* In the order in which their keys were first kept. */
void past_visit(const struct past *past, record_visitor *visit, void *context);
/* Whether a record of a living task was dropped for lack of room. */
bool past_has_overflowed(const struct past *past, unsigned source);
