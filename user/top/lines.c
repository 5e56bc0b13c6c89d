#include "top/lines.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "analysis/display_name.h"
#include "base/text.h"

#define GAP 2
#define ELLIPSIS "..."
#define NARROWEST_TEXT 8
/* A column of text is squeezed to this before another column is left out for it. */
#define USEFUL_TEXT 16
#define LONGEST_LINE 4096

/* The bytes of the start of valid UTF-8 that fits. */
static size_t fitting(const char *text, size_t width)
{
	size_t length = 0;

	while (text[length]) {
		char character[8] = { text[length] };
		size_t size = 1;

		for (; size < 4 && (text[length + size] & 0xc0) == 0x80; size++)
			character[size] = text[length + size];
		if (display_width(character) > width)
			break;
		width -= display_width(character);
		length += size;
	}
	return length;
}

static void add_safe(struct lines *lines, enum line_style style, const char *text)
{
	vec_push(&lines->all, (struct line){ style, xstrndup(text, fitting(text, lines->width)) });
}

/* Takes safe text, and marks where it is cut. */
static char *shortened(const char *text, size_t width)
{
	if (display_width(text) <= width || width < NARROWEST_TEXT)
		return xstrndup(text, fitting(text, width));
	return xasprintf("%.*s" ELLIPSIS, (int)fitting(text, width - strlen(ELLIPSIS)), text);
}

void lines_print(struct lines *lines, enum line_style style, const char *format, ...)
{
	char text[LONGEST_LINE];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	char *safe = text_for_terminal(text);

	vec_push(&lines->all, (struct line){ style, shortened(safe, lines->width) });
	free(safe);
}

void lines_add_wrapped(struct lines *lines, enum line_style style, const char *text, size_t most)
{
	char *safe = text_for_terminal(text);
	const char *at = safe;

	for (size_t count = 0; count < most && (*at || !count); count++) {
		size_t indent = count && lines->width > NARROWEST_TEXT ? GAP : 0;
		size_t length = fitting(at, lines->width - indent);
		const char *space = at[length] ? memrchr(at, ' ', length + 1) : NULL;

		if (*at && !length)
			break;
		length = space && space > at + GAP ? (size_t)(space - at) : length;

		char *part = count + 1 < most ? xstrndup(at, length)
					      : shortened(at, lines->width - indent);

		vec_push(&lines->all,
			 (struct line){ style, xasprintf("%*s%s", (int)indent, "", part) });
		free(part);
		at += length + (at[length] == ' ');
	}
	free(safe);
}

/* Colours and the like would only be spelt out. */
static void strip_controls(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		if (in[0] == '\033' && in[1] == '[') {
			in += 2 + strspn(in + 2, "0123456789;?");
			in -= !*in;
		} else if (*in == '\r') {
			out = in[strspn(in, "\r")] ? text : out;
		} else {
			*out++ = (char)(*in == '\t' ? ' ' : *in);
		}
	}
	*out = '\0';
}

void lines_add_log(struct lines *lines, const char *text)
{
	while (*text) {
		size_t length = strcspn(text, "\n");
		char *line = xstrndup(text, length);

		strip_controls(line);
		lines_add_wrapped(lines, LINE_PLAIN, line, SIZE_MAX);
		free(line);
		text += length + (text[length] != '\0');
	}
}

struct fit {
	const struct grid *grid;
	size_t sorted;
	size_t widths[GRID_MAX_COLUMNS]; /* 0 for one that is left out */
};

static bool is_text(const struct fit *fit, size_t column)
{
	return fit->grid->columns[column].form == CELL_TEXT;
}

static size_t total_width(const struct fit *fit, size_t text_width)
{
	size_t total = 0;

	for (size_t i = 0; i < fit->grid->column_count; i++)
		if (fit->widths[i])
			total += GAP + MIN(fit->widths[i], is_text(fit, i) ? text_width : SIZE_MAX);
	return total - GAP;
}

static bool drop_column(struct fit *fit)
{
	const struct grid_column *columns = fit->grid->columns;
	size_t least = 0;

	for (size_t i = 1; i < fit->grid->column_count; i++)
		if (fit->widths[i] && i != fit->sorted && columns[i].need < columns[least].need)
			least = i;
	fit->widths[least] = least ? 0 : fit->widths[least];
	return least;
}

static void squeeze(struct fit *fit, size_t width)
{
	size_t text_width = width;

	while (total_width(fit, USEFUL_TEXT + NARROWEST_TEXT) > width && drop_column(fit))
		;
	while (text_width > NARROWEST_TEXT && total_width(fit, text_width) > width)
		text_width--;
	for (size_t i = 0; i < fit->grid->column_count; i++)
		if (is_text(fit, i))
			fit->widths[i] = MIN(fit->widths[i], MAX(text_width, NARROWEST_TEXT));
}

static void add_row(struct lines *lines, enum line_style style, const struct fit *fit, char **cells)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (size_t i = 0; out && i < fit->grid->column_count; i++) {
		if (!fit->widths[i])
			continue;

		/* The last column has words, and the others names, whose ends matter. */
		char *safe = text_for_terminal(cells[i]);
		char *cell = i + 1 == fit->grid->column_count
				     ? shortened(safe, fit->widths[i])
				     : display_name(cells[i], MAX(fit->widths[i], NARROWEST_TEXT));
		int padding = (int)(fit->widths[i] - MIN(display_width(cell), fit->widths[i]));

		fprintf(out, "%*s%s%*s", (i ? GAP : 0) + (is_text(fit, i) ? 0 : padding), "", cell,
			is_text(fit, i) ? padding : 0, "");
		free(cell);
		free(safe);
	}
	if (out && fclose(out) == 0) {
		while (size && text[size - 1] == ' ')
			text[--size] = '\0';
		add_safe(lines, style, text);
	}
	free(text);
}

void lines_add_grid(struct lines *lines, struct grid *grid, struct grid_order order, size_t first,
		    size_t count)
{
	struct fit fit = { grid, order.is_chosen ? order.column : grid->usual_order };
	size_t columns = grid->column_count;
	VEC(char *) cells = { 0 };

	grid_sort(grid, fit.sorted, order.reversed);
	for (size_t i = 0; i < columns; i++)
		vec_push(&cells, xasprintf("%s%s", grid->columns[i].heading,
					   i != fit.sorted                      ? ""
					   : order.reversed != is_text(&fit, i) ? " ^"
										: " v"));
	for (size_t row = first; row < grid->rows.count && row - first < count; row++)
		for (size_t i = 0; i < columns; i++)
			vec_push(&cells, grid_text(grid, row, i));
	for (size_t i = 0; i < cells.count; i++) {
		char *safe = text_for_terminal(cells.items[i]);

		fit.widths[i % columns] = MAX(fit.widths[i % columns], display_width(safe));
		free(safe);
	}
	squeeze(&fit, lines->width);
	for (size_t i = 0; i < cells.count; i += columns)
		add_row(lines, i ? LINE_PLAIN : LINE_BAR, &fit, cells.items + i);
	vec_for_each(cell, &cells)
		free(*cell);
	vec_free(&cells);
}

void lines_keep(struct lines *lines, size_t first, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < lines->all.count; i++) {
		if (i >= first && i - first < count)
			lines->all.items[kept++] = lines->all.items[i];
		else
			free(lines->all.items[i].text);
	}
	lines->all.count = kept;
}

void lines_take(struct lines *lines, struct lines *from)
{
	vec_for_each(line, &from->all)
		vec_push(&lines->all, *line);
	vec_free(&from->all);
}

void lines_free(struct lines *lines)
{
	lines_keep(lines, 0, 0);
	vec_free(&lines->all);
}
