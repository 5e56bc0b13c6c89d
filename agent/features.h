#pragma once

#include "agent/feature.h"

/* Ends with NULL. They are stopped in the opposite order. */
extern const struct feature *const all_features[];
