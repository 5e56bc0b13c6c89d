#include "remote/probe.h"

#include "base/units.h"

#define LONGEST_UPTIME (NS_PER_S * 3600 * 24 * 365 * 30)
/* chrony slews a clock by up to a twelfth. */
#define MOST_DRIFT 0.1

/*
 * The host read its clock between our two readings, so the midpoints differ by at most half the
 * time on the way, however unequal the two directions are.
 */
bool probe_improve(struct clock_probe *best, const struct round_trip *trip)
{
	uint64_t ours = trip->answered - trip->asked, its = trip->replied - trip->received;

	if (!trip->received || trip->replied < trip->received || trip->replied > LONGEST_UPTIME ||
	    its > ours)
		return false;

	struct clock_probe probe = { trip->received + its / 2, trip->asked + ours / 2,
				     (ours - its) / 2 + 2 };

	if (!best->error_ns || probe.error_ns < best->error_ns)
		*best = probe;
	return true;
}

bool probes_agree(const struct clock_probe *before, const struct clock_probe *after)
{
	double ours = (double)(int64_t)(after->prober_ns - before->prober_ns);
	double its = (double)(int64_t)(after->own_ns - before->own_ns);

	return __builtin_fabs(its - ours) <=
	       (double)(before->error_ns + after->error_ns) + ours * MOST_DRIFT;
}
