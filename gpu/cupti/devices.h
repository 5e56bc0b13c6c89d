/* What the driver told the agent about a GPU. */
#pragma once

#include "bpf/cupti.h"
#include "timeline/timeline.h"

/* Adds it to the GPU's row, and returns the row's key. 0 if the address is malformed. */
name_id device_describe(struct timeline *timeline, const struct cupti_device *device);
