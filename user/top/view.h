/* What `top` shows of one window, taken from its summary. Texts are as the target chose them. */
#pragma once

#include "analysis/summary.h"
#include "rolling/rolling.h"

#define GRID_MAX_COLUMNS 10

enum cell_form {
	CELL_TEXT,
	CELL_ID,
	CELL_COUNT,
	CELL_TIME,
	CELL_SHARE,
	CELL_SIZE,
	CELL_RATE, /* of bytes */
};

struct grid_column {
	const char *heading;
	enum cell_form form;
	int need; /* on a narrow screen, those with the least go first */
};

struct grid_row {
	struct cell {
		double number; /* NaN if it was not measured */
		char *text;
	} cells[GRID_MAX_COLUMNS];
};

struct grid {
	const struct grid_column *columns;
	size_t column_count, usual_order;
	VEC(struct grid_row) rows;
	size_t left_out;
	const char *why_empty;
};

enum grid_id {
	GRID_SPANS,
	GRID_THREADS,
	GRID_NETWORK,
	GRID_GPUS,
	GRIDS,
};

struct view {
	struct rolling_extent extent;
	uint64_t end_unix_ns;
	char *target, *verdict, *steps; /* the last may be NULL */
	uint64_t events, lost;
	bool lacks_steps;      /* see leaders_lack_whole_step */
	sentence_list advice;  /* the primary finding's recommendations */
	sentence_list details; /* all of the verdict, then the sources' remarks. "" parts them */
	struct grid grids[GRIDS];
};

struct view *view_new(struct summary *summary, struct rolling_extent extent);
void view_free(struct view *view);

/* Numbers go from the largest, and texts from A. What was not measured comes last. */
void grid_sort(struct grid *grid, size_t column, bool reversed);
/* The caller frees it. */
char *grid_text(const struct grid *grid, size_t row, size_t column);
