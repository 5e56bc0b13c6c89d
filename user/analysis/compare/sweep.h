/*
 * Steps and operations in groups that stand side by side: one for each value of a key, or with no
 * key one for each input. Inputs are added one at a time, and their timelines are not kept.
 */
#pragma once

#include "analysis/compare/input.h"
#include "timeline/names.h"

#define SWEEP_MAX_VALUES 100
#define SWEEP_MAX_CELLS 200000
#define NO_GROUP UINT32_MAX

enum group_kind {
	GROUP_INPUT,
	GROUP_VALUE,
	GROUP_REST, /* the values that came after SWEEP_MAX_VALUES others */
	GROUP_NONE, /* what has no value */
};

struct group {
	enum group_kind kind;
	char *value; /* an input's path; NULL for the last two kinds */
	struct op steps;
	uint64_t spans, self_ns;
	VEC(uint32_t) inputs;
	bool has_part; /* of an input, so that the input's verdict is not about this group alone */
	VEC(uint32_t) cells, category_cells; /* in order, after sweep_finish */
};

/* An operation or a category within a group. Its texts are in the sweep's names. */
struct cell {
	uint32_t group;
	name_id name, category;
	uint32_t on_gpu;
};

struct cells {
	VEC(struct cell) list;
	struct table places; /* from a cell to its place in the list, plus one */
};

struct sweep {
	const char *key; /* may be NULL */
	VEC(struct input) inputs;
	VEC(struct group) groups;
	struct names names;
	/* A cell's place is also that of its figures in `totals`, which knows it by that name. */
	struct cells ops, categories;
	struct op_totals totals;

	/* After sweep_finish. */
	struct op_view view;
	VEC(uint32_t) order; /* of the groups */
	sentence_list notes;

	/* Private. */
	struct table values;    /* from the hash of a value to its group */
	uint32_t rest, none;    /* groups, or NO_GROUP until they are needed */
	struct names seen_keys; /* for the error */
	VEC(uint32_t) cell_categories;
	track_id tracks;
	bool out_of_cells, out_of_periods;
};

void sweep_init(struct sweep *sweep, const char *key);
int sweep_add(struct sweep *sweep, const char *path, struct timeline *timeline,
	      struct error *error);
/* Fails if no input has the key. */
int sweep_finish(struct sweep *sweep, struct op_view view, struct error *error);
void sweep_free(struct sweep *sweep);

void sweep_write_text(struct sweep *sweep, FILE *out);
void sweep_write_json(struct sweep *sweep, FILE *out);

/* For sweep_add. Each finds or adds the group; `value` is NULL for what has none. */
uint32_t sweep_group(struct sweep *sweep, const char *value, size_t length);
uint32_t sweep_input_group(struct sweep *sweep, const char *path);
/* Into the track that `totals` is reading. */
void sweep_add_span(struct sweep *sweep, struct cell cell, const struct event *span);

/* For the writers. */
const char *sweep_text(const struct sweep *sweep, name_id name);
/* An unfinished step counts for the part that was seen. NaN if none finished. */
double group_step_count(const struct group *group);
/* The verdict of its inputs. NULL if it has only a part of one; "mixed" if they differ. */
const char *group_verdict(const struct sweep *sweep, const struct group *group);
/* To be freed. As op_category_name. */
char *sweep_category_name(const struct sweep *sweep, const struct cell *cell);
const char *group_title(const struct group *group);
/* Whether every group that has a value has steps. */
bool sweep_goes_per_step(const struct sweep *sweep);

struct sweep_row {
	struct cell cell;
	uint64_t rank;
};

typedef VEC(struct sweep_row) sweep_rows;

void sweep_sort_rows(sweep_rows *rows);
/* Each operation or category once, in order, as a cell of group 0. To be freed. */
sweep_rows sweep_list_rows(const struct sweep *sweep, bool of_categories, bool only_with_steps);
