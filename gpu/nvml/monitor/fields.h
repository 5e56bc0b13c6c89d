/* The measures that NVML has as "field values", of which one call reads many. */
#pragma once

#include "gpu/nvml/monitor/queries.h"

void fields_count_nvlinks(struct inquiry *inquiry);
void fields_read(struct inquiry *inquiry);
