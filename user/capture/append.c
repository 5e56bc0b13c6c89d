#include "capture/append.h"

#include <errno.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/io.h"
#include "capture/format.h"

void frames_add(byte_list *frames, const struct record_header *record, size_t size,
		const void *tail, size_t tail_size)
{
	struct frame_header frame = { (uint32_t)(size + tail_size) };
	size_t bytes = frame_bytes(frame.size);

	vec_reserve(frames, bytes);

	uint8_t *out = frames->items + frames->count;

	memset(out + bytes - 8, 0, 8);
	out = mempcpy(mempcpy(out, &frame, sizeof(frame)), record, size);
	if (tail_size)
		memcpy(out, tail, tail_size);
	frames->count += bytes;
}

int capture_append(int fd, const byte_list *frames)
{
	struct capture_header file = { .version = CAPTURE_VERSION };
	struct chunk_header chunk = { CHUNK_MAGIC, (uint32_t)frames->count, JOURNAL_STREAM };
	off_t size = lseek(fd, 0, SEEK_END);

	if (size < 0)
		return -errno;
	memcpy(file.magic, CAPTURE_MAGIC, sizeof(file.magic));
	chunk.checksum = chunk_checksum(&chunk, frames->items);

	int failure = size ? 0 : io_write(fd, &file, sizeof(file));

	failure = failure ?: io_write(fd, &chunk, sizeof(chunk));
	failure = failure ?: io_write(fd, frames->items, frames->count);
	return failure && ftruncate(fd, size) != 0 ? -errno : failure;
}

int capture_copy(int from, int to)
{
	ssize_t copied;

	for (off_t offset = 0; (copied = sendfile(to, from, &offset, GIB)) > 0;)
		;
	return copied < 0 ? -errno : 0;
}
