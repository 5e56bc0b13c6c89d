/* Which sources and counters a caller may choose: never a source that the command line lacks. */
#pragma once

#include "record/options.h"
#include "serve/messages.h"

/* Changes `options`, which are the command line's, and which then point into the order. */
int choices_apply(const struct order *order, struct record_options *options, struct error *error);
