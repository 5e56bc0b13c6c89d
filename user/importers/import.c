/* Tells what an input is by its content, and hands it to that format's importer. */
#include "importers/import.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "capture/format.h"
#include "importers/chrome/chrome.h"
#include "importers/importer.h"
#include "importers/merged_job.h"
#include "importers/xspace/xspace.h"

#define MOST_SHOWN 24

/* The first to claim an input gets it. An XSpace can begin like JSON, so it must come before. */
static const struct importer *const importers[] = {
	&xspace_importer,
	&chrome_importer,
	NULL,
};

static int read_trace(const struct importer *importer, struct import_stream *stream,
		      const struct import_options *options, struct timeline **result,
		      struct error *error)
{
	struct timeline *timeline = timeline_new(-1);
	struct timeline_info *info = timeline_info(timeline);

	info->format = timeline_intern(timeline, importer->format);
	timeline_set_step(timeline, options->step);

	int failure = importer->read(stream, timeline, error);

	failure = import_stream_check(stream, error) ?: failure;
	info->truncated |= import_stream_was_cut(stream);
	failure = failure ?: timeline_seal(timeline, error);
	if (failure)
		timeline_free(timeline);
	else
		*result = timeline;
	return failure;
}

static int read_capture(struct import_stream *stream, const struct import_options *options,
			struct timeline **timeline, struct error *error)
{
	int fd = import_stream_as_file(stream, error);

	if (fd < 0)
		return fd;

	int failure = import_capture(fd, import_stream_name(stream), -1, options, timeline, error);

	close(fd);
	return failure;
}

#define MAGIC(text) text, sizeof(text) - 1

static bool begins_with(const uint8_t *head, size_t size, const char *magic, size_t length)
{
	return size >= length && memcmp(head, magic, length) == 0;
}

static int refuse(const struct import_stream *stream, const uint8_t *head, size_t size,
		  struct error *error)
{
	const char *name = import_stream_name(stream);
	static const struct {
		const char *magic;
		size_t length;
		const char *what;
	} others[] = {
		{ MAGIC("PK\3\4"), "a zip archive; unpack it, and give the trace in it" },
		{ MAGIC("\x28\xb5\x2f\xfd"), "packed with zstd; pipe 'zstd -dc' of it to -" },
		{ MAGIC("\3757zXZ"), "packed with xz; pipe 'xz -dc' of it to -" },
		{ MAGIC("BZh"), "packed with bzip2; pipe 'bzip2 -dc' of it to -" },
		{ MAGIC("\x1f\x8b"), "gzipped twice; pipe 'gzip -dc' of it to -" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (begins_with(head, size, others[i].magic, others[i].length))
			return error_set(error, EINVAL, "'%s' is %s", name, others[i].what);
	if (import_stream_was_cut(stream))
		return error_set(error, EINVAL,
				 "'%s' is gzip data that is cut off, after %zu bytes of content; "
				 "copy it again, or let its writer finish",
				 name, size);
	if (!size)
		return error_set(error, EINVAL,
				 "'%s' is empty: its recording never began, or was never written "
				 "out; record again",
				 name);

	int shown = 0;

	while ((size_t)shown < MIN(size, MOST_SHOWN) && head[shown] >= ' ' && head[shown] <= '~')
		shown++;
	return error_set(
		error, EINVAL,
		"'%s' is not an ebprof capture, a Chrome JSON trace or an XSpace: at byte 0 "
		"it has %s%.*s%s; give one of those, or an output folder",
		name, shown ? "'" : "none of their beginnings", shown, (const char *)head,
		shown ? "', where JSON would have { or [" : "");
}

static int read_any(struct import_stream *stream, const struct import_options *options,
		    struct timeline **timeline, struct error *error)
{
	const uint8_t *head;
	size_t size = import_stream_peek(stream, IMPORT_STREAM_WINDOW, &head);

	if (begins_with(head, size, MAGIC(CAPTURE_MAGIC)))
		return read_capture(stream, options, timeline, error);
	for (const struct importer *const *importer = importers; size && *importer; importer++)
		if ((*importer)->claims(head, size))
			return read_trace(*importer, stream, options, timeline, error);
	return import_stream_check(stream, error) ?: refuse(stream, head, size, error);
}

int import_descriptor(int fd, const char *name, const struct import_options *options,
		      struct timeline **timeline, struct error *error)
{
	*timeline = NULL;
	if (isatty(fd))
		return error_usage(error,
				   "%s is a terminal; give an output folder, a capture or a trace",
				   name);

	struct import_stream *stream = import_stream_open(fd, name);
	int failure = read_any(stream, options, timeline, error);

	import_stream_close(stream);
	return failure;
}

int import_open(const char *path, char **file, struct error *error)
{
	if (job_folder_is_one(path)) {
		int fd = merged_job_open(path, error);

		*file = fd < 0 ? NULL : xstrdup(path);
		return fd;
	}

	int failure = import_find_file(path, file, error);

	if (failure)
		return failure;

	int fd = open(*file, O_RDONLY | O_CLOEXEC);

	if (fd >= 0)
		return fd;
	failure = error_set(error, errno, "cannot open '%s': %s; %s", *file, strerror(errno),
			    errno == EACCES ? "a recording is private to the user who made it"
					    : "give an output folder, a capture file or a trace");
	free(*file);
	*file = NULL;
	return failure;
}

int import_path(const char *path, const struct import_options *options, struct timeline **timeline,
		struct error *error)
{
	char *file;

	if (strcmp(path, "-") == 0)
		return import_descriptor(STDIN_FILENO, "standard input", options, timeline, error);

	int fd = import_open(path, &file, error);

	if (fd < 0)
		return fd;

	int failure = import_descriptor(fd, file, options, timeline, error);

	close(fd);
	free(file);
	return failure;
}
