/* Appends chunks to a capture file or pipe, from any thread, up to a limit on its size. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct capture_writer;

/* Writes nothing until the first chunk. The descriptor stays the caller's. */
struct capture_writer *capture_writer_new(int fd, uint64_t max_size);
/* Or hands the frames to `sink`, with no limit, on the thread that appends them. */
typedef void capture_sink(void *context, uint32_t stream, const void *frames, size_t size);
struct capture_writer *capture_writer_to_sink(capture_sink *sink, void *context);
void capture_writer_free(struct capture_writer *writer);

/*
 * Appends whole frames, at most CHUNK_MAX_BYTES of them. The rings' streams are refused before
 * the journal's, so that a capture which reaches the limit can still be finished. Refused frames
 * are dropped.
 */
void capture_writer_append(struct capture_writer *writer, uint32_t stream, const void *frames,
			   size_t size);
/* Appends the records that end the capture. They have room reserved. */
void capture_writer_close(struct capture_writer *writer, uint64_t now);

struct capture_progress {
	uint64_t size;
	bool nearly_full; /* time to end the window, while what is on its way still fits */
	int failure;      /* of a write, as a negative errno */
};

/* Never waits for the disk. */
struct capture_progress capture_writer_progress(struct capture_writer *writer);
