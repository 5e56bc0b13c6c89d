#include "exporters/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/invoker.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/temporary.h"
#include "capture/format.h"

static bool is_input(const struct output *output)
{
	const struct stat *input = output->target->input;
	struct stat file;

	return input && fstatat(folder_fd(output->target->folder), output->name, &file, 0) == 0 &&
	       file.st_dev == input->st_dev && file.st_ino == input->st_ino;
}

static int fail(const struct output *output, int failure, struct error *error)
{
	const struct folder *folder = output->target->folder;
	bool full = failure == -ENOSPC || failure == -EDQUOT;

	if (failure == -EEXIST && is_input(output))
		return error_set(error, failure,
				 "%s/%s is the input, and an export never replaces that; give -o "
				 "another place",
				 folder_path(folder), output->name);
	if (failure == -EEXIST && output->target->replace)
		return error_set(error, failure,
				 "%s/%s is a capture, and an export never replaces one; give -o "
				 "another name",
				 folder_path(folder), output->name);
	return error_set(error, failure, "cannot write %s%s%s: %s; %s with 'ebprof export -o'",
			 folder ? folder_path(folder) : "", folder ? "/" : "", output->name,
			 strerror(-failure),
			 full ? "free some space, or choose another disk" : "choose another place");
}

bool output_is_stream(const char *path)
{
	static const char *const descriptors[] = { "/dev/std", "/dev/fd/", "/proc/self/fd/" };
	struct stat status;

	for (size_t i = 0; i < ARRAY_SIZE(descriptors); i++)
		if (strncmp(path, descriptors[i], strlen(descriptors[i])) == 0)
			return true;
	return strcmp(path, "-") == 0 ||
	       (lstat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)));
}

static char *temporary_name(void)
{
	return xasprintf(".ebprof-%d-%" PRIu64 ".tmp", getpid(), clock_now());
}

/* An unnamed file disappears even if ebprof is killed. Naming it later takes /proc. */
static int open_in_folder(struct output *output)
{
	int folder = folder_fd(output->target->folder), fd = -1;

	if (access("/proc/self/fd", X_OK) == 0)
		fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (fd < 0) {
		output->temporary = temporary_name();
		fd = openat(folder, output->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	}
	if (fd < 0)
		return -errno;
	invoker_give(fd);
	return fd;
}

int output_open(struct output *output, const struct export_target *target, const char *name,
		bool patched, struct error *error)
{
	int fd = target->stream;

	*output = (struct output){ .writer.fd = -1, .target = target, .name = xstrdup(name) };
	if (target->folder) {
		fd = open_in_folder(output);
		if (fd < 0)
			return fail(output, fd, error);
	} else if (patched) {
		fd = temporary_open(error);
		if (fd < 0)
			return fd;
	}
	output->writer.fd = fd;
	return 0;
}

int output_finish(struct output *output, struct error *error)
{
	int failure = writer_flush(&output->writer);

	return failure ? fail(output, failure, error) : 0;
}

static int copy_spool_to_stream(struct output *output)
{
	struct writer *spool = &output->writer;
	uint8_t *buffer = writer_reserve(spool, WRITER_FLUSH_SIZE);

	for (uint64_t at = 0; at < spool->flushed; at += WRITER_FLUSH_SIZE) {
		ssize_t count = io_read_at(spool->fd, buffer, WRITER_FLUSH_SIZE, at);
		int failure =
			count < 0 ? (int)count : io_write(output->target->stream, buffer, count);

		if (failure)
			return failure;
	}
	return 0;
}

/* Only a rename replaces a file in one step, and only a file with a name can be renamed. */
static int give_temporary_name(struct output *output)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", output->writer.fd);
	output->temporary = temporary_name();
	return linkat(AT_FDCWD, path, folder_fd(output->target->folder), output->temporary,
		      AT_SYMLINK_FOLLOW) == 0
		       ? 0
		       : -errno;
}

/* By its contents, since `ebprof -o -` can give one any name. */
static bool is_capture(const struct folder *folder, const char *name)
{
	char magic[sizeof(CAPTURE_MAGIC) - 1];
	int fd = openat(folder_fd(folder), name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	bool found = fd >= 0 && io_read_at(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
		     memcmp(magic, CAPTURE_MAGIC, sizeof(magic)) == 0;

	if (fd >= 0)
		close(fd);
	return found;
}

static int give_name(struct output *output)
{
	struct folder *folder = output->target->folder;
	const char *last = output->name;

	if (output->target->replace ? is_capture(folder, output->name) || is_input(output)
				    : folder_has(folder, output->name))
		return -EEXIST;

	/* A network file system reports a full disk only when a descriptor is closed. */
	int copy = fcntl(output->writer.fd, F_DUPFD_CLOEXEC, 0);

	if (copy >= 0 && close(copy) != 0)
		return -errno;

	int failure = output->temporary ? 0 : give_temporary_name(output);
	int parent = failure ?: folder_open_parent(folder, &last);

	if (parent < 0)
		return parent;
	failure = renameat(folder_fd(folder), output->temporary, parent, last) == 0 ? 0 : -errno;
	close(parent);
	return failure;
}

int output_publish(struct output *output, struct error *error)
{
	int failure = writer_flush(&output->writer);

	if (!failure && output->target->folder)
		failure = give_name(output);
	else if (!failure && output->writer.fd != output->target->stream)
		failure = copy_spool_to_stream(output);
	return failure ? fail(output, failure, error) : 0;
}

void output_close(struct output *output)
{
	const struct export_target *target = output->target;

	if (output->temporary)
		folder_remove_file(target->folder, output->temporary);
	if (output->writer.fd >= 0 && (target->folder || output->writer.fd != target->stream))
		close(output->writer.fd);
	writer_free(&output->writer);
	free(output->temporary);
	free(output->name);
}

void output_close_target(const struct export_target *target, bool failed)
{
	if (target->stream >= 0)
		close(target->stream);
	if (failed)
		folder_abandon(target->folder);
	else
		folder_close(target->folder);
}
