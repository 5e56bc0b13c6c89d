/* Reads a GPU's measures, in groups that are asked for together. */
#pragma once

#include "gpu/nvml/monitor/library.h"

struct inquiry {
	struct monitored_gpu *gpu;
	struct health_readings record;
	size_t count;
	uint64_t asleep; /* time that NVML spent waiting, and not in the driver */
};

void query_facts(struct inquiry *inquiry);
void query_activity(struct inquiry *inquiry);
void query_state(struct inquiry *inquiry);
void query_counts(struct inquiry *inquiry);
void query_pcie_traffic(struct inquiry *inquiry);

bool inquiry_wants(const struct inquiry *inquiry, enum health_measure measure);
void inquiry_add(struct inquiry *inquiry, struct health_reading reading);
