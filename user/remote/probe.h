/* What a round trip tells of another host's clock. */
#pragma once

#include "importers/merged_plan.h"

struct round_trip {
	uint64_t asked, answered;   /* on our clock */
	uint64_t received, replied; /* on the host's */
};

/* Replaces `*best` if this trip is tighter. False if its times cannot be true. */
bool probe_improve(struct clock_probe *best, const struct round_trip *trip);
/* Whether one clock can have given both. */
bool probes_agree(const struct clock_probe *before, const struct clock_probe *after);
