#include "top/layout.h"

#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#define FRAME_ROWS 10
/* A lower screen has only the title and the verdict above the panel, and no line of keys. */
#define LOW_SCREEN 10

static const char *const panel_names[PANELS] = { "All",     "Verdict", "Spans",    "Threads",
						 "Network", "GPUs",    "Messages", "Output" };

static const char *const help[] = {
	"q            Quit, and release the target",
	"s            Save the window on view as an output folder",
	"p, Space     Pause the view; the recording goes on",
	"Tab, 1-8     Another panel; also Left and Right",
	"Up, Down     Scroll; also PgUp, PgDn, Home, End, j and k",
	"<, >         Sort by the column to the left or the right",
	"r            Reverse the order",
	"Ctrl-L       Draw the screen again",
	"?, h         This help",
	"",
	"Every figure is of the window: the last few seconds. A span counts if it began there.",
	"Threads' shares are of the window's length. '-' was not measured.",
};

static bool is_grid(enum panel panel)
{
	return panel >= PANEL_FIRST_GRID && panel < PANEL_MESSAGES;
}

enum grid_id layout_grid(const struct layout *layout)
{
	return is_grid(layout->panel) ? layout->panel - PANEL_FIRST_GRID : GRID_SPANS;
}

static void add_title(const struct layout *layout, struct lines *lines)
{
	time_t seconds = (time_t)(layout->view->end_unix_ns / NS_PER_S);
	struct tm local;
	char clock[16] = "";

	if (localtime_r(&seconds, &local))
		strftime(clock, sizeof(clock), "%T", &local);
	lines_print(lines, LINE_BOLD, "%s%s%sebprof top %s  %s", layout->state ? "[" : "",
		    layout->state ?: "", layout->state ? "] " : "", clock, layout->view->target);
}

static bool needs_caution(const struct view *view)
{
	return view->lost || view->extent.is_shortened || view->lacks_steps;
}

static void add_window(const struct view *view, struct lines *lines)
{
	const struct rolling_extent *extent = &view->extent;
	char lost[64] = "";

	if (view->lost)
		snprintf(lost, sizeof(lost), "LOST %s of ", format_count(view->lost).text);
	lines_print(lines, needs_caution(view) ? LINE_BOLD : LINE_PLAIN,
		    "Last %s%s: %s%s events%s%s", format_duration(extent->end - extent->start).text,
		    extent->is_shortened ? " (shortened; see --max-size)" : "", lost,
		    format_count(view->events + view->lost).text, view->steps ? "; " : "",
		    view->steps ?: "");
}

static void add_tabs(const struct layout *layout, struct lines *lines)
{
	char text[160] = "";
	int used = 0;

	for (enum panel panel = 0; panel < (layout->output ? PANELS : PANEL_OUTPUT); panel++) {
		bool is_current = panel == layout->panel && !layout->shows_help;

		used += snprintf(text + used, sizeof(text) - used,
				 is_current ? "[%d %s] " : "%d %s  ", panel + 1,
				 is_current || lines->width >= 80 ? panel_names[panel] : "");
	}
	lines_print(lines, LINE_PLAIN, "%s", text);
}

static void add_grid(struct layout *layout, enum grid_id id, size_t first, size_t height,
		     struct lines *lines)
{
	struct grid *grid = &layout->view->grids[id];
	size_t count = grid->rows.count, all = count + grid->left_out;
	bool is_partial = height > 3 && (all >= height || grid->left_out);
	size_t shown = MIN(count - first, height - 1 - is_partial);

	if (!count) {
		lines_print(lines, LINE_PLAIN, "%s: %s", panel_names[PANEL_FIRST_GRID + id],
			    grid->why_empty);
		return;
	}
	lines_add_grid(lines, grid, layout->orders[id], first, shown);
	if (is_partial)
		lines_print(lines, LINE_PLAIN, "(%zu to %zu of %s%s)", first + 1, first + shown,
			    format_count(all).text,
			    grid->left_out ? "; only the busiest are sorted and listed" : "");
}

/* Deals the lines out one at a time, to those that have a use for them. */
static void add_overview(struct layout *layout, size_t height, struct lines *lines)
{
	size_t heights[GRIDS] = { 0 };
	bool is_roomy = height >= 2 * (size_t)GRIDS;

	for (bool dealt = true; dealt;) {
		dealt = false;
		for (size_t id = 0; id < GRIDS; id++) {
			size_t rows = layout->view->grids[id].rows.count;
			size_t more = !heights[id] && rows ? 2 : 1;

			if (heights[id] > rows || more > height || (!rows && !is_roomy))
				continue;
			heights[id] += more;
			height -= more;
			dealt = true;
		}
	}
	for (size_t id = 0; id < GRIDS; id++) {
		if (heights[id])
			add_grid(layout, id, 0, heights[id], lines);
		if (height >= GRIDS)
			lines_print(lines, LINE_PLAIN, "%s", "");
	}
}

static void add_text_panel(struct layout *layout, size_t height, struct lines *lines)
{
	struct lines text = { lines->width };
	bool is_log = !layout->shows_help && layout->panel != PANEL_VERDICT;

	for (size_t i = 0; layout->shows_help && i < ARRAY_SIZE(help); i++)
		lines_add_wrapped(&text, LINE_PLAIN, help[i], SIZE_MAX);
	if (is_log)
		lines_add_log(&text,
			      layout->panel == PANEL_OUTPUT ? layout->output : layout->messages);
	else if (!layout->shows_help)
		vec_for_each(sentence, &layout->view->details)
			lines_add_wrapped(&text, LINE_PLAIN, *sentence, SIZE_MAX);

	size_t hidden = text.all.count - MIN(text.all.count, height);

	layout->scroll = MIN(layout->scroll, hidden);
	lines_keep(&text, is_log ? hidden - layout->scroll : layout->scroll, height);
	lines_take(lines, &text);
}

static void add_panel(struct layout *layout, size_t height, struct lines *lines)
{
	layout->page = height > 3 ? height - 2 : MAX(height - 1, 1);
	if (layout->shows_help || (layout->panel != PANEL_OVERVIEW && !is_grid(layout->panel))) {
		add_text_panel(layout, height, lines);
	} else if (is_grid(layout->panel)) {
		size_t count = layout->view->grids[layout_grid(layout)].rows.count;

		layout->scroll = count < height ? 0 : MIN(layout->scroll, count - layout->page);
		add_grid(layout, layout_grid(layout), layout->scroll, height, lines);
	} else {
		add_overview(layout, height, lines);
	}
}

void layout_screen(struct layout *layout, size_t height, struct lines *lines)
{
	bool is_low = height < LOW_SCREEN;
	size_t body = height - (!is_low || (layout->notice && height));

	add_title(layout, lines);
	if (!is_low || needs_caution(layout->view))
		add_window(layout->view, lines);
	lines_add_wrapped(lines, LINE_BOLD, layout->view->verdict, is_low ? 1 : 2);
	if (!is_low) {
		/* Always as high, so that the panel does not jump about. */
		if (lines->all.count < 4 && layout->view->advice.count)
			lines_print(lines, LINE_PLAIN, "%s", layout->view->advice.items[0]);
		while (lines->all.count < 4)
			lines_print(lines, LINE_PLAIN, "%s", "");
		add_tabs(layout, lines);
	}
	if (body > lines->all.count)
		add_panel(layout, body - lines->all.count, lines);
	while (lines->all.count < body)
		lines_print(lines, LINE_PLAIN, "%s", "");
	lines_keep(lines, 0, body);
	if (body < height)
		lines_print(lines, LINE_BAR, "%s",
			    layout->notice
				    ?: "q quit  s save  p pause  Tab panel  < > sort  ? help");
}

void layout_frame(struct layout *layout, struct lines *lines)
{
	add_title(layout, lines);
	add_window(layout->view, lines);
	lines_add_wrapped(lines, LINE_PLAIN, layout->view->verdict, SIZE_MAX);
	vec_for_each(sentence, &layout->view->advice)
		lines_add_wrapped(lines, LINE_PLAIN, *sentence, SIZE_MAX);
	for (size_t id = 0; id < GRIDS; id++) {
		if (!layout->view->grids[id].rows.count)
			continue;
		lines_print(lines, LINE_PLAIN, "%s", "");
		add_grid(layout, id, 0, FRAME_ROWS + 2, lines);
	}
}
