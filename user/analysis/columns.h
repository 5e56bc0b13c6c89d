/* A table of text whose columns are as wide as their widest cell. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/vec.h"

#define COLUMNS_MAX 12

/* Zero-initialised is empty. */
struct columns {
	size_t count;
	bool left_aligned[COLUMNS_MAX];
	VEC(char *) cells; /* row by row, the headings first */
};

/* Adds columns, before any row. `headings` is like "<Name|Count": "<" aligns one to the left. */
void columns_define(struct columns *columns, const char *headings);
/* Adds one column, whose heading is a name. */
void columns_define_name(struct columns *columns, const char *name, size_t width, bool left);
/* Each adds the next cell. A name is made safe, and shortened to `width`. */
void columns_add(struct columns *columns, const char *text);
void columns_add_name(struct columns *columns, const char *name, size_t width);
void columns_add_format(struct columns *columns, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Prints an empty line and the table, unless it has no rows. Then frees it. */
void columns_finish(struct columns *columns, FILE *out);
