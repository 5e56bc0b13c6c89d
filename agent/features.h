#pragma once

#include "agent/feature.h"

extern const struct feature cupti_feature;
extern const struct feature gpu_counters_feature;
extern const struct feature usd_feature;
extern const struct feature python_calls_feature;
extern const struct feature traceme_feature;
extern const struct feature pytorch_feature;

/* Ends with NULL. They are stopped in the opposite order. */
extern const struct feature *const all_features[];
