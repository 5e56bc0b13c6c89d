/* Sets echoes and work aside as they are added, and runs the stages when the timeline is sealed. */
#include <sys/param.h>

#include "base/units.h"
#include "timeline/internal.h"
#include "timeline/vocabulary.h"

void gpu_linking_init(struct timeline *timeline)
{
	struct gpu_linking *linking = &timeline->gpu;

	linking->echo_category = timeline_intern(timeline, CAT_GPU_CALL_ECHO);
	linking->runtime_category = timeline_intern(timeline, CAT_GPU_RUNTIME);
	linking->driver_category = timeline_intern(timeline, CAT_GPU_DRIVER);
	linking->key_correlation = timeline_intern(timeline, KEY_CORRELATION);
	linking->merged_threads = TABLE_OF(track_id, bool);
	linking->path_ids = TABLE_OF(uint32_t[3], uint32_t);
	sorter_init(&linking->sorter, timeline);
}

void gpu_linking_free(struct gpu_linking *linking)
{
	sorter_free(&linking->sorter);
	table_free(&linking->merged_threads);
	table_free(&linking->path_ids);
	vec_free(&linking->paths);
}

bool gpu_linking_take(struct timeline *timeline, track_id id, const struct event *event)
{
	struct gpu_linking *linking = &timeline->gpu;
	const struct track *track = timeline_track_at(timeline, id);
	bool is_work = track->kind == TRACK_DEVICE;
	bool is_echo = event->category == linking->echo_category;
	uint64_t correlation;

	if (event->kind != EVENT_SPAN || (!is_work && track->kind != TRACK_THREAD) ||
	    !event_number(event, linking->key_correlation, &correlation))
		return false;

	struct event kept = *event;

	/* The stages subtract times, with signs. */
	kept.start = MIN(event->start, GPU_LATEST_TIME);
	kept.duration = MIN(event->duration, GPU_LATEST_TIME - kept.start);
	sorter_put(&linking->sorter,
		   (struct queue){ is_work ? QUEUE_WORK : QUEUE_ECHOES, track->pid }, correlation,
		   &(uint64_t){ id }, sizeof(uint64_t), &kept);
	/* A call that knows its correlation, as in PyTorch's traces, is its own echo. */
	return is_work || is_echo;
}

static int link_process(struct timeline *timeline, uint32_t pid, struct error *error)
{
	struct sorter *sorter = &timeline->gpu.sorter;
	process_tracks tracks = { 0 };
	int failure = 0;

	gpu_sort_echoes(timeline, pid);
	for (track_id id = 0; id < timeline_track_count(timeline); id++)
		if (timeline_track_at(timeline, id)->pid == pid)
			vec_push(&tracks, id);
	vec_for_each(track, &tracks)
		if (sorter_has(sorter, (struct queue){ QUEUE_THREAD_ECHOES, *track }))
			gpu_merge_calls(timeline, *track);
	store_flush(&timeline->store);
	if (sorter_has(sorter, (struct queue){ QUEUE_WORK, pid })) {
		failure = gpu_attribute(timeline, pid, &tracks, error);
		gpu_link_work(timeline, pid);
	}
	vec_free(&tracks);
	return failure;
}

static bool needs_linking(const struct sorter *sorter, uint32_t pid)
{
	return sorter_has(sorter, (struct queue){ QUEUE_WORK, pid }) ||
	       sorter_has(sorter, (struct queue){ QUEUE_ECHOES, pid });
}

int gpu_linking_run(struct timeline *timeline, struct error *error)
{
	struct gpu_linking *linking = &timeline->gpu;
	int failure = 0;

	if (!linking->sorter.queues.count)
		return 0;
	if (needs_linking(&linking->sorter, HOST_PID))
		failure = link_process(timeline, HOST_PID, error);
	vec_for_each(process, &timeline->info.processes)
		if (!failure && process->pid != HOST_PID &&
		    needs_linking(&linking->sorter, process->pid))
			failure = link_process(timeline, process->pid, error);
	table_free(&linking->path_ids);
	if (linking->early_work)
		timeline_warn(
			timeline,
			"%s of the GPU's kernels and copies seem to start before their launch, by "
			"up to %s: the clocks differ by at least that, and these have no arrow",
			format_count(linking->early_work).text,
			format_duration(linking->earliest_ns).text);
	return failure ?: sorter_check(&linking->sorter, error) ?: store_seal(&timeline->store, error);
}

uint32_t gpu_path_count(const struct timeline *timeline)
{
	return (uint32_t)timeline->gpu.paths.count;
}

const struct gpu_path *gpu_path_at(const struct timeline *timeline, uint32_t id)
{
	return &timeline->gpu.paths.items[id - 1];
}

static int read_steps(struct timeline *timeline, struct queue queue, gpu_step_handler *handle,
		      void *context, struct error *error)
{
	struct sorter_reader reader;
	struct gpu_step step;

	for (sorter_open(&reader, &timeline->gpu.sorter, queue, &step, sizeof(step)); reader.valid;
	     sorter_next(&reader))
		handle(context, &step);
	sorter_close(&reader);
	return merge_report(timeline->gpu.sorter.failure, error);
}

int gpu_steps_of_process(struct timeline *timeline, uint32_t pid, gpu_step_handler *handle,
			 void *context, struct error *error)
{
	return read_steps(timeline, (struct queue){ QUEUE_PROCESS_STEPS, pid }, handle, context,
			  error);
}

int gpu_steps_of_gpu(struct timeline *timeline, name_id gpu, gpu_step_handler *handle,
		     void *context, struct error *error)
{
	return read_steps(timeline, (struct queue){ QUEUE_GPU_STEPS, gpu }, handle, context, error);
}
