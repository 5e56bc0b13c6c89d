/* The value of --start-at. */
#pragma once

#include "cli/arguments.h"

/* Stores a uint64_t on ebprof's clock, which is never 0. */
option_parser option_start_time;
