/* What the decoder has gathered about one GPU. */
#pragma once

#include "gpu/nvml/meanings.h"
#include "gpu/nvml/records.h"
#include "gpu/nvml/tally.h"

#define MAX_LISTED 32

typedef VEC(uint64_t) number_list;

struct gpu_health {
	unsigned index;
	char *address, *name, *uuid;
	char *label;
	unsigned failure; /* the NVML status that ended its readings */
	uint64_t heard_until;
	bool events_failed;

	struct tally measures[MEASURE_COUNT];
	/* Percentages of the time. The clock is measured only while it is throttled. */
	struct tally idle, throttled, reasons[CLOCK_REASON_COUNT], throttled_clock;

	unsigned busy_link_readings; /* of its PCIe link, while it was under load */
	unsigned most_nvlinks_lost;

	uint64_t xid_count, double_bit_errors;
	number_list xids, target_pids; /* each once, up to MAX_LISTED */
	bool listed, some_unlisted;    /* its users were read; some could not be, or be named */
	size_t last_user_count;
	uint32_t most_others;
	double most_target_memory;
};

/* Fills in its row of TABLE_GPUS. The tallies have ended. */
void health_write_row(const struct gpu_health *gpu, const char *driver, struct timeline *timeline);
