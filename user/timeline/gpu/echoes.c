/* Tells each echo what work it started, and hands it to its thread. */
#include <sys/param.h>

#include "base/units.h"
#include "timeline/internal.h"
#include "timeline/vocabulary.h"

/* Between the driver calls of one runtime call. Beyond it, the number was used twice. */
#define LONGEST_PAUSE (100 * NS_PER_MS)

/* The echoes with one correlation: a runtime call, and any driver calls in it. */
struct group {
	uint64_t count;
	uint64_t owner; /* which of them ended last */
	bool is_one_call;
};

/* Moves the reader past the group that it is at. */
static struct group survey_group(struct sorter_reader *reader)
{
	const struct event *event = &reader->whole.event;
	const uint64_t *thread = reader->record;
	uint64_t correlation = reader->key, first_thread = *thread;
	uint64_t first_end = UINT64_MAX, owner_start = 0, owner_end = 0;
	struct group group = { .is_one_call = true };

	for (; reader->valid && reader->key == correlation; sorter_next(reader), group.count++) {
		uint64_t end = event->start + event->duration;

		if (!group.count || end > owner_end ||
		    (end == owner_end && event->start < owner_start)) {
			group.owner = group.count;
			owner_start = event->start;
			owner_end = end;
		}
		first_end = MIN(first_end, end);
		group.is_one_call &= *thread == first_thread;
	}
	group.is_one_call &= owner_start <= first_end + LONGEST_PAUSE;
	return group;
}

static struct echo count_work(struct sorter_reader *work, uint64_t correlation, name_id kernels)
{
	const struct event *event = &work->whole.event;
	struct echo echo = { .correlation = correlation, .owns = true };

	for (; work->valid && work->key <= correlation; sorter_next(work))
		if (work->key == correlation)
			echo.kernel =
				!echo.pieces++ && event->category == kernels ? event->name : 0;
	return echo;
}

void gpu_sort_echoes(struct timeline *timeline, uint32_t pid)
{
	struct sorter *sorter = &timeline->gpu.sorter;
	struct sorter_reader ahead, echoes, work;
	name_id kernels = timeline_intern(timeline, CAT_KERNEL);
	uint64_t thread_ahead, thread, device;

	sorter_open(&ahead, sorter, (struct queue){ QUEUE_ECHOES, pid }, &thread_ahead,
		    sizeof(thread));
	sorter_open(&echoes, sorter, (struct queue){ QUEUE_ECHOES, pid }, &thread, sizeof(thread));
	sorter_open(&work, sorter, (struct queue){ QUEUE_WORK, pid }, &device, sizeof(device));
	while (ahead.valid) {
		struct echo owner = count_work(&work, ahead.key, kernels), other = { 0 };
		struct group group = survey_group(&ahead);

		for (uint64_t i = 0; i < group.count && echoes.valid; i++, sorter_next(&echoes))
			sorter_put(sorter, (struct queue){ QUEUE_THREAD_ECHOES, (track_id)thread },
				   echoes.whole.event.start,
				   group.is_one_call && i == group.owner ? &owner : &other,
				   sizeof(owner), &echoes.whole.event);
	}
	sorter_close(&ahead);
	sorter_close(&echoes);
	sorter_close(&work);
}
