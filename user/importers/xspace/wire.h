/*
 * Reads protobuf's wire format from a file, a field at a time and in any order, through one small
 * window. The first failure sticks and ends every loop, so callers check once.
 */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct wire {
	int fd;
	const char *name; /* for messages */
	struct error *error;
	uint64_t size;
	bool is_cut; /* some field runs past the end of the file */
	int failure;

	/* Private. */
	uint8_t *window;
	uint64_t window_at, window_end;
};

/* The known fields of a message, by their wire types: bit N stands for field N. */
struct wire_schema {
	const char *name;
	uint32_t varints, doubles, lengths;
};

struct wire_field {
	uint32_t number;
	uint64_t value;         /* a number, a double's bits, or a length */
	uint64_t at, body, end; /* where its tag is, its content, and the next field */
	bool is_cut;            /* not all of its content is in the file */

	/* Of the message that it is in. */
	const struct wire_schema *schema;
	uint64_t limit;
};

void wire_open(struct wire *wire, int fd, const char *name, struct error *error);
void wire_close(struct wire *wire);
/* Fails with the byte offset and the cause. */
void wire_malformed(struct wire *wire, uint64_t at, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The file itself, as a field whose content is its one message. */
#define WIRE_WHOLE_FILE (&(const struct wire_field){ .end = UINT64_MAX })

/* Before the first field of the message that `parent` holds. */
static inline struct wire_field wire_enter(const struct wire_field *parent,
					   const struct wire_schema *schema)
{
	return (struct wire_field){ .end = parent->body, .schema = schema, .limit = parent->end };
}

/* Moves to the next field. False at the end of the message or the file, and after a failure. */
bool wire_next(struct wire *wire, struct wire_field *field);

#define wire_for_each(field, wire, parent, schema) \
	for (struct wire_field(field) = wire_enter(parent, schema); wire_next(wire, &(field));)

/* Copies up to `room` bytes of the file from `at` to `end`, and returns how many. */
size_t wire_copy(struct wire *wire, uint64_t at, uint64_t end, void *into, size_t room);
