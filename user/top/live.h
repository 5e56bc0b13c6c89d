/* The two ways to show a session. Each returns when it is over, or when `*quit` is set. */
#pragma once

#include <signal.h>

#include "top/watch.h"

struct live {
	struct watch *watch;
	const volatile sig_atomic_t *quit;
	uint64_t duration; /* the --duration, or 0 */
	bool saves_last;   /* plain frames only */
};

int live_on_screen(const struct live *live, struct error *error);
int live_in_frames(const struct live *live, struct error *error);
