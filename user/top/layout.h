/* Lays a view out for a screen of any size, or as a plain frame. */
#pragma once

#include "top/lines.h"

enum panel {
	PANEL_OVERVIEW,
	PANEL_VERDICT,
	PANEL_FIRST_GRID, /* then one for each enum grid_id */
	PANEL_MESSAGES = PANEL_FIRST_GRID + GRIDS,
	PANEL_OUTPUT,
	PANELS,
};

struct layout {
	struct view *view;
	enum panel panel;
	bool shows_help;
	struct grid_order orders[GRIDS];
	/* Lines from the top, or in a log from the bottom. Laying out keeps it within bounds. */
	size_t scroll;
	size_t page; /* set by laying out: how many lines scroll at once */

	const char *state;             /* such as "paused"; NULL while all is well */
	const char *notice;            /* in place of the keys, or NULL */
	const char *messages, *output; /* the latter is NULL without a command */
};

void layout_screen(struct layout *layout, size_t height, struct lines *lines);
void layout_frame(struct layout *layout, struct lines *lines);
/* The grid that the keys for sorting are about. */
enum grid_id layout_grid(const struct layout *layout);
