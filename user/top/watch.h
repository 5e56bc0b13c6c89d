/* Turns a session's windows into views, within a budget of CPU time, and saves them. */
#pragma once

#include "top/session.h"
#include "top/view.h"

#define MOST_STEPPERS 64

/* Writes an output folder for the capture in `fd`, and says where on standard error. */
typedef int window_saver(void *context, int fd, struct error *error);

struct watch {
	struct session *session;
	window_saver *save;
	void *context;
	bool is_thrifty; /* a window is shortened if it would take long to analyze */
	/* Private. */
	uint64_t most_bytes;
	uint32_t steppers[MOST_STEPPERS]; /* the threads that had steps last */
	size_t stepper_count;
	uint64_t stepless_since; /* the start of the first window since then with none; or 0 */
};

/* Waits for the next window, and leaves it in `slot`. It fails as session_cut does, or with -EIO.
 */
int watch_next(struct watch *watch, int slot, struct view **view, struct error *error);
int watch_save(struct watch *watch, int slot, struct error *error);
