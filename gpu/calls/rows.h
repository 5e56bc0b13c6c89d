#pragma once

#include "gpu/calls/table.h"

/* It ends with a row that has no symbols. */
extern const struct call call_rows[];
