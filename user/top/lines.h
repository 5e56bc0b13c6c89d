/* Lines that fit a width and are safe for a terminal, made of sentences and grids. */
#pragma once

#include "top/view.h"

enum line_style {
	LINE_PLAIN,
	LINE_BOLD,
	LINE_BAR,
};

struct line {
	enum line_style style;
	char *text;
};

struct lines {
	size_t width;
	VEC(struct line) all;
};

/* One line, which loses its end if it is too long. */
void lines_print(struct lines *lines, enum line_style style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* On as many lines as it needs, up to `most`. */
void lines_add_wrapped(struct lines *lines, enum line_style style, const char *text, size_t most);
/* What a program wrote. Of a line that it rewrote with carriage returns, the last is shown. */
void lines_add_log(struct lines *lines, const char *text);

struct grid_order {
	size_t column;
	bool reversed, is_chosen;
};

/* Sorts it, then adds its headings and up to `count` rows. */
void lines_add_grid(struct lines *lines, struct grid *grid, struct grid_order order, size_t first,
		    size_t count);
/* Keeps up to `count` lines from `first` on. */
void lines_keep(struct lines *lines, size_t first, size_t count);
/* Moves them all to the end of `lines`. */
void lines_take(struct lines *lines, struct lines *from);
void lines_free(struct lines *lines);
