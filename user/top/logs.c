#include "top/logs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/invoker.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#define KEPT_BYTES (16 * MIB)
#define TAIL_BYTES (32 * KIB)

int log_open_in_memory(struct log *log, struct error *error)
{
	*log = (struct log){ memfd_create("ebprof-messages", MFD_CLOEXEC) };
	if (log->fd < 0 || fcntl(log->fd, F_SETFL, O_APPEND) != 0)
		return error_set(error, errno, "cannot start: %s; check the limits with ulimit -a",
				 strerror(errno));
	return 0;
}

int log_open_on_disk(struct log *log, struct error *error)
{
	const char *folder = getenv("TMPDIR") ?: "/var/tmp";

	*log = (struct log){ .path = xasprintf("%s/ebprof-output-XXXXXX", folder) };
	log->fd = mkostemp(log->path, O_APPEND | O_CLOEXEC);
	if (log->fd < 0)
		return error_set(error, errno,
				 "cannot keep the command's output in %s: %s; set TMPDIR, or "
				 "redirect that output",
				 folder, strerror(errno));
	invoker_give(log->fd);
	return 0;
}

void log_close(struct log *log, bool keep)
{
	if (log->fd >= 0 && log->path && !keep)
		unlink(log->path);
	if (log->fd >= 0)
		close(log->fd);
	free(log->path);
	*log = (struct log){ -1 };
}

uint64_t log_size(const struct log *log)
{
	struct stat status;

	return log->fd >= 0 && fstat(log->fd, &status) == 0 ? status.st_size : 0;
}

static uint64_t first_kept(uint64_t size)
{
	return size - MIN(size, KEPT_BYTES);
}

void log_trim(const struct log *log)
{
	uint64_t dropped = first_kept(log_size(log));

	if (dropped)
		fallocate(log->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)dropped);
}

char *log_tail(const struct log *log)
{
	uint64_t size = log_size(log), from = size - MIN(size, TAIL_BYTES);
	char bytes[TAIL_BYTES];
	ssize_t got = size ? io_read_at(log->fd, bytes, size - from, from) : 0;
	size_t length = MAX(got, 0);
	const char *newline = from ? memchr(bytes, '\n', length) : NULL;
	size_t skipped = newline && newline + 1 < bytes + length ? newline + 1 - bytes : 0;

	return text_to_utf8(bytes + skipped, length - skipped);
}

void log_relay(struct log *log, int fd)
{
	uint64_t size = log_size(log);
	char bytes[TAIL_BYTES];

	/* A script's `>/dev/stderr` empties the file. */
	if (size < log->relayed)
		log->relayed = 0;
	while (log->relayed < size) {
		uint64_t first = first_kept(log_size(log));

		log->skipped |= log->relayed < first;
		log->relayed = MAX(log->relayed, first);

		ssize_t got = io_read_at(log->fd, bytes, sizeof(bytes), log->relayed);

		if (got <= 0 || io_write(fd, bytes, got) != 0)
			return;
		log->relayed += got;
	}
}
