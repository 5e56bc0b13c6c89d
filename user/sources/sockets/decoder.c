#include "sources/sockets/decoder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/address.h"
#include "base/table.h"
#include "base/units.h"
#include "sources/sockets/ledger.h"
#include "sources/sockets/tracks.h"
#include "timeline/rows.h"

#define FLOWS_WITH_TRACKS 16
/* A capture is untrusted. */
#define MAX_FLOWS (16 * FLOWS_LISTED)
#define SHORTEST_FLOW_RECORD offsetof(struct flow_record, flow.out_of_order)

struct listed {
	struct flow_record last;
	name_id name; /* of its tracks; 0 if it has none */
	struct flow_tracks *tracks;
};

struct flow_decoder {
	struct decoding *decoding;
	struct timeline *timeline;
	struct table flows;           /* id to struct listed */
	VEC(struct listed *) busiest; /* all of them, once the survey is over */
	struct flow_totals_record totals[FLOW_PROTOCOLS];
	bool ranked;
};

static const char *const protocols[] = { [FLOW_TCP] = "tcp", [FLOW_UDP] = "udp" };

static void *create(struct decoding *decoding)
{
	struct flow_decoder *decoder = xcalloc(1, sizeof(*decoder));

	*decoder = (struct flow_decoder){ decoding, decoding_timeline(decoding),
					  TABLE_OF(uint64_t, struct listed) };
	return decoder;
}

static bool is_sound(const struct record_header *header, size_t size)
{
	const struct flow_record *record = (const void *)header;
	const struct flow_totals_record *totals = (const void *)header;

	if (header->kind == SOCKETS_FLOW)
		return size >= SHORTEST_FLOW_RECORD && record->flow.protocol < FLOW_PROTOCOLS;
	if (header->kind == SOCKETS_TOTALS)
		return size >= sizeof(*totals) && totals->protocol < FLOW_PROTOCOLS;
	return header->kind != SOCKETS_UNLISTED || size >= sizeof(struct flow_unlisted_record);
}

static struct flow_record widen(const struct record_header *header, size_t size)
{
	struct flow_record record = { 0 };

	memcpy(&record, header, MIN(size, sizeof(record)));
	return record;
}

static void survey(void *self, const struct record_header *header, size_t size)
{
	struct flow_decoder *decoder = self;
	struct flow_record record = widen(header, size);
	const struct flow_totals_record *totals = (const void *)header;

	if (!is_sound(header, size))
		return;
	if (header->kind == SOCKETS_FLOW && decoder->flows.count < MAX_FLOWS)
		((struct listed *)table_put(&decoder->flows, &record.flow.id))->last = record;
	else if (header->kind == SOCKETS_UNLISTED)
		table_remove(&decoder->flows, &((const struct flow_unlisted_record *)header)->id);
	else if (header->kind == SOCKETS_TOTALS)
		decoder->totals[totals->protocol] = *totals;
}

static uint64_t bytes_of(const struct flow *flow)
{
	return flow->counts[FLOW_SENT_BYTES] + flow->counts[FLOW_RECEIVED_BYTES];
}

/* One that is stuck moves no bytes, but matters more than one that is idle. */
static uint64_t busy_time_of(const struct flow *flow)
{
	return flow->counts[FLOW_SENDING] + flow->counts[FLOW_PEER_LIMITED] +
	       flow->counts[FLOW_BUFFER_LIMITED];
}

static int by_activity(const void *a, const void *b)
{
	const struct flow *x = &(*(struct listed *const *)a)->last.flow;
	const struct flow *y = &(*(struct listed *const *)b)->last.flow;

	return COMPARE(bytes_of(y), bytes_of(x)) ?: COMPARE(busy_time_of(y), busy_time_of(x)) ?: COMPARE(x->id, y->id);
}

/* Ports are used again, and each network namespace has its own, so a name may need a number. */
static name_id name_tracks(struct flow_decoder *decoder, const struct flow *flow,
			   struct table *uses)
{
	char name[2 * sizeof(struct address_text) + 32];
	int length =
		snprintf(name, sizeof(name), "%s%s%s%s", flow->protocol == FLOW_UDP ? "UDP " : "",
			 address_format(&flow->ends.local).text, flow->ends.peer.port ? " > " : "",
			 flow->ends.peer.port ? address_format(&flow->ends.peer).text : "");
	unsigned *used = table_put(uses, &(name_id){ timeline_intern(decoder->timeline, name) });

	if (++*used > 1)
		snprintf(name + length, sizeof(name) - length, " #%u", *used);
	return timeline_intern(decoder->timeline, name);
}

static void rank(struct flow_decoder *decoder)
{
	struct table uses = TABLE_OF(name_id, unsigned);
	size_t position = 0;

	if (decoder->ranked)
		return;
	decoder->ranked = true;
	for (struct listed *listed; (listed = table_next(&decoder->flows, &position, NULL));)
		vec_push(&decoder->busiest, listed);
	vec_sort(&decoder->busiest, by_activity);
	for (size_t i = 0; i < MIN(decoder->busiest.count, FLOWS_WITH_TRACKS); i++) {
		struct listed *listed = decoder->busiest.items[i];

		if (!bytes_of(&listed->last.flow) && !busy_time_of(&listed->last.flow))
			break;
		listed->name = name_tracks(decoder, &listed->last.flow, &uses);
		listed->tracks = flow_tracks_new(decoder->timeline,
						 timeline_text(decoder->timeline, listed->name),
						 &listed->last);
	}
	table_free(&uses);
}

static void decode(void *self, const struct record_header *header, size_t size)
{
	struct flow_decoder *decoder = self;
	struct flow_record record = widen(header, size);

	rank(decoder);
	if (!is_sound(header, size)) {
		decoding_malformed(decoder->decoding);
	} else if (header->kind == SOCKETS_FLOW) {
		struct listed *listed = table_get(&decoder->flows, &record.flow.id);

		if (listed && listed->tracks)
			flow_tracks_add(listed->tracks, &record);
	}
}

static uint64_t within_window(const struct flow_decoder *decoder, uint64_t time)
{
	const struct timeline_info *info = timeline_info(decoder->timeline);

	return MIN(MAX(time, info->start), info->end);
}

static void add_reset(struct flow_decoder *decoder, const struct flow *flow, const char *name)
{
	struct timeline *timeline = decoder->timeline;
	struct track where = { TRACK_ASYNC, flow->pid,
			       .name = timeline_intern(timeline, "TCP resets") };
	struct event reset = { EVENT_INSTANT, .name = timeline_intern(timeline, name),
			       .category = timeline_intern(timeline, "net"),
			       .start = within_window(decoder, flow->reset_time) };

	decoding_add_with(decoder->decoding, timeline_track(timeline, where), &reset,
			  FIELDS(field_text("local", address_format(&flow->ends.local).text),
				 field_text("peer", address_format(&flow->ends.peer).text)));
}

static void set_counts(struct timeline *timeline, struct row *row, enum flow_protocol protocol,
		       const __u64 *counts)
{
	static const char *const keys[FLOW_SENDING] = {
		[FLOW_SENT_BYTES] = "sent_bytes",
		[FLOW_RECEIVED_BYTES] = "received_bytes",
		[FLOW_RETRANSMITTED_BYTES] = "retransmitted_bytes",
		[FLOW_RETRANSMITS] = "retransmits",
		[FLOW_SENT_SEGMENTS] = "sent_segments",
		[FLOW_RECEIVED_SEGMENTS] = "received_segments",
		[FLOW_RESETS_SENT] = "resets_sent",
		[FLOW_RESETS_RECEIVED] = "resets_received",
	};
	int known = protocol == FLOW_TCP ? FLOW_SENDING : FLOW_RECEIVED_BYTES + 1;

	row_set(timeline, row, FIELDS(field_text("protocol", protocols[protocol])));
	for (int i = 0; i < known; i++)
		row_set(timeline, row, FIELDS(field_uint(keys[i], counts[i])));
}

static struct field field_us(const char *key, uint32_t microseconds)
{
	return field_if(microseconds, field_uint(key, microseconds * NS_PER_US));
}

static struct field field_ns(const char *key, double ns)
{
	return field_if(!isnan(ns), field_uint(key, ns < (double)INT64_MAX ? (uint64_t)ns : 0));
}

static void set_limits(struct timeline *timeline, struct row *row, const struct flow_record *last,
		       uint64_t duration)
{
	double sending = (double)last->flow.counts[FLOW_SENDING];
	double peer = (double)last->flow.counts[FLOW_PEER_LIMITED];
	double buffer = (double)last->flow.counts[FLOW_BUFFER_LIMITED];
	double busy = sending + peer + buffer;
	/* The kernel counts whole jiffies, which can add up to more than the flow lived. */
	double scale = busy > (double)duration ? (double)duration / busy : 1;

	row_set(timeline, row,
		FIELDS(field_ns("busy_ns", MIN(busy, (double)duration)),
		       field_ns("network_limited_ns",
				flow_limited_ns(last, FLOW_HELD_BY_NETWORK) * scale),
		       field_ns("peer_limited_ns",
				flow_limited_ns(last, FLOW_HELD_BY_PEER) * scale),
		       field_ns("buffer_limited_ns",
				flow_limited_ns(last, FLOW_HELD_BY_BUFFER) * scale),
		       field_ns("rwnd_limited_ns", peer * scale),
		       field_ns("sndbuf_limited_ns", buffer * scale)));
}

static void add_row(struct flow_decoder *decoder, const struct listed *listed)
{
	static const char *const origins[] = { "found", "connected", "accepted" };
	struct timeline *timeline = decoder->timeline;
	struct flow flow = listed->last.flow;
	uint64_t start = within_window(decoder, flow.start);
	uint64_t duration = MAX(within_window(decoder, flow.end ?: UINT64_MAX), start) - start;
	char key[24];

	snprintf(key, sizeof(key), "%" PRIu64, (uint64_t)flow.id);

	struct row *row = rows_put(timeline, "network.flows", key);

	set_counts(timeline, row, flow.protocol, flow.counts);
	row_set(timeline, row,
		FIELDS(field_text("local", address_format(&flow.ends.local).text),
		       field_if(flow.ends.peer.port,
				field_text("peer", address_format(&flow.ends.peer).text)),
		       field_uint("pid", flow.pid), field_uint("netns", flow.netns),
		       field_uint("start_ns", start - timeline_info(timeline)->start),
		       field_uint("duration_ns", duration), field_bool("closed", flow.end),
		       field_if(listed->name,
				field_text("track", timeline_text(timeline, listed->name)))));
	if (flow.protocol != FLOW_TCP)
		return;
	set_limits(timeline, row, &listed->last, duration);
	row_set(timeline, row,
		FIELDS(field_text("origin",
				  flow.origin < ARRAY_SIZE(origins) ? origins[flow.origin] : NULL),
		       field_us("rtt_ns", listed->last.mean_rtt_us),
		       field_us("min_rtt_ns", flow.min_rtt_us),
		       field_us("max_rtt_ns", listed->last.max_rtt_us),
		       field_uint("congestion_window_bytes", flow.congestion_window),
		       field_uint("peer_window_bytes", flow.peer_window),
		       field_uint("send_buffer_bytes", flow.send_buffer)));
	if (flow.segment)
		row_set(timeline, row,
			FIELDS(field_uint("segment_bytes", flow.segment),
			       field_uint("out_of_order_segments", flow.out_of_order),
			       field_bool("listening", flow.origin == FLOW_ACCEPTED ||
							       flow.flags & FLOW_SERVES)));
	if (flow.counts[FLOW_RESETS_SENT])
		add_reset(decoder, &flow, "reset sent");
	if (flow.counts[FLOW_RESETS_RECEIVED])
		add_reset(decoder, &flow, "reset received");
}

static void add_totals(struct timeline *timeline, const struct flow_totals_record *totals)
{
	struct row *row = rows_put(timeline, "network.protocols", protocols[totals->protocol]);
	const __u64 *unlisted = totals->unlisted.counts;
	bool complete = !(totals->flags & FLOW_INTERRUPTED);

	row_set(timeline, row,
		FIELDS(field_text("protocol", protocols[totals->protocol]),
		       field_bool("complete", complete)));
	/* That none was seen in a part of the window does not make it zero. */
	if (!complete && !totals->all.flows)
		return;
	set_counts(timeline, row, totals->protocol, totals->all.counts);
	row_set(timeline, row,
		FIELDS(field_uint("flows", totals->all.flows),
		       field_uint("unlisted_flows", totals->unlisted.flows),
		       field_uint("unlisted_sent_bytes", unlisted[FLOW_SENT_BYTES]),
		       field_uint("unlisted_received_bytes", unlisted[FLOW_RECEIVED_BYTES])));
}

static void finish(void *self)
{
	struct flow_decoder *decoder = self;

	rank(decoder);
	rows_declare(decoder->timeline, "network.flows");
	vec_for_each(listed, &decoder->busiest) {
		flow_tracks_end((*listed)->tracks);
		add_row(decoder, *listed);
	}
	for (int i = 0; i < FLOW_PROTOCOLS; i++)
		if (decoder->totals[i].header.kind)
			add_totals(decoder->timeline, &decoder->totals[i]);
	vec_free(&decoder->busiest);
	table_free(&decoder->flows);
	free(decoder);
}

const struct decoder sockets_decoder = { create, survey, decode, finish };
