#include "capture/writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/io.h"
#include "base/memory.h"
#include "capture/format.h"
#include "capture/records.h"

#define CLOSING_ROOM 256

struct capture_writer {
	int fd;
	capture_sink *sink;
	void *context;
	uint64_t journal_limit, ring_limit, soft_limit;
	pthread_mutex_t lock;
	uint64_t first_dropped; /* the time of the earliest record that was not written */
	_Atomic uint64_t size;
	_Atomic bool refused;
	_Atomic int failure;
};

struct capture_writer *capture_writer_new(int fd, uint64_t max_size)
{
	struct capture_writer *writer = xcalloc(1, sizeof(*writer));
	uint64_t margin = MIN(max_size / 16, 64 * MIB);

	writer->fd = fd;
	writer->journal_limit = max_size - CLOSING_ROOM;
	writer->ring_limit = max_size - margin;
	writer->soft_limit = max_size - 2 * margin;
	writer->first_dropped = UINT64_MAX;
	pthread_mutex_init(&writer->lock, NULL);
	return writer;
}

struct capture_writer *capture_writer_to_sink(capture_sink *sink, void *context)
{
	struct capture_writer *writer = capture_writer_new(-1, UINT64_MAX);

	writer->sink = sink;
	writer->context = context;
	return writer;
}

void capture_writer_free(struct capture_writer *writer)
{
	if (writer)
		pthread_mutex_destroy(&writer->lock);
	free(writer);
}

/* The bytes of the whole frames that fit in `room`. */
static size_t frames_within(const char *frames, size_t size, size_t room)
{
	size_t taken = 0;

	if (size <= room)
		return size;
	for (;;) {
		size_t next = frame_bytes(((const struct frame_header *)(frames + taken))->size);

		if (taken + next > room)
			return taken;
		taken += next;
	}
}

static void note_dropped(struct capture_writer *writer, const char *frames, size_t size)
{
	for (const char *at = frames; at < frames + size;) {
		const struct frame_header *frame = (const void *)at;
		const struct record_header *record = (const void *)(frame + 1);

		/* A record with no time, such as a definition, leaves no hole in the window. */
		if (!(frame->size & FRAME_DISCARDED) && record->time)
			writer->first_dropped = MIN(writer->first_dropped, record->time);
		at += frame_bytes(frame->size);
	}
	writer->refused = true;
}

static int write_chunk(struct capture_writer *writer, const struct chunk_header *header,
		       const void *frames)
{
	struct capture_header file_header = { .version = CAPTURE_VERSION };
	size_t lead = writer->size ? 0 : sizeof(file_header);

	memcpy(file_header.magic, CAPTURE_MAGIC, sizeof(file_header.magic));

	int failure = io_write(writer->fd, &file_header, lead)
			      ?: io_write(writer->fd, header, sizeof(*header))
					 ?: io_write(writer->fd, frames, header->size);

	if (!failure) {
		writer->size += lead + sizeof(*header) + header->size;
		return 0;
	}
	writer->failure = failure;
	/* Giving back the piece that was written may leave room to finish the capture. */
	if (ftruncate(writer->fd, (off_t)writer->size) == 0)
		lseek(writer->fd, (off_t)writer->size, SEEK_SET);
	return failure;
}

void capture_writer_append(struct capture_writer *writer, uint32_t stream, const void *frames,
			   size_t size)
{
	struct chunk_header header = { CHUNK_MAGIC, (uint32_t)size, stream };
	uint64_t limit = stream == JOURNAL_STREAM ? writer->journal_limit : writer->ring_limit;

	if (writer->sink) {
		writer->sink(writer->context, stream, frames, size);
		writer->size += size;
		return;
	}
	header.checksum = chunk_checksum(&header, frames);
	pthread_mutex_lock(&writer->lock);

	uint64_t used = writer->size + sizeof(struct capture_header) + sizeof(header);
	bool stopped = stream != JOURNAL_STREAM && writer->refused;

	header.size = stopped || used > limit ? 0 : frames_within(frames, size, limit - used);
	if (header.size < size)
		header.checksum = chunk_checksum(&header, frames);
	if (header.size && write_chunk(writer, &header, frames) != 0)
		header.size = 0;
	if (header.size < size)
		note_dropped(writer, (const char *)frames + header.size, size - header.size);
	pthread_mutex_unlock(&writer->lock);
}

void capture_writer_close(struct capture_writer *writer, uint64_t now)
{
	struct {
		struct frame_header frame;
		struct record_header record;
	} last[2] = { 0 };
	struct chunk_header header = { CHUNK_MAGIC, sizeof(last), JOURNAL_STREAM };

	if (writer->sink)
		return;
	pthread_mutex_lock(&writer->lock);
	/* The window ends where the data does, so that what is missing does not pass for a lull. */
	last[0].record = (struct record_header){ .kind = RECORD_END,
						 .time = MIN(writer->first_dropped, now) };
	last[1].record = (struct record_header){ .kind = RECORD_CLOSE, .time = now };
	last[0].frame.size = last[1].frame.size = sizeof(struct record_header);
	header.checksum = chunk_checksum(&header, last);
	write_chunk(writer, &header, last);
	pthread_mutex_unlock(&writer->lock);
}

struct capture_progress capture_writer_progress(struct capture_writer *writer)
{
	uint64_t size = writer->size;

	return (struct capture_progress){ size, writer->refused || size >= writer->soft_limit,
					  writer->failure };
}
