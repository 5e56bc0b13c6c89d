/* `ebprof record --flight-recorder`: its options, and running it. */
#pragma once

#include "cli/record_options.h"
#include "record/recorder.h"

/* Only `record` has these. */
extern const struct option_spec flight_specs[];

/* Once the options are parsed: fills in the defaults, and refuses what makes no sense. */
int record_flight_check(struct record_request *request, struct error *error);
/* The saves go into the folder `path`, or a new one if that is NULL. */
int record_in_flight(const struct record_request *request, const char *path,
		     struct record_result *result, struct error *error);
