/* The flight recorder: keeps a recording's last seconds in memory, and saves them when asked to. */
#pragma once

#include "flight/exporter.h"
#include "flight/options.h"
#include "record/recorder.h"

struct flight_plan {
	const struct record_options *record; /* `max_size` is the window's space */
	const struct flight_options *options;
	const char *folder; /* of the saves */
	save_finisher *finish;
	void *context;
};

/* In place of recorder_run. Call it before any thread starts. */
int flight_run(const struct flight_plan *plan, struct record_result *result, struct error *error);
