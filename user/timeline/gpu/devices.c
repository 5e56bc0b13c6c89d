#include "timeline/gpu/devices.h"

#include "base/table.h"
#include "timeline/vocabulary.h"

static int by_address(const void *a, const void *b, void *timeline)
{
	return strcmp(timeline_text(timeline, *(const name_id *)a),
		      timeline_text(timeline, *(const name_id *)b));
}

gpu_list gpus_with_work(const struct timeline *timeline)
{
	struct table seen = TABLE_OF(name_id, bool);
	gpu_list gpus = { 0 };

	for (track_id id = 0; id < timeline_track_count(timeline); id++) {
		const struct track *track = timeline_track_at(timeline, id);

		if (track_is_gpu(track) && timeline_track_events(timeline, id) &&
		    !table_get(&seen, &track->name)) {
			table_put(&seen, &track->name);
			vec_push(&gpus, track->name);
		}
	}
	if (gpus.count)
		qsort_r(gpus.items, gpus.count, sizeof(name_id), by_address, (void *)timeline);
	table_free(&seen);
	return gpus;
}

const struct row *gpu_row(struct timeline *timeline, name_id gpu)
{
	return rows_find(timeline, TABLE_GPUS, timeline_text(timeline, gpu));
}

int gpu_index(struct timeline *timeline, name_id gpu)
{
	double index = row_number(gpu_row(timeline, gpu), "index");

	return index >= 0 && index <= INT16_MAX ? (int)index : -1;
}

char *gpu_title(struct timeline *timeline, name_id gpu)
{
	const char *title = row_text(gpu_row(timeline, gpu), "title");
	int index = gpu_index(timeline, gpu);

	if (title)
		return xstrdup(title);
	return index < 0 ? xasprintf("GPU %s", timeline_text(timeline, gpu))
			 : xasprintf("GPU %d", index);
}
