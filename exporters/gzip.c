#include "exporters/gzip.h"

#include <errno.h>

#define WITH_GZIP_HEADER (MAX_WBITS + 16)
#define USUAL_MEMORY_LEVEL 8

void gzip_open(struct gzip *gzip, struct writer *out)
{
	*gzip = (struct gzip){ .plain = WRITER_IN_MEMORY, .out = out };
	if (deflateInit2(&gzip->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, WITH_GZIP_HEADER,
			 USUAL_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		out->failure = -ENOMEM;
}

static void drain(struct gzip *gzip, int flush)
{
	z_stream *stream = &gzip->stream;

	stream->next_in = gzip->plain.bytes;
	stream->avail_in = gzip->plain.used;
	stream->avail_out = 0;
	while (!stream->avail_out && !gzip->out->failure) {
		stream->next_out = writer_reserve(gzip->out, WRITER_FLUSH_SIZE);
		stream->avail_out = WRITER_FLUSH_SIZE;
		deflate(stream, flush);
		writer_advance(gzip->out, stream->next_out);
		writer_end_record(gzip->out);
	}
	gzip->plain.used = 0;
}

void gzip_end_record(struct gzip *gzip)
{
	if (gzip->plain.used >= WRITER_FLUSH_SIZE)
		drain(gzip, Z_NO_FLUSH);
}

void gzip_close(struct gzip *gzip)
{
	drain(gzip, Z_FINISH);
	deflateEnd(&gzip->stream);
	writer_free(&gzip->plain);
}
