/* One cause, over all the connections that it held up, as it is put into words. */
#pragma once

#include <math.h>

#include "analysis/verdict/network/network.h"
#include "analysis/verdict/words.h"
#include "base/units.h"

struct story {
	const struct network *network;
	struct finding *finding;
	struct net_tally sum, top; /* of all, and the one with the most time */
	bool has_other_peers, goes_both_ways;
	/* Of `top`. All but `peer` may be NULL. */
	const struct connection *flow, *sender;
	const struct net_link *link;
	const char *peer;
};

/* Adds the measurements behind it, and what to do. */
void story_advise(const struct story *story);

static inline double percent(double part, double whole)
{
	return whole > 0 ? fmin(100 * part / whole, 100) : 0;
}

static inline const char *text_of(const struct story *story, name_id name)
{
	return timeline_text(story->network->summary->timeline, name);
}

static inline double held_percent(const struct connection *flow, enum quantity limit)
{
	return percent(flow->totals[limit], window_ns(flow->life));
}

static inline double rate_of(const struct story *story)
{
	return story->top.rate_ns / story->top.ns;
}

static inline double link_rate_of(const struct story *story)
{
	return story->top.link_rate_ns / story->top.ns;
}
