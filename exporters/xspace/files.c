/*
 * Lays out XSpace files as XProf expects them. Protobuf reads no message of 2 GiB, so a bigger
 * trace is split by time, into runs: XProf would load the files of one run all at once.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "base/units.h"
#include "exporters/format.h"
#include "exporters/guide.h"
#include "exporters/tracks.h"
#include "exporters/xspace/schema.h"
#include "exporters/xspace/space.h"

#define PROTOBUF_LIMIT (2 * GIB - MIB)
#define USUAL_EVENT_SIZE 20
#define MOST_PARTS 256
#define TIME_SAMPLES 65536
#define RUNS XSPACE_FOLDER "/profile/"
#define SUFFIX ".xplane.pb"

typedef VEC(uint64_t) time_list;
typedef VEC(char *) name_list;

struct layout {
	struct timeline *timeline;
	const struct export_target *target;
	uint64_t limit;
	share_list shares;
	time_list starts; /* a sorted sample, taken only if there is to be a split */
};

static bool run_exists(const struct folder *folder, const char *run, size_t parts)
{
	char *first = xasprintf("%s_part%0*d", run, snprintf(NULL, 0, "%zu", parts), 1);
	bool exists = folder_has(folder, parts > 1 ? first : run);

	free(first);
	return exists;
}

/* XProf would answer from the caches in a run that it has seen, so an old one is never reused. */
static char *new_run(const struct layout *layout, size_t parts)
{
	time_t seconds = (time_t)(timeline_info(layout->timeline)->start_unix_ns / NS_PER_S);
	struct tm local = { 0 };
	char date[64] = RUNS "undated";

	if (seconds && localtime_r(&seconds, &local))
		strftime(date, sizeof(date), RUNS "%Y_%m_%d_%H_%M_%S", &local);

	char *run = xstrdup(date);

	for (unsigned n = 2; run_exists(layout->target->folder, run, parts); n++) {
		free(run);
		run = xasprintf("%s_%u", date, n);
	}
	return run;
}

static char *part_name(const struct layout *layout, const struct share *share, const char *run,
		       size_t part, size_t parts)
{
	const char *name = layout->target->name;
	char tag[32] = "";

	if (parts > 1)
		snprintf(tag, sizeof(tag), "_part%0*zu", snprintf(NULL, 0, "%zu", parts), part + 1);
	if (!name)
		return xasprintf("%s%s/%s" SUFFIX, run, tag, share->name);

	const char *suffix = strstr(name, SUFFIX) ?: strrchr(name, '.') ?: strchr(name, '\0');

	return xasprintf("%.*s%s%s", (int)(suffix - name), name, tag, suffix);
}

static int compare_times(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int sample_starts(struct layout *layout, struct error *error)
{
	track_list tracks = tracks_in_row_order(layout->timeline);
	uint64_t stride = tracks_row_events(layout->timeline) / TIME_SAMPLES + 1, seen = 0;
	int failure = 0;

	for (size_t i = 0; i < tracks.count && !failure; i++) {
		struct timeline_cursor *cursor =
			timeline_cursor_open(layout->timeline, tracks.items[i]);

		for (const struct event *event; (event = timeline_cursor_next(cursor));)
			if (seen++ % stride == 0)
				vec_push(&layout->starts, event->start);
		failure = timeline_cursor_close(cursor, error);
	}
	vec_sort(&layout->starts, compare_times);
	vec_free(&tracks);
	return failure;
}

static void print_guide(const struct layout *layout, const char *first_name, size_t parts)
{
	const struct export_target *target = layout->target;

	if (target->name)
		guide_print(target, "XProf", "put ", first_name,
			    " in LOGDIR/" RUNS "RUN/, then: xprof --logdir LOGDIR");
	else
		guide_print(target, "XProf", "xprof --logdir ", NULL, "");
	if (layout->shares.count > 1)
		guide_remark(target,
			     "(%zu files, one for each rank or host, which XProf lists as hosts)",
			     layout->shares.count);
	if (parts > 1)
		guide_remark(target, "(split by time into %zu %s, to keep each under %s)", parts,
			     target->name ? "files" : "runs", format_size(layout->limit).text);
}

/* Appends the name of each file that it leaves. */
static int write_share(const struct layout *layout, const struct share *share, const char *run,
		       size_t count, name_list *published, struct error *error)
{
	struct space_part *parts = xcalloc(count, sizeof(*parts));
	size_t opened = 0;
	int failure = 0;

	for (; opened < count && !failure; opened++) {
		char *name = part_name(layout, share, run, opened, count);
		struct space_part *part = &parts[opened];

		failure = output_open(&part->output, layout->target, name, true, error);
		part->output.writer.limit = layout->limit;
		part->from = opened && layout->starts.count
				     ? layout->starts.items[opened * layout->starts.count / count]
				     : timeline_info(layout->timeline)->start;
		free(name);
	}
	failure = failure ?: space_encode(layout->timeline, share, parts, count, error);
	for (size_t i = 0; i < count && !failure; i++)
		failure = output_finish(&parts[i].output, error);
	for (size_t i = 0; i < opened; i++) {
		failure = failure ?: output_publish(&parts[i].output, error);
		if (!failure)
			vec_push(published, xstrdup(parts[i].output.name));
		output_close(&parts[i].output);
	}
	free(parts);
	return failure;
}

/* XProf would list an empty one. */
static void remove_runs(const struct layout *layout, const char *run, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char *path = part_name(layout, layout->shares.items, run, i, count);
		const char *name = path;

		*strrchr(path, '/') = '\0';

		int parent = folder_open_parent(layout->target->folder, &name);

		if (parent >= 0) {
			unlinkat(parent, name, AT_REMOVEDIR);
			close(parent);
		}
		free(path);
	}
}

/* Fails with -EOVERFLOW, and leaves nothing, if a part comes out too big. */
static int write_parts(const struct layout *layout, size_t count, struct error *error)
{
	char *run = layout->target->name ? NULL : new_run(layout, count);
	name_list published = { 0 };
	int failure = 0;

	vec_for_each(share, &layout->shares)
		failure = failure ?: write_share(layout, share, run, count, &published, error);
	if (!failure && published.count)
		print_guide(layout, published.items[0], count);
	vec_for_each(name, &published) {
		if (failure)
			folder_remove_file(layout->target->folder, *name);
		free(*name);
	}
	if (failure && run && published.count)
		remove_runs(layout, run, count);
	vec_free(&published);
	free(run);
	return failure;
}

static uint64_t most_events(const share_list *shares)
{
	uint64_t most = 0;

	vec_for_each(share, shares)
		most = MAX(most, share->events);
	return most;
}

int xspace_export(struct timeline *timeline, const struct export_target *target,
		  struct error *error)
{
	struct layout layout = {
		.timeline = timeline,
		.target = target,
		.limit = MIN(target->xspace_limit ?: PROTOBUF_LIMIT, PROTOBUF_LIMIT),
		.shares = shares_divide(timeline, target->name || !target->folder)
	};
	size_t most = target->folder ? MOST_PARTS : 1;
	size_t count = MIN(most_events(&layout.shares) * USUAL_EVENT_SIZE / layout.limit + 1, most);
	int failure;

	for (;; count = MIN(2 * count, most)) {
		failure = count > 1 && !layout.starts.count ? sample_starts(&layout, error) : 0;
		failure = failure ?: write_parts(&layout, count, error);
		if (failure != -EOVERFLOW || count == most)
			break;
	}
	if (failure == -EOVERFLOW)
		error_set(error, failure, "the XSpace does not fit in %zu %s of %s; %s", most,
			  most > 1 ? "files" : "stream", format_size(layout.limit).text,
			  most > 1 ? "raise --max-xspace-size, or use --format perfetto"
				   : "give -o a folder, where it can be split");
	vec_free(&layout.starts);
	shares_free(&layout.shares);
	return failure;
}
