/*
 * How sealing links GPU work to its calls. Neither may fit in memory, so each stage reads sorted
 * queues side by side and fills the next:
 *
 *   echoes.c       ECHOES and WORK          to THREAD_ECHOES, which know what they started
 *   calls.c        those and the probes     to the thread's track, and THREAD_LAUNCHES
 *   attribution.c  those and the scopes     to LAUNCHES, which know their scope and step
 *   work.c         those and WORK           to the device tracks, and the steps of links.h
 */
#pragma once

#include "timeline/gpu/links.h"
#include "timeline/sorter.h"

#define GPU_LATEST_TIME ((uint64_t)1 << 61)

enum gpu_queue {
	/* Of a process, by correlation. */
	QUEUE_ECHOES,   /* a track's id, and the event */
	QUEUE_WORK,     /* the same */
	QUEUE_LAUNCHES, /* struct launch */
	/* Of a thread's track, by time. */
	QUEUE_THREAD_ECHOES,   /* struct echo, and the event */
	QUEUE_THREAD_LAUNCHES, /* struct launch, at the middle of its call */
	/* Of a process. */
	QUEUE_STEPS,         /* struct host_step, by start */
	QUEUE_STEP_WORK,     /* by the step's id */
	QUEUE_PROCESS_STEPS, /* struct gpu_step */
	/* Of a GPU. */
	QUEUE_GPU_STEPS, /* struct gpu_step */
};

struct echo {
	uint64_t correlation;
	uint64_t owns; /* of the echoes with this correlation, this is the one that stands for it */
	uint64_t pieces; /* of work */
	uint64_t kernel; /* the name_id of the work, if that is one kernel */
};

/* The work of one correlation. A call has several if the driver calls in it had their own. */
struct launch {
	uint64_t correlation, call_correlation;
	uint64_t id, first_piece;
	uint64_t thread, start, duration;
	uint64_t path, step, step_number, step_guessed;
};

/* Its id is its place in the queue, counted on from the last process's. */
struct host_step {
	uint64_t track, end, name, number, unfinished;
};

struct gpu_linking {
	/* These three are consecutive. */
	name_id echo_category, runtime_category, driver_category;
	name_id key_correlation;
	struct sorter sorter;
	struct table merged_threads; /* a set of track_id */
	VEC(struct gpu_path) paths;
	struct table path_ids;
	uint64_t launches, steps; /* how many ids have been given */
	uint64_t early_work, earliest_ns;
};

void gpu_linking_init(struct timeline *timeline);
void gpu_linking_free(struct gpu_linking *linking);

/* A quick test of whether gpu_linking_take needs to see an event. */
static inline bool gpu_linking_wants(const struct gpu_linking *linking, const struct track *track,
				     const struct event *event)
{
	return event->arg_count &&
	       (track->kind == TRACK_DEVICE || event->category - linking->echo_category < 3);
}

/* True if the event is now the linking's to store. */
bool gpu_linking_take(struct timeline *timeline, track_id track, const struct event *event);
/* After the store is sealed. */
int gpu_linking_run(struct timeline *timeline, struct error *error);

static inline bool is_recorded_call(const struct gpu_linking *linking, const struct event *event)
{
	return event->kind == EVENT_SPAN && !event->is_merged &&
	       (event->category == linking->runtime_category ||
		event->category == linking->driver_category);
}

/* The stages. `tracks` are the process's own. */
typedef VEC(track_id) process_tracks;

void gpu_sort_echoes(struct timeline *timeline, uint32_t pid);
void gpu_merge_calls(struct timeline *timeline, track_id thread);
int gpu_attribute(struct timeline *timeline, uint32_t pid, const process_tracks *tracks,
		  struct error *error);
void gpu_link_work(struct timeline *timeline, uint32_t pid);
