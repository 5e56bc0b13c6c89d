/* `top` without a screen: a plain frame for each window. */
#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "top/layout.h"
#include "top/live.h"

#define USUAL_WIDTH 120

static bool print_frame(struct view *view)
{
	struct winsize size = { 0 };
	struct layout layout = { view, .state = view->extent.is_last ? "last" : NULL };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);

	struct lines lines = { size.ws_col ?: USUAL_WIDTH };

	layout_frame(&layout, &lines);
	vec_for_each(line, &lines.all)
		puts(line->text);
	putchar('\n');
	lines_free(&lines);
	return fflush(stdout) == 0;
}

int live_in_frames(const struct live *live, struct error *error)
{
	struct session *session = live->watch->session;
	bool is_last = false, was_outrun = false;
	int failure = 0, unwritten = 0;

	while (!failure && !is_last) {
		struct view *view = NULL;

		failure = watch_next(live->watch, 0, &view, error);
		if (failure == -ENODATA && !was_outrun)
			warn_user("%s", error->text);
		was_outrun |= failure == -ENODATA;
		failure = failure == -ENODATA ? 0 : failure;
		is_last = view && view->extent.is_last;
		if (view && !unwritten && !print_frame(view)) {
			unwritten = errno;
			session_stop(session);
		}
		view_free(view);
	}
	if (!failure && live->saves_last)
		failure = watch_save(live->watch, 0, error);
	clearerr(stdout);
	if (!failure && unwritten && unwritten != EPIPE)
		return error_set(error, unwritten,
				 "cannot write to standard output: %s; send it elsewhere",
				 strerror(unwritten));
	return failure;
}
