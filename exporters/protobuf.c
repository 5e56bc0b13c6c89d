#include "exporters/protobuf.h"

#include <endian.h>

#define PADDED_LENGTH_BYTES 5

void pb_fixed64(struct writer *out, uint32_t field, uint64_t value)
{
	value = htole64(value);
	pb_varint(out, field << 3 | PB_FIXED64);
	writer_put(out, &value, sizeof(value));
}

void pb_double(struct writer *out, uint32_t field, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	pb_fixed64(out, field, bits);
}

void pb_widen_length(struct writer *out, size_t start)
{
	uint8_t length[VARINT_MAX_BYTES];
	size_t size = out->used - start;
	size_t extra = varint_put(length, size) - length - 1;

	writer_reserve(out, extra);
	memmove(out->bytes + start + extra, out->bytes + start, size);
	memcpy(out->bytes + start - 1, length, extra + 1);
	out->used += extra;
}

uint64_t pb_begin_large(struct writer *out, uint32_t field)
{
	static const uint8_t placeholder[PADDED_LENGTH_BYTES];

	pb_varint(out, field << 3 | PB_LENGTH);
	writer_put(out, placeholder, sizeof(placeholder));
	return writer_position(out);
}

void pb_end_large(struct writer *out, uint64_t start)
{
	uint64_t size = writer_position(out) - start;
	uint8_t length[PADDED_LENGTH_BYTES];

	for (size_t i = 0; i < sizeof(length); i++, size >>= 7)
		length[i] = (uint8_t)((size & 0x7f) | (i + 1 < sizeof(length) ? 0x80 : 0));
	writer_patch(out, start - sizeof(length), length, sizeof(length));
}
