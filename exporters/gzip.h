/* Compresses what is written to `plain`, a piece at a time, into another writer. */
#pragma once

#include <stdbool.h>
#include <zlib.h>

#include "exporters/writer.h"

struct gzip {
	struct writer plain;
	struct writer *out; /* gets any failure */
	z_stream stream;
};

void gzip_open(struct gzip *gzip, struct writer *out);
/* In place of writer_end_record. */
void gzip_end_record(struct gzip *gzip);
void gzip_close(struct gzip *gzip);
