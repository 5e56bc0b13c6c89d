#include "capture/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/memory.h"
#include "capture/format.h"

static int read_failed(const char *name, ssize_t failure, struct error *error)
{
	return error_set(error, (int)failure, "cannot read '%s': %s; check the file and its disk",
			 name, strerror((int)-failure));
}

int capture_check_header(int fd, const char *name, struct error *error)
{
	struct capture_header header;
	ssize_t got = io_read_at(fd, &header, sizeof(header), 0);

	if (got < 0)
		return read_failed(name, got, error);
	if (got == 0)
		return error_set(error, EINVAL,
				 "'%s' is empty: its recording never began; record again", name);
	if (got < (ssize_t)sizeof(header) ||
	    memcmp(header.magic, CAPTURE_MAGIC, sizeof(header.magic)) != 0 || !header.version)
		return error_set(error, EINVAL,
				 "'%s' is not an ebprof capture; give an output folder, or the "
				 "capture.ebprof in it",
				 name);
	if (header.version > CAPTURE_VERSION)
		return error_set(error, ENOTSUP,
				 "'%s' has capture format %u, and this ebprof reads up to %u; "
				 "use a newer ebprof",
				 name, header.version, CAPTURE_VERSION);
	return 0;
}

/* Returns the bytes that were left over. */
static size_t visit_frames(const char *frames, size_t size, record_visitor *visit, void *context)
{
	while (size >= sizeof(struct frame_header)) {
		const struct frame_header *frame = (const void *)frames;
		size_t bytes = frame_bytes(frame->size);

		if (bytes > size || frame->size & FRAME_BUSY)
			break;
		if (!(frame->size & FRAME_DISCARDED) && frame->size >= sizeof(struct record_header))
			visit(context, (const void *)(frame + 1), frame->size);
		frames += bytes;
		size -= bytes;
	}
	return size;
}

/* Returns the bytes that the chunk takes, or 0 where there is no whole, sound one. */
static ssize_t read_chunk(int fd, uint64_t offset, char *frames)
{
	struct chunk_header header;
	ssize_t got = io_read_at(fd, &header, sizeof(header), offset);

	if (got < (ssize_t)sizeof(header) || header.magic != CHUNK_MAGIC ||
	    header.size > CHUNK_MAX_BYTES)
		return got < 0 ? got : 0;
	got = io_read_at(fd, frames, header.size, offset + sizeof(header));
	if (got != header.size || chunk_checksum(&header, frames) != header.checksum)
		return got < 0 ? got : 0;
	return got + (ssize_t)sizeof(header);
}

/* Returns the distance to where the next chunk may start: 0 at the end of the file. */
static ssize_t skip_damage(int fd, uint64_t offset, uint32_t *words)
{
	enum {
		window = 64 * 1024
	};
	ssize_t got = io_read_at(fd, words, window, offset);

	for (ssize_t at = 8; at + 8 <= got; at += 8)
		if (words[at / 4] == CHUNK_MAGIC)
			return at;
	return got;
}

int capture_read_part(int fd, uint64_t from, uint64_t to, record_visitor *visit, void *context,
		      uint64_t *unreadable_bytes)
{
	void *frames = xcalloc(1, CHUNK_MAX_BYTES);
	uint64_t offset = MAX(from / 8 * 8, sizeof(struct capture_header));
	ssize_t step;

	*unreadable_bytes = 0;
	do {
		step = read_chunk(fd, offset, frames);
		if (step > 0)
			*unreadable_bytes += visit_frames(
				frames, step - sizeof(struct chunk_header), visit, context);
		else if (step == 0 && (step = skip_damage(fd, offset, frames)) > 0)
			*unreadable_bytes += step;
		offset += step;
	} while (step > 0 && offset < to);
	free(frames);
	return step < 0 ? (int)step : 0;
}

int capture_read(int fd, const char *name, record_visitor *visit, void *context,
		 uint64_t *unreadable_bytes, struct error *error)
{
	int failure = capture_check_header(fd, name, error);

	if (failure)
		return failure;
	failure = capture_read_part(fd, 0, UINT64_MAX, visit, context, unreadable_bytes);
	return failure ? read_failed(name, failure, error) : 0;
}
