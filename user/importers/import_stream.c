#include "importers/import_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#include "base/io.h"
#include "base/memory.h"
#include "base/temporary.h"

#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_ONLY (16 + MAX_WBITS)

struct import_stream {
	int fd;
	const char *name;
	bool is_whole_file; /* it can be read again from its start */
	bool ended, is_gzip, in_member, was_cut;
	int failure;        /* of read: a negative errno */
	const char *damage; /* zlib's words */
	uint64_t offset;    /* of window[from] */
	uint64_t packed_read;
	size_t from, to;
	z_stream zlib;
	uint8_t window[IMPORT_STREAM_WINDOW], packed[IMPORT_STREAM_WINDOW];
};

static size_t read_some(struct import_stream *stream, uint8_t *into, size_t room)
{
	ssize_t got;

	do
		got = read(stream->fd, into, room);
	while (got < 0 && errno == EINTR);
	if (got < 0)
		stream->failure = -errno;
	stream->ended = got <= 0;
	return MAX(got, 0);
}

/* Returns 0 at the end, but also where what it took in gave nothing yet. */
static size_t inflate_some(struct import_stream *stream, uint8_t *into, size_t room)
{
	z_stream *zlib = &stream->zlib;

	/* Tapes and some uploads pad a file with zeros, and editors add a line end. */
	for (; !stream->in_member && zlib->avail_in && strchr("\r\n", *zlib->next_in);
	     zlib->avail_in--)
		zlib->next_in++;
	zlib->next_out = into;
	zlib->avail_out = room;
	stream->in_member |= zlib->avail_in != 0;

	int result = stream->in_member ? inflate(zlib, Z_NO_FLUSH) : Z_BUF_ERROR;

	if (result == Z_STREAM_END) {
		stream->in_member = false;
		inflateReset(zlib);
	} else if (result == Z_BUF_ERROR) {
		zlib->next_in = stream->packed;
		zlib->avail_in = read_some(stream, stream->packed, sizeof(stream->packed));
		stream->packed_read += zlib->avail_in;
		stream->was_cut = stream->ended && stream->in_member;
	} else if (result != Z_OK) {
		stream->damage = zlib->msg ?: zError(result);
		stream->ended = true;
	}
	return room - zlib->avail_out;
}

size_t import_stream_peek(struct import_stream *stream, size_t wanted, const uint8_t **bytes)
{
	wanted = MIN(wanted, sizeof(stream->window));
	if (stream->to - stream->from < wanted && !stream->ended) {
		stream->to -= stream->from;
		memmove(stream->window, stream->window + stream->from, stream->to);
		stream->from = 0;
		while (stream->to < wanted && !stream->ended)
			stream->to += (stream->is_gzip ? inflate_some : read_some)(
				stream, stream->window + stream->to,
				sizeof(stream->window) - stream->to);
	}
	*bytes = stream->window + stream->from;
	return stream->to - stream->from;
}

uint64_t import_stream_read(struct import_stream *stream, void *into, uint64_t size)
{
	const uint8_t *bytes;
	uint64_t done = 0;

	for (size_t got; done < size && (got = import_stream_peek(stream, 1, &bytes)) != 0;) {
		got = MIN(got, size - done);
		if (into)
			memcpy((uint8_t *)into + done, bytes, got);
		stream->from += got;
		done += got;
	}
	stream->offset += done;
	return done;
}

struct import_stream *import_stream_open(int fd, const char *name)
{
	struct import_stream *stream = xcalloc(1, sizeof(*stream));
	const uint8_t *head;

	stream->fd = fd;
	stream->name = name;
	stream->is_whole_file = lseek(fd, 0, SEEK_CUR) == 0;

	size_t size = import_stream_peek(stream, 2, &head);

	if (size < 2 || memcmp(head, GZIP_MAGIC, 2) != 0)
		return stream;
	stream->is_gzip = true;
	stream->to = 0;
	stream->packed_read = size;
	stream->zlib.next_in = memcpy(stream->packed, head, size);
	stream->zlib.avail_in = size;
	if (inflateInit2(&stream->zlib, GZIP_ONLY) != Z_OK) {
		stream->failure = -ENOMEM;
		stream->ended = true;
	}
	return stream;
}

void import_stream_close(struct import_stream *stream)
{
	if (stream && stream->is_gzip)
		inflateEnd(&stream->zlib);
	free(stream);
}

uint64_t import_stream_offset(const struct import_stream *stream)
{
	return stream->offset;
}

const char *import_stream_name(const struct import_stream *stream)
{
	return stream->name;
}

bool import_stream_is_gzip(const struct import_stream *stream)
{
	return stream->is_gzip;
}

bool import_stream_was_cut(const struct import_stream *stream)
{
	return stream->was_cut;
}

int import_stream_check(const struct import_stream *stream, struct error *error)
{
	if (stream->failure)
		return error_set(error, stream->failure,
				 "cannot read '%s': %s; check the file and its disk", stream->name,
				 strerror(-stream->failure));
	if (stream->damage)
		return error_set(error, EINVAL,
				 "'%s' has damaged gzip data before byte %" PRIu64
				 ": %s; copy it again, or pipe in what 'gzip -dc' can still read",
				 stream->name, stream->packed_read - stream->zlib.avail_in,
				 stream->damage);
	return 0;
}

static int copy_to(struct import_stream *stream, int fd, struct error *error)
{
	const uint8_t *bytes;
	int failure = 0;

	for (size_t got; !failure && (got = import_stream_peek(stream, 1, &bytes)) != 0;) {
		failure = io_write(fd, bytes, got);
		import_stream_read(stream, NULL, got);
	}
	return failure ? temporary_failed(failure, error) : import_stream_check(stream, error);
}

int import_stream_as_file(struct import_stream *stream, struct error *error)
{
	int fd = stream->is_whole_file && !stream->is_gzip ? fcntl(stream->fd, F_DUPFD_CLOEXEC, 0)
							   : -1;

	if (fd >= 0)
		return fd;
	fd = temporary_open(error);

	int failure = fd < 0 ? fd : copy_to(stream, fd, error);

	if (failure && fd >= 0)
		close(fd);
	return failure ?: fd;
}
