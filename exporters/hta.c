/* HolisticTraceAnalysis reads a folder that has a Chrome trace for each rank, and no other. */
#include <errno.h>

#include "exporters/chrome_gpu.h"
#include "exporters/format.h"
#include "exporters/guide.h"
#include "exporters/output.h"

/* In an old one, another capture's ranks would pass for this one's. */
static char *new_folder(const struct folder *parent)
{
	char *name = xstrdup(HTA_FOLDER);

	for (unsigned n = 2; folder_has(parent, name); n++) {
		free(name);
		name = xasprintf(HTA_FOLDER "_%u", n);
	}
	return name;
}

static char *file_name(const char *folder, const struct rank *rank)
{
	return xasprintf("%s/rank-%u.json", folder, rank->number);
}

static int write_rank(struct timeline *timeline, const struct export_target *target,
		      const char *folder, const struct rank *rank, struct error *error)
{
	char *name = file_name(folder, rank);
	struct output output;
	int failure = output_open(&output, target, name, false, error);

	failure = failure ?: chrome_encode_rank(timeline, rank, &output.writer, error);
	failure = failure ?: output_publish(&output, error);
	output_close(&output);
	free(name);
	return failure;
}

static int write_ranks(struct timeline *timeline, const struct export_target *target,
		       const rank_list *ranks, struct error *error)
{
	char *folder = new_folder(target->folder);
	size_t written = 0;
	int failure = 0;

	while (written < ranks->count && !failure) {
		failure = write_rank(timeline, target, folder, &ranks->items[written], error);
		written += !failure;
	}
	while (failure && written) {
		char *name = file_name(folder, &ranks->items[--written]);

		folder_remove_file(target->folder, name);
		free(name);
	}
	if (!failure)
		guide_print(target, "HTA", "give ", folder, " to TraceAnalysis as trace_dir");
	free(folder);
	return failure;
}

int hta_export(struct timeline *timeline, const struct export_target *target, struct error *error)
{
	if (!target->folder || target->name)
		return error_usage(error,
				   "the format hta is a file for each rank; give -o a folder");

	rank_list ranks = chrome_ranks(timeline);
	int failure = ranks.count
			      ? write_ranks(timeline, target, &ranks, error)
			      : error_set(error, ENODATA,
					  "the format hta needs work on a GPU, and the input has "
					  "none; record a CUDA program with --gpu");

	vec_free(&ranks);
	return failure;
}
