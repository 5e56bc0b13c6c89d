#include "importers/xspace/wire.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/units.h"
#include "base/varint.h"

#define WINDOW_SIZE (64 * KIB)
#define LONGEST_HEAD (2 * VARINT_MAX_BYTES)
#define HIGHEST_NUMBER ((1 << 29) - 1)

enum wire_type {
	TYPE_VARINT = 0,
	TYPE_FIXED64 = 1,
	TYPE_LENGTH = 2,
	TYPE_FIXED32 = 5,
};

static void read_failed(struct wire *wire, int errnum)
{
	wire->failure =
		error_set(wire->error, errnum, "cannot read '%s': %s; check the file and its disk",
			  wire->name, strerror(errnum));
}

void wire_open(struct wire *wire, int fd, const char *name, struct error *error)
{
	struct stat status;

	*wire = (struct wire){ fd, name, error, .window = xcalloc(1, WINDOW_SIZE) };
	if (fstat(fd, &status) == 0)
		wire->size = status.st_size;
	else
		read_failed(wire, errno);
}

void wire_close(struct wire *wire)
{
	free(wire->window);
}

void wire_malformed(struct wire *wire, uint64_t at, const char *format, ...)
{
	char cause[256];
	va_list args;

	if (wire->failure)
		return;
	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	wire->failure = error_set(wire->error, EINVAL,
				  "'%s' is not a valid XSpace at byte %" PRIu64
				  ": %s; copy it again, or profile again",
				  wire->name, at, cause);
}

/* The bytes from `at` to `end`, which are in the file and fit in the window. NULL on failure. */
static inline const uint8_t *view(struct wire *wire, uint64_t at, uint64_t end)
{
	if (at < wire->window_at || end > wire->window_end) {
		ssize_t got = io_read_at(wire->fd, wire->window, WINDOW_SIZE, at);

		wire->window_at = at;
		wire->window_end = at + MAX(got, 0);
		if (end > wire->window_end) {
			read_failed(wire, got < 0 ? (int)-got : EIO);
			return NULL;
		}
	}
	return wire->window + (at - wire->window_at);
}

size_t wire_copy(struct wire *wire, uint64_t at, uint64_t end, void *into, size_t room)
{
	size_t size = MIN(MIN(end, wire->size) - MIN(at, wire->size), room), done = 0;

	while (done < size && !wire->failure) {
		size_t more = MIN(size - done, WINDOW_SIZE);
		const uint8_t *bytes = view(wire, at + done, at + done + more);

		if (!bytes)
			break;
		memcpy((char *)into + done, bytes, more);
		done += more;
	}
	return done;
}

static bool has_known_type(const struct wire_field *field, unsigned type)
{
	const struct wire_schema *schema = field->schema;
	uint32_t bit = field->number < 32 ? 1U << field->number : 0;
	uint32_t expected = type == TYPE_VARINT    ? schema->varints
			    : type == TYPE_FIXED64 ? schema->doubles
			    : type == TYPE_LENGTH  ? schema->lengths
						   : 0;

	return !((schema->varints | schema->doubles | schema->lengths) & bit) || (expected & bit);
}

/* A number that has no end is the file's fault only if there was room for one. */
static bool number_failed(struct wire *wire, const struct wire_field *field, bool at_file_end)
{
	if (at_file_end)
		wire->is_cut = true;
	else
		wire_malformed(wire, field->at, "a number in %s has no end", field->schema->name);
	return false;
}

static bool read_head(struct wire *wire, struct wire_field *field, unsigned *type)
{
	uint64_t stop = MIN(field->at + LONGEST_HEAD, wire->size), tag;
	const uint8_t *first = view(wire, field->at, stop), *at = first;

	if (!first)
		return false;

	const uint8_t *end = first + (stop - field->at);

	if (!varint_get(&at, end, &tag))
		return number_failed(wire, field, at == end && stop == wire->size);
	*type = tag & 7;
	field->number = (uint32_t)(tag >> 3);
	if (!field->number || tag >> 3 > HIGHEST_NUMBER ||
	    (*type > TYPE_LENGTH && *type != TYPE_FIXED32)) {
		wire_malformed(wire, field->at, "no field of %s can begin with 0x%02x",
			       field->schema->name, *first);
		return false;
	}
	if (*type == TYPE_VARINT || *type == TYPE_LENGTH) {
		if (!varint_get(&at, end, &field->value))
			return number_failed(wire, field, at == end && stop == wire->size);
	} else {
		size_t size = *type == TYPE_FIXED64 ? sizeof(uint64_t) : sizeof(uint32_t);

		if ((size_t)(end - at) < size)
			return number_failed(wire, field, true);
		field->value = 0;
		memcpy(&field->value, at, size);
		field->value = le64toh(field->value);
		at += size;
	}
	field->body = field->at + (at - first);
	return true;
}

bool wire_next(struct wire *wire, struct wire_field *field)
{
	unsigned type;

	field->at = field->end;
	if (wire->failure || field->at >= MIN(field->limit, wire->size) ||
	    !read_head(wire, field, &type))
		return false;

	uint64_t length = type == TYPE_LENGTH ? field->value : 0;

	field->end = field->body + length;
	if (!has_known_type(field, type))
		wire_malformed(wire, field->at, "field %u of %s has the wrong wire type, %u",
			       field->number, field->schema->name, type);
	else if (length > UINT32_MAX)
		wire_malformed(wire, field->at, "field %u of %s is longer than protobuf allows",
			       field->number, field->schema->name);
	else if (field->end > field->limit)
		wire_malformed(wire, field->at,
			       "field %u runs %" PRIu64 " bytes past the end of %s", field->number,
			       field->end - field->limit, field->schema->name);
	field->is_cut = field->end > wire->size;
	wire->is_cut |= field->is_cut;
	return !wire->failure;
}
