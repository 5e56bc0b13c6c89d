#include "serve/products.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "analysis/report_styles.h"
#include "base/temporary.h"
#include "exporters/export.h"
#include "importers/import.h"

static int write_xspace(struct timeline *timeline, const struct order *order, int fd,
			struct error *error)
{
	struct export_target target = { .stream = fd,
					.name = "the reply",
					.marks_planes = order->product == PRODUCT_PART };
	export_formats xspace = export_format_of_name(".xplane.pb");

	if (order->host[0])
		timeline_info(timeline)->host = timeline_intern(timeline, order->host);

	int failure = export_to_target(timeline, &target, &xspace, error);

	if (failure == -EOVERFLOW)
		return error_set(error, failure,
				 "the trace does not fit in a reply of 2 GiB; ask for less time, "
				 "or use 'ebprof remote'");
	return failure;
}

static void put_date(const struct timeline_info *info, FILE *out)
{
	time_t seconds = (time_t)(info->start_unix_ns / NS_PER_S);
	struct tm local;
	char date[64];

	strftime(date, sizeof(date), "%Y-%m-%d %H:%M:%S %z", localtime_r(&seconds, &local));
	fprintf(out, "Timestamp: %s\n", date);
}

static int write_summary(struct timeline *timeline, const struct order *order, int fd,
			 struct error *error)
{
	FILE *out = fdopen(dup(fd), "w");
	struct summary summary;

	if (!out)
		return temporary_failed(-errno, error);

	int failure = summary_compute(&summary, timeline, error);

	if (order->dated)
		put_date(timeline_info(timeline), out);
	if (!failure)
		report_write_text(&summary, order->detailed, out);
	summary_free(&summary);
	return fclose(out) == 0 ? failure : temporary_failed(-errno, error);
}

static int convert(const struct order *order, int capture_fd, const char *remark, int fd,
		   struct error *error)
{
	struct timeline *timeline;
	int failure = import_capture(capture_fd, "the capture", -1, &(struct import_options){ 0 },
				     &timeline, error);

	if (failure)
		return failure;
	if (*remark)
		timeline_warn(timeline, "%s", remark);
	failure = (order->product == PRODUCT_SUMMARY ? write_summary
						     : write_xspace)(timeline, order, fd, error);
	timeline_free(timeline);
	return failure;
}

static int open_for_reading(int fd, uint64_t *size, struct error *error)
{
	struct stat status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	int copy = fstat(fd, &status) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	if (copy < 0)
		return temporary_failed(-errno, error);
	*size = status.st_size;
	return copy;
}

int product_make(const struct order *order, int capture_fd, const char *remark, uint64_t *size,
		 struct error *error)
{
	if (order->product == PRODUCT_CAPTURE)
		return open_for_reading(capture_fd, size, error);

	int fd = temporary_open(error);

	if (fd < 0)
		return fd;

	int result =
		convert(order, capture_fd, remark, fd, error) ?: open_for_reading(fd, size, error);

	close(fd);
	return result;
}
