/*
 * What XProf needs for GPU work. Left to itself, it would take a step to last from its first kernel
 * to its last, and would miss the launches of other threads. So steps and arrows are written out
 * in full here. It leaves a file as it is when every plane has the stat `group_id`.
 */
#pragma once

#include "exporters/xspace/plane.h"
#include "exporters/xspace/shares.h"
#include "timeline/gpu/devices.h"

#define GPU_PLANES 500 /* XProf's limit */
/* The line of a GPU's plane that XProf takes the steps from. It is negative there too. */
#define GPU_STEPS_LINE ((int64_t)(int32_t)0xdeadbeef)

struct gpu_stats;

/* Gives NULL if no GPU ran a kernel: beside a GPU plane, XProf times only steps that have one. */
int gpu_stats_new(struct timeline *timeline, const struct share *share, struct gpu_stats **stats,
		  struct error *error);
void gpu_stats_free(struct gpu_stats *stats);

/* These two take NULL. The GPU with this number in its plane's name, or 0. */
name_id gpu_of_plane(const struct gpu_stats *stats, uint32_t number);
bool gpu_has_plane(const struct gpu_stats *stats, const struct track *track);

/* False for one of another file's process, which may share the GPU. */
bool gpu_has_step(const struct gpu_stats *stats, uint64_t id);

void gpu_put_properties(struct plane *plane, name_id gpu);
/* XProf tells copies from kernels by their names alone. */
struct event_type gpu_event_type(struct gpu_stats *stats, const struct track *track,
				 const struct event *event);
/* For any event of a file that has GPU planes. */
void gpu_put_stats(struct gpu_stats *stats, struct plane *plane, struct writer *out,
		   const struct track *track, const struct event *event);
/* For a call or work that has a link, in any file. */
void gpu_put_arrow(struct writer *out, const struct event *event);
/* For work or a step whose link has the step's id. */
void gpu_put_group(struct gpu_stats *stats, struct writer *out, const struct event *event);
/* For a step, on its thread or on a GPU's line of steps. */
void gpu_put_step_name(struct gpu_stats *stats, struct writer *out, const struct event *step);
