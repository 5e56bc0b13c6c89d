/*
 * Writes Perfetto's packets and track events. Each sequence has its own interned names, default
 * track and delta clock, so a slice's packets hold little more than a time step and a name's id.
 */
#pragma once

#include "exporters/protobuf.h"
#include "timeline/timeline.h"

/* The fields of TracePacket that hold something. */
enum packet_payload {
	PACKET_FTRACE_EVENTS = 1,
	PACKET_PROCESS_TREE = 2,
	PACKET_CLOCK_SNAPSHOT = 6,
	PACKET_INTERNED_DATA = 12,
	PACKET_SYSTEM_INFO = 45,
	PACKET_TRACK_DESCRIPTOR = 60,
	PACKET_PERF_SAMPLE = 66,
	PACKET_TASK_STATE = 117,
};

/* Of an entry in any table of interned data. */
enum {
	INTERNED_ID = 1,
	INTERNED_TEXT = 2
};

struct sequence {
	struct timeline *timeline;
	struct writer *out;
	uint32_t id;
	uint64_t default_track, clock;
	uint64_t track_count; /* of those that describe_track has numbered */
	name_id key_unfinished;
	name_id key_interned; /* if set, this argument holds a name_id, and shows as its text */
	VEC(uint32_t) interned_in; /* for each name and table, the last sequence that defined it */
};

struct packet {
	size_t start, payload;
};

/* A packet that needs no sequence state. A `time` of 0 is left out. */
struct packet packet_begin(struct writer *out, enum packet_payload payload, uint64_t time);
void packet_end(struct writer *out, struct packet packet);
/* The real clocks at the start of the capture. It comes first in the file. */
void packet_put_clocks(struct writer *out, const struct timeline_info *info);

void sequence_init(struct sequence *sequence, struct timeline *timeline, struct writer *out);
void sequence_free(struct sequence *sequence);
/* Starts a new sequence, for events in time order that are mostly on `track`, which may be 0. */
void sequence_restart(struct sequence *sequence, uint64_t track);
/* The same for stack samples, with the name of what they count. */
void sequence_restart_for_samples(struct sequence *sequence, const char *timebase);
/* Begins a packet of the sequence, for packet_end. */
size_t sequence_begin_packet(struct sequence *sequence, uint64_t time);

/* Begins a span, or writes an instant or a counter's sample. */
void sequence_put_event(struct sequence *sequence, uint64_t track, const struct event *event);
void sequence_end_span(struct sequence *sequence, uint64_t track, uint64_t time);
