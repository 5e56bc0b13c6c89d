#include "sources/sockets/tracks.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/units.h"
#include "timeline/series.h"

static const struct {
	enum flow_count count;
	const char *name, *unit;
} rates[] = {
	{ FLOW_SENT_BYTES, "sent", "bytes" },
	{ FLOW_RECEIVED_BYTES, "received", "bytes" },
	{ FLOW_RETRANSMITS, "retransmits", "segments" },
};

static const char *const limit_names[FLOW_LIMITS] = { "limited by network", "limited by peer",
						      "limited by send buffer" };

struct flow_tracks {
	struct timeline *timeline;
	struct flow_record last;
	bool has_levels;
	track_id rates[ARRAY_SIZE(rates)], limits[FLOW_LIMITS], rtt, window, peer_window, disorder;
	uint64_t drawn[FLOW_COUNTS], until;
	__u32 readings[FLOW_NOT_SENDING], out_of_order;
};

/* NaN if there are no readings. */
static double share_of(const __u32 *readings, enum flow_sending limit)
{
	double all = 0;

	for (int i = 0; i < FLOW_NOT_SENDING; i++)
		all += readings[i];
	return all > 0 ? readings[limit] / all : NAN;
}

static double limited_ns(const __u64 *counts, const __u32 *readings, enum flow_sending limit)
{
	double seen =
		counts[FLOW_SENDING] ? (double)counts[FLOW_SENDING] * share_of(readings, limit) : 0;

	if (limit == FLOW_HELD_BY_NETWORK)
		return seen;
	return (double)counts[FLOW_SENDING + limit] + (isnan(seen) ? 0 : seen);
}

double flow_limited_ns(const struct flow_record *record, enum flow_sending limit)
{
	return limited_ns(record->flow.counts, record->readings, limit);
}

static bool has_rate(const struct flow_tracks *tracks, size_t which)
{
	return tracks->last.flow.counts[rates[which].count];
}

static bool has_limit(const struct flow_tracks *tracks, enum flow_sending limit)
{
	return flow_limited_ns(&tracks->last, limit) > 0;
}

static track_id add_track(struct flow_tracks *tracks, const char *flow, enum series_kind kind,
			  const char *what, const char *unit)
{
	char *name = xasprintf("%s %s", flow, what);
	track_id track =
		series_track(tracks->timeline, &(struct series_spec){ kind, tracks->last.flow.pid,
								      name, "net", unit });

	free(name);
	return track;
}

struct flow_tracks *flow_tracks_new(struct timeline *timeline, const char *name,
				    const struct flow_record *last)
{
	struct flow_tracks *tracks = xcalloc(1, sizeof(*tracks));
	const struct flow *flow = &last->flow;

	/* A side that only receives measures no round trips, and has no use for a window. */
	*tracks =
		(struct flow_tracks){ timeline, *last,
				      flow->protocol == FLOW_TCP && flow->counts[FLOW_SENT_BYTES] };
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		if (has_rate(tracks, i))
			tracks->rates[i] =
				add_track(tracks, name, SERIES_RATE, rates[i].name, rates[i].unit);
	for (int i = 0; i < FLOW_LIMITS; i++)
		if (has_limit(tracks, i))
			tracks->limits[i] =
				add_track(tracks, name, SERIES_SHARE, limit_names[i], "ns");
	if (flow->out_of_order)
		tracks->disorder = add_track(tracks, name, SERIES_RATE, "out of order", "segments");
	if (tracks->has_levels) {
		tracks->rtt = add_track(tracks, name, SERIES_LEVEL, "RTT", "ns");
		tracks->window =
			add_track(tracks, name, SERIES_LEVEL, "congestion window", "bytes");
		tracks->peer_window = add_track(tracks, name, SERIES_LEVEL, "peer window", "bytes");
	}
	return tracks;
}

static void draw_amounts(struct flow_tracks *tracks, const struct flow_record *record,
			 uint64_t start, uint64_t end)
{
	__u64 rises[FLOW_COUNTS];
	__u32 recent[FLOW_NOT_SENDING];

	for (int i = 0; i < FLOW_COUNTS; i++) {
		rises[i] = MAX(record->flow.counts[i], tracks->drawn[i]) - tracks->drawn[i];
		/* Whole jiffies can be more than the time that passed; the rest comes next. */
		if (i >= FLOW_SENDING)
			rises[i] = MIN(rises[i], end - start);
		tracks->drawn[i] += rises[i];
	}
	for (int i = 0; i < FLOW_NOT_SENDING; i++)
		recent[i] = record->readings[i] - tracks->readings[i];
	memcpy(tracks->readings, record->readings, sizeof(tracks->readings));

	/* Since the record before, or else over the flow's life. */
	const __u32 *readings = isnan(share_of(recent, 0)) ? tracks->last.readings : recent;

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		if (has_rate(tracks, i) && rises[rates[i].count])
			series_add_amount(tracks->timeline, tracks->rates[i], start, end,
					  (double)rises[rates[i].count]);
	for (int i = 0; i < FLOW_LIMITS; i++) {
		double held = MIN(limited_ns(rises, readings, i), (double)(end - start));

		if (has_limit(tracks, i) && held > 0)
			series_add_amount(tracks->timeline, tracks->limits[i], start, end, held);
	}
}

void flow_tracks_add(struct flow_tracks *tracks, const struct flow_record *record)
{
	const struct flow *flow = &record->flow;
	uint64_t end = flow->end ?: record->header.time;
	uint64_t start = MAX(tracks->until, MAX(record->since, flow->start));

	/* It ended while the round before was under way. */
	end = MAX(end, start + 1);
	if (end - start < NS_PER_MS && record->header.time > end && tracks->until)
		end = MIN(record->header.time, start + NS_PER_MS);
	draw_amounts(tracks, record, start, end);

	int32_t disorder = (int32_t)(flow->out_of_order - tracks->out_of_order);

	if (tracks->last.flow.out_of_order && disorder > 0) {
		series_add_amount(tracks->timeline, tracks->disorder, start, end, disorder);
		tracks->out_of_order = flow->out_of_order;
	}
	if (tracks->has_levels && flow->rtt_us) {
		series_add_level(tracks->timeline, tracks->rtt, start,
				 (double)(flow->rtt_us * NS_PER_US));
		series_add_level(tracks->timeline, tracks->window, start, flow->congestion_window);
		series_add_level(tracks->timeline, tracks->peer_window, start, flow->peer_window);
	}
	tracks->until = end;
}

void flow_tracks_end(struct flow_tracks *tracks)
{
	if (!tracks)
		return;

	uint64_t end = timeline_info(tracks->timeline)->end;

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++)
		if (has_rate(tracks, i))
			series_end(tracks->timeline, tracks->rates[i], end);
	for (int i = 0; i < FLOW_LIMITS; i++)
		if (has_limit(tracks, i))
			series_end(tracks->timeline, tracks->limits[i], end);
	if (tracks->last.flow.out_of_order)
		series_end(tracks->timeline, tracks->disorder, end);
	if (tracks->has_levels && tracks->last.flow.end && tracks->until < end) {
		series_add_level(tracks->timeline, tracks->rtt, tracks->until, NAN);
		series_add_level(tracks->timeline, tracks->window, tracks->until, NAN);
		series_add_level(tracks->timeline, tracks->peer_window, tracks->until, NAN);
	}
	free(tracks);
}
