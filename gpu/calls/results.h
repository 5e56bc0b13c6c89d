#pragma once

#include "gpu/calls/table.h"

/* The vendor's name for a failure, or NULL for one of the rare ones. */
const char *result_name(enum api api, int result);
