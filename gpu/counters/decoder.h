/* Turns the agent's samples into a counter track for each GPU and metric. */
#pragma once

#include "importers/decoder.h"

extern const struct decoder gpu_counters_decoder;
