/* Adds up spans by name, by category and as steps, and counts instants. */
#pragma once

#include "analysis/distribution.h"
#include "base/table.h"
#include "timeline/timeline.h"

/* The events that share a name and a category, and are all work on a GPU or all not. */
struct op {
	name_id name, category;
	uint64_t count;
	uint64_t total_ns;
	uint64_t wall_ns; /* like total_ns, but a span within another of the op adds nothing */
	uint64_t self_ns; /* while it was the last begun of its thread's open spans */
	struct distribution finished;
	bool is_wait, on_gpu, has_steps;
	bool in_gpu_process;  /* it has a span in a process whose GPU work was recorded */
	uint64_t gpu_ns;      /* of the work that was launched within it */
	uint64_t gpu_self_ns; /* of the work whose innermost scope it is */

	union {
		uint64_t counted_until; /* wall_ns has been, to this time on `counted_track` */
		uint64_t rank;          /* for sorting, once nothing more is added */
	};
	track_id counted_track;
	uint32_t category_place;
};

enum op_order {
	ORDER_TOTAL,
	ORDER_SELF,
	ORDER_COUNT,
	ORDER_MEAN,
	ORDER_P50,
	ORDER_P99,
	ORDER_MAX,
};

/* Which spans a report lists. Zero-initialised is the default. */
struct op_view {
	enum op_order order;
	uint32_t top; /* 0 leaves it to the report */
};

struct op_list {
	VEC(struct op) ops;
	/* Places in `ops`, plus one. Few names have a second category, so only those are hashed. */
	VEC(uint32_t) first_with_name;
	struct table others;
};

struct open_span {
	uint64_t end;
	uint32_t place;
};

struct op_totals {
	struct op_list spans, instants;
	struct op_list categories; /* `name` is the category, and only wall_ns is filled */
	struct op steps;           /* count, total_ns and finished */
	name_id step_category;
	name_id overlays[4]; /* categories that only repeat what other tracks show */
	uint64_t distribution_memory;
	struct op_view view;

	/* The track that is being read. */
	track_id track;
	bool nests, on_gpu;
	bool in_gpu_process; /* for the caller to set */
	uint64_t now;
	VEC(struct open_span) open;
};

/* With no timeline, step_category is 0. */
void op_totals_init(struct op_totals *totals, struct timeline *timeline);
void op_totals_begin_track(struct op_totals *totals, track_id id, const struct track *track);
void op_totals_add(struct op_totals *totals, const struct event *event);
void op_totals_end_track(struct op_totals *totals);
/* Counts a span in an op of the caller's own. */
void op_totals_add_duration(struct op_totals *totals, struct op *op, const struct event *span);
/* Finds or adds the op of spans that are not on a GPU. Valid until the next is added. */
struct op *op_totals_find(struct op_totals *totals, name_id name, name_id category);
/* Puts the most time first in each list, then the most events. Nothing can be added after it. */
void op_totals_sort(struct op_totals *totals);
/* After that, puts the spans in another order. */
void op_totals_set_view(struct op_totals *totals, struct op_view view);
void op_totals_free(struct op_totals *totals);
/* To be freed. Work on a GPU is told apart if other spans have its category too. */
char *op_category_name(const struct op_totals *totals, const struct timeline *timeline,
		       const struct op *category);

/* 0 if it is not known. */
uint64_t op_figure(struct op *op, enum op_order order);

static inline bool op_order_adds_up(enum op_order order)
{
	return order <= ORDER_COUNT;
}

static inline bool track_has_ops(const struct track *track)
{
	return track->kind == TRACK_THREAD || track->kind == TRACK_ASYNC ||
	       track->kind == TRACK_DEVICE;
}

static inline uint64_t op_unfinished(const struct op *op)
{
	return op->count - op->finished.count;
}
