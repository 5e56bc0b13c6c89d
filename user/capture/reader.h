/* Reads the records of a capture file, which may be cut short or damaged. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "bpf/record.h"

typedef void record_visitor(void *context, const struct record_header *record, size_t size);

/* Visits every record of every whole chunk, and counts the bytes that are part of none. */
int capture_read(int fd, const char *name, record_visitor *visit, void *context,
		 uint64_t *unreadable_bytes, struct error *error);

/* The two halves of that. -ENOTSUP for a newer format, and -EINVAL for what is no capture. */
int capture_check_header(int fd, const char *name, struct error *error);
/* Of the chunks that begin between these offsets. */
int capture_read_part(int fd, uint64_t from, uint64_t to, record_visitor *visit, void *context,
		      uint64_t *unreadable_bytes);
