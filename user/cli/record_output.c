#include "cli/record_output.h"

#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "analysis/digest.h"
#include "analysis/report_styles.h"
#include "importers/import.h"

char *record_output_free_name(const char *wanted, bool (*is_taken)(const char *path))
{
	time_t now = time(NULL);
	struct tm local;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "ebprof-%Y%m%d-%H%M%S", localtime_r(&now, &local));

	const char *base = wanted ?: stamp;
	char *name = xstrdup(base);
	int length = (int)strlen(base);

	while (length > 1 && base[length - 1] == '/')
		length--;
	for (int twin = 2; is_taken(name); twin++) {
		free(name);
		name = xasprintf("%.*s-%d", length, base, twin);
	}
	return name;
}

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

int record_output_create(struct folder *folder, const export_formats *formats, struct error *error)
{
	const char *taken = folder_has(folder, CAPTURE_FILE_NAME)
				    ? "a capture"
				    : export_find_conflict(folder, formats);

	if (taken)
		return error_set(
			error, EEXIST,
			"'%s' already holds %s; choose another folder with -o, or remove it",
			folder_path(folder), taken);

	int fd = folder_create_file(folder, CAPTURE_FILE_NAME, error);

	if (fd >= 0)
		digest_mark_unfinished(fd);
	return fd;
}

int record_output_open(const char *path, const export_formats *formats, struct folder **folder,
		       struct error *error)
{
	char *fresh = path ? NULL : record_output_free_name(NULL, exists);
	int failure = folder_open(path ?: fresh, folder, error);

	free(fresh);
	return failure ?: record_output_create(*folder, formats, error);
}

static int summarize(struct timeline *timeline, int capture_fd, uint64_t max_size, FILE *out,
		     struct error *error)
{
	struct summary summary;
	int failure = summary_compute(&summary, timeline, error);

	if (!failure)
		digest_append(capture_fd, &summary, max_size);
	if (!failure && out)
		report_write_text(&summary, false, out);
	summary_free(&summary);
	return failure;
}

/* The summary comes even if an export fails, since the capture is whole. */
int record_output_finish(struct folder *folder, int capture_fd, const export_formats *formats,
			 uint64_t max_size, FILE *out, struct error *error)
{
	char *guide = NULL, *name = xasprintf("%s/" CAPTURE_FILE_NAME, folder_path(folder));
	struct timeline *timeline = NULL;
	struct error report_error;
	size_t guide_size;
	int failure = import_capture(capture_fd, name, folder_fd(folder),
				     &(struct import_options){ 0 }, &timeline, error);

	free(name);
	if (failure)
		return failure;

	FILE *guide_stream = open_memstream(&guide, &guide_size);

	failure = export_to_folder(timeline, folder, formats, guide_stream ?: stderr, error);
	if (guide_stream)
		fclose(guide_stream);
	if (summarize(timeline, capture_fd, max_size, out, &report_error) != 0 && !failure) {
		*error = report_error;
		failure = -EIO;
	}
	if (out)
		fprintf(out, "\n%s", guide ?: "");
	free(guide);
	timeline_free(timeline);
	return failure;
}

void record_output_close(struct folder *folder, int capture_fd, bool keep)
{
	if (capture_fd >= 0)
		close(capture_fd);
	if (capture_fd >= 0 && !keep)
		folder_remove_file(folder, CAPTURE_FILE_NAME);
	(keep ? folder_close : folder_abandon)(folder);
}
