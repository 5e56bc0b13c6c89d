/* Writes a capture, or adds to a whole one, from one thread. */
#pragma once

#include "base/vec.h"
#include "bpf/record.h"

/* Adds a record, with `tail` after it, as a frame. */
void frames_add(byte_list *frames, const struct record_header *record, size_t size,
		const void *tail, size_t tail_size);
/*
 * Appends at most CHUNK_MAX_BYTES of frames as one chunk, after the file's header if it is empty.
 * On failure the file is as it was.
 */
int capture_append(int fd, const byte_list *frames);
/* Writes all of the capture in `from`, which is a file, to `to`. */
int capture_copy(int from, int to);
