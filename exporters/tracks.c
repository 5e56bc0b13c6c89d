#include "exporters/tracks.h"

#include "timeline/gpu/devices.h"
#include "timeline/series.h"

static int rank_in_process(const struct track *track)
{
	bool is_threads = track->kind == TRACK_THREAD || track->kind == TRACK_THREAD_STATE ||
			  track->kind == TRACK_SAMPLES;

	return is_threads ? 0 : (int)track->kind;
}

/* Samples may go on the thread's own row, which comes before that of its states. */
static uint32_t place_in_thread(const struct track *track)
{
	return track->kind == TRACK_THREAD_STATE ? UINT32_MAX : track->kind;
}

static int compare_tracks(const void *left, const void *right, void *timeline)
{
	const struct track *a = timeline_track_at(timeline, *(const track_id *)left);
	const struct track *b = timeline_track_at(timeline, *(const track_id *)right);

	if (a->kind == TRACK_LOSSES || b->kind == TRACK_LOSSES)
		return (b->kind == TRACK_LOSSES) - (a->kind == TRACK_LOSSES);
	if (a->pid != b->pid)
		return COMPARE(a->pid, b->pid);
	if (rank_in_process(a) != rank_in_process(b))
		return rank_in_process(a) - rank_in_process(b);
	if (a->tid != b->tid)
		return COMPARE(a->tid, b->tid);
	if (a->kind != b->kind)
		return COMPARE(place_in_thread(a), place_in_thread(b));
	if (a->index != b->index)
		return COMPARE(a->index, b->index);
	return a->stream != b->stream ? COMPARE(a->stream, b->stream) : COMPARE(a->name, b->name);
}

static uint64_t row_events(const struct timeline *timeline, track_id track)
{
	uint32_t kind = timeline_track_at(timeline, track)->kind;

	return kind == TRACK_CPU || kind == TRACK_SAMPLES ? 0
							  : timeline_track_events(timeline, track);
}

static track_list list_in_order(const struct timeline *timeline, bool with_samples)
{
	track_list list = { 0 };

	for (track_id track = 0; track < timeline_track_count(timeline); track++)
		if (row_events(timeline, track) ||
		    (with_samples && timeline_track_at(timeline, track)->kind == TRACK_SAMPLES))
			vec_push(&list, track);
	if (list.count)
		qsort_r(list.items, list.count, sizeof(track_id), compare_tracks, (void *)timeline);
	return list;
}

track_list tracks_in_row_order(const struct timeline *timeline)
{
	return list_in_order(timeline, false);
}

track_list tracks_with_samples(const struct timeline *timeline)
{
	return list_in_order(timeline, true);
}

uint64_t tracks_row_events(const struct timeline *timeline)
{
	uint64_t total = 0;

	for (track_id track = 0; track < timeline_track_count(timeline); track++)
		total += row_events(timeline, track);
	return total;
}

name_id tracks_unit(const struct timeline *timeline, track_id track)
{
	const struct series *series = series_of(timeline, track);

	return series ? series->graph_unit : 0;
}

const char *tracks_thread_name(struct timeline *timeline, uint32_t pid, uint32_t tid)
{
	name_id name = timeline_thread(timeline, pid, tid)->name;

	return name ? timeline_text(timeline, name) : "thread";
}

static char *stream_name(struct timeline *timeline, const struct track *track)
{
	char *device = track_is_gpu(track) ? gpu_title(timeline, track->name)
					   : xasprintf("device %u", track->index);
	char *name = xasprintf("%s stream %u", device, track->stream);

	free(device);
	return name;
}

static char *track_name(struct timeline *timeline, const struct track *track)
{
	switch (track->kind) {
	case TRACK_THREAD:
		return xstrdup(tracks_thread_name(timeline, track->pid, track->tid));
	case TRACK_THREAD_STATE:
		return xasprintf("%s %u state",
				 tracks_thread_name(timeline, track->pid, track->tid), track->tid);
	case TRACK_ASYNC:
		return xstrdup(track->name ? timeline_text(timeline, track->name) : "async spans");
	case TRACK_DEVICE:
		return stream_name(timeline, track);
	case TRACK_LOSSES:
		return xstrdup("lost events");
	default:
		return xstrdup(track->name ? timeline_text(timeline, track->name) : "counter");
	}
}

char *tracks_row_name(struct timeline *timeline, const struct track *track, uint32_t lane)
{
	char *name = track_name(timeline, track);

	if (!lane)
		return name;

	char *longer;

	if (track->kind == TRACK_COUNTER)
		longer = xasprintf("%s (not finite)", name);
	else if (track->kind == TRACK_THREAD)
		longer = xasprintf("%s %u (lane %u)", name, track->tid, lane + 1);
	else
		longer = xasprintf("%s (lane %u)", name, lane + 1);
	free(name);
	return longer;
}
