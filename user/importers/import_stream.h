/*
 * The bytes of an input, read once from start to end, so that a pipe will do. Gzip is undone on the
 * way, and all sizes and offsets are of what comes out. After a failure the stream just ends.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The most that can be looked at without being consumed. */
#define IMPORT_STREAM_WINDOW ((size_t)128 * 1024)

struct import_stream;

/* Borrows both. `name` is for messages. */
struct import_stream *import_stream_open(int fd, const char *name);
void import_stream_close(struct import_stream *stream);

/*
 * Points at the next bytes without consuming them, and returns how many there are: at least
 * `wanted`, unless the stream ends before. They are valid until the next peek or read.
 */
size_t import_stream_peek(struct import_stream *stream, size_t wanted, const uint8_t **bytes);
/* Consumes bytes, and copies them unless `into` is NULL. Returns fewer only at the end. */
uint64_t import_stream_read(struct import_stream *stream, void *into, uint64_t size);
uint64_t import_stream_offset(const struct import_stream *stream);

const char *import_stream_name(const struct import_stream *stream);
bool import_stream_is_gzip(const struct import_stream *stream);
/* Whether it has ended in the middle of a gzip member. That alone is no failure. */
bool import_stream_was_cut(const struct import_stream *stream);
/* Reports a failure to read, or damaged gzip data. Ask this before blaming what was read. */
int import_stream_check(const struct import_stream *stream, struct error *error);

/*
 * For a format that must be read twice; nothing may have been consumed. Returns a descriptor to
 * pread from and to close: the input's own where possible, or else an unnamed copy's.
 */
int import_stream_as_file(struct import_stream *stream, struct error *error);
