/*
 * Adds up the work on GPUs. The figures of each GPU become fields of its row in TABLE_GPUS, and
 * the time that each op launched goes into its `gpu_ns`.
 */
#pragma once

#include "analysis/ops.h"
#include "timeline/rows.h"
#include "timeline/sorter.h"

#define ACTIVITY_SOURCE "cupti"

/* Copies that have figures of their own: KEY_bytes, KEY_ns and KEY_bytes_per_s. */
struct copy_class {
	const char *key, *direction;
	const char *host_kind; /* NULL for all */
};

#define COPY_CLASSES 8
extern const struct copy_class copy_classes[COPY_CLASSES];

struct gpu_totals {
	struct timeline *timeline;
	bool any_work;
	uint64_t work_ns, unscoped_ns, guessed_ns; /* plain sums */
	struct op_totals steps; /* each step that has work, as a span as long as that work */

	/* Private. */
	name_id kernel, copy, key_bytes, key_direction, key_from_kind, key_to_kind,
		key_step_guessed;
	struct sorter sorter;
	uint64_t *path_ns;
	struct table pids; /* a set of those with work */
};

void gpu_totals_init(struct gpu_totals *totals, struct timeline *timeline);
bool gpu_totals_has_process(const struct gpu_totals *totals, uint32_t pid);
/* Takes the events of a GPU's tracks. */
void gpu_totals_add(struct gpu_totals *totals, const struct track *track, const struct event *work);
/* Before the ops are sorted. */
int gpu_totals_finish(struct gpu_totals *totals, struct op_totals *ops, struct error *error);
void gpu_totals_free(struct gpu_totals *totals);

/* A field of a copy class, such as "bytes". */
double gpu_copy_figure(const struct row *gpu, const struct copy_class *class, const char *figure);
