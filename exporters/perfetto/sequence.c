#include "exporters/perfetto/sequence.h"

#include "exporters/json.h"
#include "exporters/tracks.h"
#include "timeline/gpu/links.h"

#define STATELESS_SEQUENCE 1

enum {
	TRACE_PACKET = 1
};
enum {
	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE_ID = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_FLAGS = 13,
	PACKET_CLOCK_ID = 58,
	PACKET_DEFAULTS = 59,
	PACKET_FIRST_ON_SEQUENCE = 87,
};
enum {
	FLAG_STATE_CLEARED = 1,
	FLAG_NEEDS_STATE = 2
};
enum {
	SNAPSHOT_CLOCKS = 1,
	SNAPSHOT_PRIMARY_CLOCK = 2
};
enum {
	CLOCK_FIELD_ID = 1,
	CLOCK_FIELD_TIME = 2,
	CLOCK_FIELD_INCREMENTAL = 3
};
enum {
	ON_REALTIME = 1,
	ON_MONOTONIC = 3,
	ON_BOOTTIME = 6,
	ON_DELTAS = 64
};
enum {
	TRACK_EVENT_CATEGORY = 3,
	TRACK_EVENT_ANNOTATIONS = 4,
	TRACK_EVENT_TYPE = 9,
	TRACK_EVENT_NAME = 10,
	TRACK_EVENT_TRACK = 11,
	TRACK_EVENT_VALUE = 44,
	TRACK_EVENT_FLOWS = 47,
	TRACK_EVENT_ENDING_FLOWS = 48,
};
enum {
	TYPE_BEGIN = 1,
	TYPE_END = 2,
	TYPE_INSTANT = 3,
	TYPE_COUNTER = 4
};
enum {
	ANNOTATION_NAME = 1,
	ANNOTATION_BOOL = 2,
	ANNOTATION_UINT = 3,
	ANNOTATION_INT = 4,
	ANNOTATION_DOUBLE = 5,
	ANNOTATION_TEXT = 6,
	ANNOTATION_INTERNED_TEXT = 17
};
enum interned_table {
	INTERNED_CATEGORIES = 1,
	INTERNED_NAMES = 2,
	INTERNED_KEYS = 3,
	INTERNED_VALUES = 29
};
enum {
	DEFAULTS_OF_SAMPLES = 12,
	SAMPLES_TIMEBASE = 1,
	TIMEBASE_NAME = 10
};

#define INTERNED_TABLES 4

struct packet packet_begin(struct writer *out, enum packet_payload payload, uint64_t time)
{
	size_t start = pb_begin(out, TRACE_PACKET);

	pb_int(out, PACKET_SEQUENCE_ID, STATELESS_SEQUENCE);
	if (time)
		pb_int(out, PACKET_TIMESTAMP, time);
	return (struct packet){ start, pb_begin(out, payload) };
}

void packet_end(struct writer *out, struct packet packet)
{
	pb_end(out, packet.payload);
	pb_end(out, packet.start);
	writer_end_record(out);
}

static void put_clock(struct writer *out, uint32_t id, uint64_t time)
{
	size_t clock = pb_begin(out, SNAPSHOT_CLOCKS);

	pb_int(out, CLOCK_FIELD_ID, id);
	pb_int(out, CLOCK_FIELD_TIME, time);
	if (id == ON_DELTAS)
		pb_int(out, CLOCK_FIELD_INCREMENTAL, true);
	pb_end(out, clock);
}

void packet_put_clocks(struct writer *out, const struct timeline_info *info)
{
	struct packet packet = packet_begin(out, PACKET_CLOCK_SNAPSHOT, 0);

	put_clock(out, ON_BOOTTIME, info->start);
	if (info->start_monotonic_ns)
		put_clock(out, ON_MONOTONIC, info->start_monotonic_ns);
	if (info->start_unix_ns)
		put_clock(out, ON_REALTIME, info->start_unix_ns);
	pb_int(out, SNAPSHOT_PRIMARY_CLOCK, ON_BOOTTIME);
	packet_end(out, packet);
}

void sequence_init(struct sequence *sequence, struct timeline *timeline, struct writer *out)
{
	*sequence =
		(struct sequence){ .timeline = timeline,
				   .out = out,
				   .id = STATELESS_SEQUENCE,
				   .key_unfinished = timeline_intern(timeline, KEY_UNFINISHED) };
}

void sequence_free(struct sequence *sequence)
{
	vec_free(&sequence->interned_in);
}

static void put_defaults(struct writer *out, uint64_t track, const char *timebase)
{
	size_t defaults = pb_begin(out, PACKET_DEFAULTS);

	if (track) {
		size_t of_events = pb_begin(out, PACKET_TRACK_EVENT);

		pb_int(out, TRACK_EVENT_TRACK, track);
		pb_end(out, of_events);
	}
	if (timebase) {
		size_t of_samples = pb_begin(out, DEFAULTS_OF_SAMPLES);
		size_t counter = pb_begin(out, SAMPLES_TIMEBASE);

		pb_text(out, TIMEBASE_NAME, timebase);
		pb_end(out, counter);
		pb_end(out, of_samples);
	}
	pb_int(out, PACKET_CLOCK_ID, ON_DELTAS);
	pb_end(out, defaults);
}

static void restart(struct sequence *sequence, uint64_t track, const char *timebase)
{
	struct writer *out = sequence->out;
	struct packet packet = { .start = pb_begin(out, TRACE_PACKET) };

	sequence->default_track = track;
	sequence->clock = timeline_info(sequence->timeline)->start;
	pb_int(out, PACKET_SEQUENCE_ID, ++sequence->id);
	pb_int(out, PACKET_FLAGS, FLAG_STATE_CLEARED);
	pb_int(out, PACKET_FIRST_ON_SEQUENCE, true);
	put_defaults(out, track, timebase);
	packet.payload = pb_begin(out, PACKET_CLOCK_SNAPSHOT);
	put_clock(out, ON_BOOTTIME, sequence->clock);
	put_clock(out, ON_DELTAS, sequence->clock);
	packet_end(out, packet);
}

void sequence_restart(struct sequence *sequence, uint64_t track)
{
	restart(sequence, track, NULL);
}

void sequence_restart_for_samples(struct sequence *sequence, const char *timebase)
{
	restart(sequence, 0, timebase);
}

static uint64_t interned_id(name_id name)
{
	return (uint64_t)name + 1;
}

/* Defines the name unless this sequence has. `*section` is 0 until InternedData is begun. */
static inline void intern(struct sequence *sequence, size_t *section, enum interned_table table,
			  name_id name)
{
	struct writer *out = sequence->out;
	size_t slot = (size_t)name * INTERNED_TABLES + (table == INTERNED_VALUES ? 0 : table);

	while (sequence->interned_in.count <= slot)
		vec_push(&sequence->interned_in, 0);
	if (sequence->interned_in.items[slot] == sequence->id)
		return;
	sequence->interned_in.items[slot] = sequence->id;
	*section = *section ?: pb_begin(out, PACKET_INTERNED_DATA);

	size_t entry = pb_begin(out, table);

	pb_int(out, INTERNED_ID, interned_id(name));
	pb_text(out, INTERNED_TEXT, timeline_text(sequence->timeline, name));
	pb_end(out, entry);
}

static bool is_interned(const struct sequence *sequence, const struct arg *arg)
{
	return sequence->key_interned && arg->key == sequence->key_interned;
}

static void intern_names(struct sequence *sequence, const struct event *event)
{
	size_t section = 0;

	intern(sequence, &section, INTERNED_NAMES, event->name);
	if (event->category)
		intern(sequence, &section, INTERNED_CATEGORIES, event->category);
	for (uint32_t i = 0; i < event->arg_count; i++) {
		intern(sequence, &section, INTERNED_KEYS, event->args[i].key);
		if (is_interned(sequence, &event->args[i]))
			intern(sequence, &section, INTERNED_VALUES, event->args[i].u);
	}
	if (event->unfinished)
		intern(sequence, &section, INTERNED_KEYS, sequence->key_unfinished);
	if (section)
		pb_end(sequence->out, section);
}

size_t sequence_begin_packet(struct sequence *sequence, uint64_t time)
{
	struct writer *out = sequence->out;
	size_t start = pb_begin(out, TRACE_PACKET);

	pb_int(out, PACKET_SEQUENCE_ID, sequence->id);
	pb_int(out, PACKET_FLAGS, FLAG_NEEDS_STATE);
	if (time >= sequence->clock) {
		pb_int(out, PACKET_TIMESTAMP, time - sequence->clock);
		sequence->clock = time;
	} else {
		pb_int(out, PACKET_TIMESTAMP, time);
		pb_int(out, PACKET_CLOCK_ID, ON_BOOTTIME);
	}
	return start;
}

static inline size_t begin_track_event(struct sequence *sequence, uint64_t track, uint32_t type)
{
	size_t start = pb_begin(sequence->out, PACKET_TRACK_EVENT);

	pb_int(sequence->out, TRACK_EVENT_TYPE, type);
	if (track != sequence->default_track)
		pb_int(sequence->out, TRACK_EVENT_TRACK, track);
	return start;
}

static void put_annotation(const struct sequence *sequence, const struct arg *arg)
{
	struct writer *out = sequence->out;
	size_t annotation = pb_begin(out, TRACK_EVENT_ANNOTATIONS);

	pb_int(out, ANNOTATION_NAME, interned_id(arg->key));
	if (is_interned(sequence, arg))
		pb_int(out, ANNOTATION_INTERNED_TEXT, interned_id(arg->u));
	else if (arg->type == ARG_TEXT)
		pb_bytes(out, ANNOTATION_TEXT, arg->text.bytes, arg->text.length);
	else if (arg->type == ARG_DOUBLE && json_non_finite_name(arg->d)) /* SQL has no NaN */
		pb_text(out, ANNOTATION_TEXT, json_non_finite_name(arg->d));
	else if (arg->type == ARG_DOUBLE)
		pb_double(out, ANNOTATION_DOUBLE, arg->d);
	else if (arg->type == ARG_BOOL)
		pb_int(out, ANNOTATION_BOOL, arg->u != 0);
	else
		pb_int(out, arg->type == ARG_INT ? ANNOTATION_INT : ANNOTATION_UINT, arg->u);
	pb_end(out, annotation);
}

/* Slices with one id would form a chain, so each piece of work has an id of its own. */
static void put_flows(struct writer *out, const struct event *event)
{
	const struct gpu_link *link = event->link;

	if (link->is_call)
		for (uint64_t piece = 0; piece < link->piece; piece++)
			pb_fixed64(out, TRACK_EVENT_FLOWS, link->launch + piece);
	else if (gpu_work_has_arrow(event))
		pb_fixed64(out, TRACK_EVENT_ENDING_FLOWS, link->launch + link->piece);
}

void sequence_put_event(struct sequence *sequence, uint64_t track, const struct event *event)
{
	struct writer *out = sequence->out;
	struct packet packet = { .start = sequence_begin_packet(sequence, event->start) };

	if (event->kind == EVENT_COUNTER) {
		packet.payload = begin_track_event(sequence, track, TYPE_COUNTER);
		pb_double(out, TRACK_EVENT_VALUE, event->value);
		packet_end(out, packet);
		return;
	}
	intern_names(sequence, event);
	packet.payload = begin_track_event(sequence, track,
					   event->kind == EVENT_SPAN ? TYPE_BEGIN : TYPE_INSTANT);
	pb_int(out, TRACK_EVENT_NAME, interned_id(event->name));
	if (event->category)
		pb_int(out, TRACK_EVENT_CATEGORY, interned_id(event->category));
	if (event->link)
		put_flows(out, event);
	for (uint32_t i = 0; i < event->arg_count; i++)
		if (!event->unfinished || event->args[i].key != sequence->key_unfinished)
			put_annotation(sequence, &event->args[i]);
	if (event->unfinished)
		put_annotation(
			sequence,
			&(struct arg){ .key = sequence->key_unfinished, .type = ARG_BOOL, .u = 1 });
	packet_end(out, packet);
}

void sequence_end_span(struct sequence *sequence, uint64_t track, uint64_t time)
{
	struct packet packet = { .start = sequence_begin_packet(sequence, time) };

	packet.payload = begin_track_event(sequence, track, TYPE_END);
	packet_end(sequence->out, packet);
}
