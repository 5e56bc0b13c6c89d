/* Turns a session's windows into views, within a budget of CPU time, and saves them. */
#pragma once

#include "top/session.h"
#include "top/view.h"

/* Writes an output folder for the capture in `fd`, and says where on standard error. */
typedef int window_saver(void *context, int fd, struct error *error);

struct watch {
	struct session *session;
	window_saver *save;
	void *context;
	bool is_thrifty;     /* a window is shortened if it would take long to analyze */
	uint64_t most_bytes; /* private */
};

/* Waits for the next window, and leaves it in `slot`. It fails as session_cut does, or with -EIO.
 */
int watch_next(struct watch *watch, int slot, struct view **view, struct error *error);
int watch_save(struct watch *watch, int slot, struct error *error);
