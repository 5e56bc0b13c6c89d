/* From what --gpu-counters was given to the metrics that the agent looks for. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "gpu/counters/settings.h"

/* Fills in `metrics`, which must be empty. */
int gpu_counter_names_parse(const string_list *lists, struct gpu_counters_settings *settings,
			    struct error *error);
