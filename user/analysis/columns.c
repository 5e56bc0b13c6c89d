#include "analysis/columns.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "analysis/display_name.h"

#define GAP 2

void columns_define(struct columns *columns, const char *headings)
{
	for (const char *at = headings;; at++) {
		bool left = *at == '<';
		size_t length = strcspn(at + left, "|");

		columns->left_aligned[columns->count++] = left;
		vec_push(&columns->cells, xstrndup(at + left, length));
		at += left + length;
		if (!*at)
			return;
	}
}

void columns_define_name(struct columns *columns, const char *name, size_t width, bool left)
{
	columns->left_aligned[columns->count++] = left;
	columns_add_name(columns, name, width);
}

void columns_add(struct columns *columns, const char *text)
{
	vec_push(&columns->cells, xstrdup(text));
}

void columns_add_name(struct columns *columns, const char *name, size_t width)
{
	vec_push(&columns->cells, display_name(name, width));
}

void columns_add_format(struct columns *columns, const char *format, ...)
{
	char text[128];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	columns_add(columns, text);
}

static void print_row(const struct columns *columns, char *const *row, const size_t *widths,
		      FILE *out)
{
	size_t owed = 0; /* spaces, held back so that no line ends in them */

	for (size_t i = 0; i < columns->count; i++) {
		size_t padding = widths[i] - display_width(row[i]);

		owed += columns->left_aligned[i] ? 0 : padding;
		if (*row[i]) {
			fprintf(out, "%*s%s", (int)owed, "", row[i]);
			owed = 0;
		}
		owed += (columns->left_aligned[i] ? padding : 0) + GAP;
	}
	fputc('\n', out);
}

static void print_table(const struct columns *columns, FILE *out)
{
	size_t widths[COLUMNS_MAX] = { 0 };
	char *const *cells = columns->cells.items;

	for (size_t row = 0; row < columns->cells.count; row += columns->count)
		for (size_t i = 0; i < columns->count; i++)
			widths[i] = MAX(widths[i], display_width(cells[row + i]));
	fputc('\n', out);
	for (size_t row = 0; row < columns->cells.count; row += columns->count)
		print_row(columns, cells + row, widths, out);
}

void columns_finish(struct columns *columns, FILE *out)
{
	if (columns->cells.count > columns->count)
		print_table(columns, out);
	vec_for_each(cell, &columns->cells)
		free(*cell);
	vec_free(&columns->cells);
}
