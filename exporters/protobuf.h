/* Writes protobuf fields. Zeros are written too: proto2 and oneofs tell them from absence. */
#pragma once

#include "base/varint.h"
#include "exporters/writer.h"

enum pb_wire_type {
	PB_VARINT = 0,
	PB_FIXED64 = 1,
	PB_LENGTH = 2,
};

/* A bare number, as in a packed field. */
static inline void pb_varint(struct writer *out, uint64_t value)
{
	writer_advance(out, varint_put(writer_reserve(out, VARINT_MAX_BYTES), value));
}

static inline void pb_tagged(struct writer *out, uint32_t field, enum pb_wire_type type,
			     uint64_t value)
{
	uint8_t *at = writer_reserve(out, 2 * VARINT_MAX_BYTES);

	writer_advance(out, varint_put(varint_put(at, field << 3 | type), value));
}

/* Any integer, bool or enum that is not zigzag-encoded. */
static inline void pb_int(struct writer *out, uint32_t field, uint64_t value)
{
	pb_tagged(out, field, PB_VARINT, value);
}

static inline void pb_bytes(struct writer *out, uint32_t field, const void *data, size_t size)
{
	pb_tagged(out, field, PB_LENGTH, size);
	writer_put(out, data, size);
}

static inline void pb_text(struct writer *out, uint32_t field, const char *text)
{
	pb_bytes(out, field, text, strlen(text));
}

void pb_fixed64(struct writer *out, uint32_t field, uint64_t value);
void pb_double(struct writer *out, uint32_t field, double value);

/* Starts a message that stays in the buffer: no writer_end_record until its pb_end. */
static inline size_t pb_begin(struct writer *out, uint32_t field)
{
	pb_tagged(out, field, PB_LENGTH, 0);
	return out->used;
}

void pb_widen_length(struct writer *out, size_t start);

static inline void pb_end(struct writer *out, size_t start)
{
	if (out->used - start < 0x80)
		out->bytes[start - 1] = (uint8_t)(out->used - start);
	else
		pb_widen_length(out, start);
}

/* A message that may be flushed before it ends. Its length is padded, and patched in the file. */
uint64_t pb_begin_large(struct writer *out, uint32_t field);
void pb_end_large(struct writer *out, uint64_t start);
