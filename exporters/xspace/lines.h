/* Writes one track's events as XLines, one line for each lane. */
#pragma once

#include "exporters/xspace/gpu.h"

struct line;

struct lines {
	struct timeline *timeline;
	struct track track;
	const char *name;      /* in place of the track's own; may be NULL */
	name_id unit;          /* of a counter */
	bool name_process;     /* the plane holds several */
	uint32_t *row_count;   /* rows are shown in the order that they take numbers from this */
	struct gpu_stats *gpu; /* NULL unless the file has GPU planes */
	bool is_gpu_steps;     /* all on one line; an event's link has the step's id */

	/* Private. */
	struct plane *plane;
	VEC(struct line) lanes;
	uint64_t base, open_at;
	size_t held_bytes;
	name_id counter_name, key_correlation;
};

/* Events come in the cursor's order. The plane changes where the XSpace is split. */
void lines_add(struct lines *lines, struct plane *plane, const struct event *event);
void lines_end(struct lines *lines);
