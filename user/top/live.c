/* `top` on a screen. This thread draws and takes keys, and a second analyzes and saves. */
#include "top/live.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "top/layout.h"
#include "top/screen.h"

#define LOOK_INTERVAL_MS 250
#define NOTICE_TIME (5 * NS_PER_S)
#define LATE (4 * NS_PER_S)
#define CONTROL(letter) ((letter) - 'A' + 1)

/* What the two threads share, under the lock. */
struct desk {
	struct watch *watch;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	int wake_fd;
	int shown_slot;
	struct view *fresh; /* in the other slot. None is made until it is taken */
	bool wants_save, wants_names, leaving;
	bool is_exhausted; /* no window follows */
	int failure;       /* of the last attempt at a window */
	struct error error;
};

struct display {
	const struct live *live;
	struct desk desk;
	struct layout layout;
	bool paused, saving, quitting, afresh;
	uint64_t messages_seen, notice_until;
	char *notice;
};

static void save(struct desk *desk, int slot)
{
	struct error error;

	if (watch_save(desk->watch, slot, &error) != 0)
		error_report(&error);
}

/* With the lock, which it gives up meanwhile. False if there is nothing to do. */
static bool do_next_job(struct desk *desk)
{
	bool saves = desk->wants_save, names = desk->wants_names && !desk->leaving;
	int slot = desk->shown_slot, failure = 0;
	struct view *view = NULL;
	struct error error;

	if (!saves && !names && (desk->fresh || desk->is_exhausted || desk->leaving))
		return false;
	pthread_mutex_unlock(&desk->lock);
	if (saves)
		save(desk, slot);
	else if (names)
		session_add_names(desk->watch->session, slot);
	else
		failure = watch_next(desk->watch, !slot, &view, &error);
	pthread_mutex_lock(&desk->lock);
	if (saves) {
		desk->wants_save = false;
	} else if (names) {
		desk->wants_names = false;
	} else {
		desk->fresh = view;
		desk->failure = failure;
		desk->is_exhausted = view ? view->extent.is_last : failure != -ENODATA;
		if (failure)
			desk->error = error;
	}
	eventfd_write(desk->wake_fd, 1);
	return true;
}

static void *work(void *context)
{
	struct desk *desk = context;

	pthread_mutex_lock(&desk->lock);
	while (!desk->leaving || desk->wants_save)
		if (!do_next_job(desk))
			pthread_cond_wait(&desk->changed, &desk->lock);
	pthread_mutex_unlock(&desk->lock);
	return NULL;
}

static void ask(struct desk *desk, bool *wish)
{
	pthread_mutex_lock(&desk->lock);
	*wish = true;
	pthread_cond_signal(&desk->changed);
	pthread_mutex_unlock(&desk->lock);
}

static void show_notice(struct display *display, char *text)
{
	free(display->notice);
	display->notice = text;
	display->notice_until = clock_now() + NOTICE_TIME;
}

/* Takes a new view, unless the one on the screen is still wanted. Returns the worker's failure. */
static int catch_up(struct display *display, struct error *error)
{
	struct desk *desk = &display->desk;

	pthread_mutex_lock(&desk->lock);
	display->saving = desk->wants_save;
	if (desk->fresh && !display->paused && !desk->wants_save && !desk->wants_names) {
		view_free(display->layout.view);
		display->layout.view = desk->fresh;
		desk->fresh = NULL;
		desk->shown_slot = !desk->shown_slot;
		pthread_cond_signal(&desk->changed);
	}

	int failure = desk->failure;

	if (failure)
		*error = desk->error;
	pthread_mutex_unlock(&desk->lock);
	return failure;
}

static void sort_by_next(struct layout *layout, int step)
{
	const struct grid *grid = &layout->view->grids[layout_grid(layout)];
	struct grid_order *order = &layout->orders[layout_grid(layout)];
	size_t column = order->is_chosen ? order->column : grid->usual_order;

	*order = (struct grid_order){ (column + grid->column_count + step) % grid->column_count,
				      .is_chosen = true };
	layout->scroll = 0;
}

/* Downwards. A log's position counts from its end. */
static void scroll_by(struct layout *layout, long lines)
{
	bool is_log = layout->panel >= PANEL_MESSAGES && !layout->shows_help;

	layout->scroll = MAX((long)layout->scroll + (is_log ? -lines : lines), 0);
}

static void move_about(struct layout *layout, int key)
{
	int panels = layout->output ? PANELS : PANEL_OUTPUT, panel = -1;

	if (key == '\t' || key == SCREEN_RIGHT || key == SCREEN_LEFT)
		panel = ((int)layout->panel + (key == SCREEN_LEFT ? panels - 1 : 1)) % panels;
	else if (key >= '1' && key < '1' + panels)
		panel = key - '1';
	else if (key == SCREEN_UP || key == 'k' || key == SCREEN_DOWN || key == 'j')
		scroll_by(layout, key == SCREEN_UP || key == 'k' ? -1 : 1);
	else if (key == SCREEN_PAGE_UP || key == SCREEN_PAGE_DOWN)
		scroll_by(layout, (key == SCREEN_PAGE_UP ? -1 : 1) * (long)layout->page);
	else if (key == SCREEN_HOME || key == SCREEN_END)
		scroll_by(layout, key == SCREEN_HOME ? -INT32_MAX : INT32_MAX);
	else if (key == '<' || key == ',' || key == '>' || key == '.')
		sort_by_next(layout, key == '<' || key == ',' ? -1 : 1);
	else if (key == 'r')
		layout->orders[layout_grid(layout)].reversed ^= true;
	if (panel >= 0) {
		layout->panel = panel;
		layout->shows_help = false;
		layout->scroll = 0;
	}
}

static void take_key(struct display *display, int key)
{
	struct layout *layout = &display->layout;

	if (key != SCREEN_OTHER_KEY)
		display->notice_until = 0;
	if (key == 'q' || key == 'Q') {
		display->quitting = true;
	} else if (key == 's' || key == 'S') {
		ask(&display->desk, &display->desk.wants_save);
	} else if (key == 'p' || key == 'P' || key == ' ') {
		display->paused ^= true;
		/* By the time that it is saved, its frames may have been forgotten. */
		if (display->paused)
			ask(&display->desk, &display->desk.wants_names);
	} else if (key == '?' || key == 'h' || (key == '\033' && layout->shows_help)) {
		layout->shows_help ^= true;
		layout->scroll = 0;
	} else if (key == CONTROL('L')) {
		display->afresh = true;
	} else {
		move_about(layout, key);
	}
}

static char *last_line(const char *text)
{
	size_t end = strlen(text) - (*text && text[strlen(text) - 1] == '\n');
	const char *newline = memrchr(text, '\n', end);
	const char *first = newline ? newline + 1 : text;

	return xstrndup(first, text + end - first);
}

static const char *state_of(const struct display *display)
{
	const struct rolling_extent *extent = &display->layout.view->extent;

	if (extent->is_last)
		return "ended";
	if (display->paused)
		return "paused";
	return !display->saving && clock_now() > extent->end + LATE ? "out of date" : NULL;
}

static void draw(struct display *display, const char *trouble)
{
	const struct session *session = display->live->watch->session;
	struct layout *layout = &display->layout;
	uint64_t size = log_size(&session->messages);
	char *messages = log_tail(&session->messages);
	char *output = session->output.fd < 0 ? NULL : log_tail(&session->output);
	struct lines lines = { 0 };
	size_t height;

	if (size > display->messages_seen)
		show_notice(display, last_line(messages));
	display->messages_seen = size;
	if (layout->view->extent.is_last)
		trouble = "The target has ended. s saves its last seconds, and q quits.";
	layout->messages = messages;
	layout->output = output;
	layout->state = state_of(display);
	layout->notice = display->saving                       ? "saving..."
			 : clock_now() < display->notice_until ? display->notice
							       : trouble;
	screen_size(&lines.width, &height);
	layout_screen(layout, height, &lines);
	screen_draw(&lines, display->afresh);
	display->afresh = false;
	lines_free(&lines);
	free(messages);
	free(output);
	layout->messages = "";
	layout->output = output ? "" : NULL;
}

static bool has_run_its_time(const struct display *display)
{
	const struct rolling_extent *extent = &display->layout.view->extent;

	return extent->is_last && display->live->duration &&
	       extent->end - extent->origin >= display->live->duration;
}

/* Until the first window, messages go to the terminal as they come. */
static int show(struct display *display, struct error *error)
{
	struct log *messages = &display->live->watch->session->messages;
	struct pollfd waits[] = { { display->desk.wake_fd, POLLIN }, { -1, POLLIN } };
	bool was_outrun = false;
	eventfd_t ignored;

	while (!display->quitting && !*display->live->quit) {
		int failure = catch_up(display, error);

		if (failure && failure != -ENODATA)
			return failure;
		if (failure && !display->layout.view && !was_outrun)
			warn_user("%s", error->text);
		was_outrun |= failure != 0;
		if (display->layout.view && waits[1].fd < 0) {
			if (!screen_open())
				return error_set(error, ENOTTY,
						 "cannot set up the terminal; use --batch");
			waits[1].fd = screen_fd();
			display->messages_seen = messages->relayed;
		}
		if (!display->layout.view)
			log_relay(messages, STDERR_FILENO);
		else if (has_run_its_time(display))
			break;
		else
			draw(display, failure ? error->text : NULL);
		if (poll(waits, ARRAY_SIZE(waits), LOOK_INTERVAL_MS) > 0 && waits[0].revents)
			eventfd_read(waits[0].fd, &ignored);
		if (waits[1].revents & (POLLHUP | POLLERR | POLLNVAL))
			break;
		for (int key; display->layout.view && (key = screen_key());)
			take_key(display, key);
	}
	return 0;
}

int live_on_screen(const struct live *live, struct error *error)
{
	struct display display = { live,
				   { live->watch, PTHREAD_MUTEX_INITIALIZER,
				     PTHREAD_COND_INITIALIZER, eventfd(0, EFD_CLOEXEC) } };
	struct desk *desk = &display.desk;
	pthread_t worker = 0;
	int failure = desk->wake_fd < 0 ? -errno : thread_start_deaf(&worker, work, desk);

	if (failure)
		return error_set(error, failure,
				 "cannot start: %s; check the limits with ulimit -a",
				 strerror(-failure));
	failure = show(&display, error);
	session_stop(live->watch->session);
	screen_close();
	ask(desk, &desk->leaving);
	pthread_join(worker, NULL);
	close(desk->wake_fd);
	if (display.layout.view) {
		struct lines lines = { UINT16_MAX };

		lines_print(&lines, LINE_PLAIN, "%s", display.layout.view->verdict);
		dprintf(STDOUT_FILENO, "%s\n", lines.all.items[0].text);
		lines_free(&lines);
	}
	view_free(display.layout.view);
	view_free(desk->fresh);
	free(display.notice);
	return failure;
}
