/* Records a target into a capture: prepares the sources, opens the window, and lets go again. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "record/options.h"
#include "record/signals.h"

struct record_result {
	bool started; /* the window opened, so there is a capture, even after a failure */
	struct interruption interruption;
	pid_t command; /* of `-- COMMAND`, which has not been waited for; else 0 */
};

/* Refuses what it can before anything is created: bad options, a bad target, no privileges. */
int recorder_check(const struct record_options *options, struct error *error);
/* With --dry-run it lists its changes on standard output instead, and `capture_fd` is unused. */
int recorder_run(const struct record_options *options, int capture_fd, struct record_result *result,
		 struct error *error);
/* The same, for as long as it takes, with the records going to record/tap.h. */
struct record_tap;
int recorder_run_tapped(const struct record_options *options, struct record_tap *tap,
			struct record_result *result, struct error *error);

/* Reports each name once; `failure` is NULL if its default sources load. Attaches nothing. */
typedef void source_reporter(const char *name, const struct error *failure);
int recorder_try_sources(source_reporter *report, struct error *error);
