#include "importers/xspace/plane.h"

#include <sys/param.h>

#include "base/text.h"
#include "base/units.h"

#define LONGEST_NAME (64 * KIB)
/* A kind's stats are repeated on each of its events, and a TPU's include whole source stacks. */
#define LONGEST_KIND_STAT 256
#define MOST_KIND_STATS 16
#define MOST_PLANE_STATS 4096
#define LATEST_TIMESTAMP ((int64_t)1 << 62)

#define BIT(number) (1U << (number))

const struct wire_schema xspace_schema = {
	"the XSpace",
	.lengths = BIT(XSPACE_PLANES) | BIT(XSPACE_ERRORS) | BIT(XSPACE_WARNINGS) |
		   BIT(XSPACE_HOSTNAMES),
};
const struct wire_schema xplane_schema = {
	"a plane",
	.varints = BIT(XPLANE_ID),
	.lengths = BIT(XPLANE_NAME) | BIT(XPLANE_LINES) | BIT(XPLANE_EVENT_METADATA) |
		   BIT(XPLANE_STAT_METADATA) | BIT(XPLANE_STATS),
};
static const struct wire_schema line_schema = {
	"a line",
	.varints =
		BIT(XLINE_ID) | BIT(XLINE_TIMESTAMP) | BIT(XLINE_DURATION) | BIT(XLINE_DISPLAY_ID),
	.lengths = BIT(XLINE_NAME) | BIT(XLINE_EVENTS) | BIT(XLINE_SHOWN),
};
static const struct wire_schema event_schema = {
	"an event",
	.varints = BIT(XEVENT_ID) | BIT(XEVENT_OFFSET) | BIT(XEVENT_DURATION) |
		   BIT(XEVENT_OCCURRENCES),
	.lengths = BIT(XEVENT_STATS),
};
static const struct wire_schema stat_schema = {
	"a stat",
	.varints = BIT(XSTAT_ID) | BIT(XSTAT_UINT) | BIT(XSTAT_INT) | BIT(XSTAT_REFERENCE),
	.doubles = BIT(XSTAT_DOUBLE),
	.lengths = BIT(XSTAT_TEXT) | BIT(XSTAT_BYTES),
};
static const struct wire_schema entry_schema = {
	"an entry of metadata",
	.varints = BIT(MAP_KEY),
	.lengths = BIT(MAP_VALUE),
};
static const struct wire_schema metadata_schema = {
	"an entry's value",
	.varints = BIT(METADATA_ID),
	.lengths = BIT(METADATA_NAME) | BIT(METADATA_SHOWN) | BIT(METADATA_STATS),
};

struct kind {
	name_id name;
	uint32_t stat_count;
	size_t first_stat;
};

/* In the file's nanoseconds. */
struct times {
	uint64_t kind;
	int64_t start, end;
	bool is_span, is_aggregated, is_reversed;
};

void xspace_init(struct xspace *space, int fd, const char *name, struct timeline *timeline,
		 struct error *error)
{
	*space = (struct xspace){ .timeline = timeline,
				  .held = { timeline },
				  .name_room = xcalloc(1, LONGEST_NAME),
				  .text_room = xcalloc(1, ARG_MAX_TEXT) };
	wire_open(&space->wire, fd, name, error);
}

void xspace_free(struct xspace *space)
{
	outer_first_finish(&space->held);
	wire_close(&space->wire);
	free(space->name_room);
	free(space->text_room);
}

static size_t copy_text(struct xspace *space, const struct wire_field *field, char *into,
			size_t room)
{
	size_t size = wire_copy(&space->wire, field->body, field->end, into, room);

	space->saw_bad_text |=
		size == field->value && !text_is_utf8(into, size) && !memchr(into, '\0', size);
	return size;
}

name_id xspace_text(struct xspace *space, const struct wire_field *field)
{
	size_t size = field->is_cut ? 0 : copy_text(space, field, space->name_room, LONGEST_NAME);

	return timeline_intern_bytes(space->timeline, space->name_room, size);
}

void xspace_add(struct xspace *space, track_id track, const struct event *event)
{
	outer_first_add(&space->held, track, event);
	space->added++;
}

/* False for one that has no name, or no value that an argument can have. Text goes to `*used`. */
static bool read_stat(struct xplane *plane, const struct wire_field *stat, struct arg *arg,
		      size_t *used)
{
	struct xspace *space = plane->space;
	const name_id *key = table_get(&plane->stat_names, &(uint64_t){ 0 }), *text;
	bool has_value = false;

	wire_for_each(field, &space->wire, stat, &stat_schema) {
		switch (field.number) {
		case XSTAT_ID:
			key = table_get(&plane->stat_names, &field.value);
			break;
		case XSTAT_DOUBLE:
		case XSTAT_UINT:
		case XSTAT_INT:
			has_value = true;
			arg->u = field.value;
			arg->type = field.number == XSTAT_DOUBLE ? ARG_DOUBLE
				    : field.number == XSTAT_UINT ? ARG_UINT
								 : ARG_INT;
			break;
		case XSTAT_TEXT:
			has_value = true;
			arg->type = ARG_TEXT;
			arg->text.bytes = space->text_room + *used;
			arg->text.length = copy_text(space, &field, space->text_room + *used,
						     ARG_MAX_TEXT - *used);
			*used += arg->text.length;
			break;
		case XSTAT_REFERENCE:
			text = table_get(&plane->stat_names, &field.value);
			has_value = text && !plane->skips_references;
			if (has_value)
				*arg = arg_of_text(0, timeline_text(space->timeline, *text));
			break;
		case XSTAT_BYTES:
			has_value = false;
		}
	}
	arg->key = key ? *key : 0;
	return has_value && arg->key && !stat->is_cut;
}

/* The same, with text that lasts as long as the timeline. */
static bool read_lasting_stat(struct xplane *plane, const struct wire_field *stat, struct arg *arg,
			      size_t longest)
{
	struct timeline *timeline = plane->space->timeline;

	if (!read_stat(plane, stat, arg, &(size_t){ 0 }))
		return false;
	if (arg->type != ARG_TEXT)
		return true;
	if (arg->text.length > longest)
		return false;
	*arg = arg_of_text(arg->key,
			   timeline_text(timeline, timeline_intern_bytes(timeline, arg->text.bytes,
									 arg->text.length)));
	return true;
}

/* Returns the key. `value` is empty if the entry has none. */
static uint64_t read_entry(struct wire *wire, const struct wire_field *entry,
			   struct wire_field *value)
{
	uint64_t key = 0;

	*value = (struct wire_field){ 0 };
	wire_for_each(field, wire, entry, &entry_schema) {
		if (field.number == MAP_KEY)
			key = field.value;
		else if (field.number == MAP_VALUE)
			*value = field;
	}
	return key;
}

static void read_stat_name(struct xplane *plane, const struct wire_field *entry)
{
	struct wire *wire = &plane->space->wire;
	struct wire_field value;
	uint64_t key = read_entry(wire, entry, &value);
	name_id name = 0;

	wire_for_each(field, wire, &value, &metadata_schema)
		if (field.number == METADATA_NAME)
			name = xspace_text(plane->space, &field);
	*(name_id *)table_put(&plane->stat_names, &key) = name;
}

void xplane_open(struct xplane *plane, struct xspace *space, const struct wire_field *whole)
{
	struct arg stat;

	*plane = (struct xplane){ space, *whole, "", .stat_names = TABLE_OF(uint64_t, name_id),
				  .kinds = TABLE_OF(uint64_t, struct kind) };
	wire_for_each(field, &space->wire, whole, &xplane_schema) {
		if (field.number == XPLANE_NAME)
			plane->name = timeline_text(space->timeline, xspace_text(space, &field));
		else if (field.number == XPLANE_STAT_METADATA && !field.is_cut)
			read_stat_name(plane, &field);
	}
	wire_for_each(field, &space->wire, whole, &xplane_schema)
		if (field.number == XPLANE_STATS && plane->stats.count < MOST_PLANE_STATS &&
		    read_lasting_stat(plane, &field, &stat, LONGEST_NAME))
			vec_push(&plane->stats, stat);

	uint64_t pid = xplane_number(plane, STAT_NAME_PID);

	plane->pid = pid && pid <= INT32_MAX ? (uint32_t)pid : space->pid;
}

static void read_kind(struct xplane *plane, const struct wire_field *entry, bool for_display)
{
	struct xspace *space = plane->space;
	struct kind kind = { .first_stat = plane->kind_stats.count };
	struct wire_field value, name = { 0 }, shown = { 0 };
	uint64_t key = read_entry(&space->wire, entry, &value);
	struct arg stat;

	wire_for_each(field, &space->wire, &value, &metadata_schema) {
		if (field.number == METADATA_NAME) {
			name = field;
		} else if (field.number == METADATA_SHOWN) {
			shown = field;
		} else if (field.number == METADATA_STATS &&
			   read_lasting_stat(plane, &field, &stat, LONGEST_KIND_STAT) &&
			   kind.stat_count < MOST_KIND_STATS) {
			vec_push(&plane->kind_stats, stat);
			kind.stat_count++;
		}
	}

	bool takes_shown = shown.value && (for_display || !name.value);

	/* The other is read only to see that it is UTF-8. */
	copy_text(space, takes_shown ? &name : &shown, space->name_room, LONGEST_NAME);
	kind.name = xspace_text(space, takes_shown ? &shown : &name);
	*(struct kind *)table_put(&plane->kinds, &key) = kind;
}

void xplane_read_kinds(struct xplane *plane, bool for_display)
{
	wire_for_each(field, &plane->space->wire, &plane->field, &xplane_schema)
		if (field.number == XPLANE_EVENT_METADATA && !field.is_cut)
			read_kind(plane, &field, for_display);
}

void xplane_close(struct xplane *plane)
{
	table_free(&plane->stat_names);
	table_free(&plane->kinds);
	vec_free(&plane->kind_stats);
	vec_free(&plane->stats);
}

bool xplane_stat_is(const struct xplane *plane, uint64_t id, const char *name)
{
	const name_id *found = table_get(&plane->stat_names, &id);

	return found && strcmp(timeline_text(plane->space->timeline, *found), name) == 0;
}

static struct arg find_stat(const struct xplane *plane, const char *key)
{
	vec_for_each(stat, &plane->stats)
		if (strcmp(timeline_text(plane->space->timeline, stat->key), key) == 0)
			return *stat;
	return (struct arg){ 0 };
}

const char *xplane_text(const struct xplane *plane, const char *key)
{
	struct arg stat = find_stat(plane, key);

	return stat.type == ARG_TEXT ? stat.text.bytes : NULL;
}

uint64_t xplane_number(const struct xplane *plane, const char *key)
{
	struct arg stat = find_stat(plane, key);

	return stat.type == ARG_INT || stat.type == ARG_UINT ? stat.u : 0;
}

/* Both ends are rounded down, so that what nests in picoseconds nests in nanoseconds. */
static struct times read_times(struct wire *wire, const struct wire_field *event)
{
	struct times times = { 0 };
	int64_t offset = 0, duration = 0;

	wire_for_each(field, wire, event, &event_schema) {
		if (field.number == XEVENT_ID)
			times.kind = field.value;
		else if (field.number == XEVENT_OFFSET)
			offset = (int64_t)field.value;
		else if (field.number == XEVENT_DURATION)
			duration = (int64_t)field.value;
		if (field.number == XEVENT_OFFSET || field.number == XEVENT_OCCURRENCES)
			times.is_aggregated = field.number == XEVENT_OCCURRENCES;
	}
	times.is_span = duration > 0;
	times.is_reversed = duration < 0;
	times.start = offset / PS_PER_NS - (offset % PS_PER_NS < 0);

	uint64_t beyond = (offset % PS_PER_NS + PS_PER_NS) % PS_PER_NS;

	times.end = times.start + (int64_t)((beyond + MAX(duration, 0)) / PS_PER_NS);
	return times;
}

void xline_read(struct xline *line, struct xspace *space, const struct wire_field *whole)
{
	name_id name = 0, shown = 0;

	*line = (struct xline){ *whole };
	wire_for_each(field, &space->wire, whole, &line_schema) {
		if (field.number == XLINE_ID) {
			line->id = field.value;
		} else if (field.number == XLINE_NAME || field.number == XLINE_SHOWN) {
			*(field.number == XLINE_NAME ? &name : &shown) = xspace_text(space, &field);
		} else if (field.number == XLINE_TIMESTAMP) {
			line->timestamp = field;
		} else if (field.number == XLINE_EVENTS && !field.is_cut) {
			struct times times = read_times(&space->wire, &field);

			if (times.is_aggregated)
				continue;
			line->first =
				line->has_events ? MIN(line->first, times.start) : times.start;
			line->last = line->has_events ? MAX(line->last, times.end) : times.end;
			line->has_events = true;
		}
	}
	line->name = timeline_text(space->timeline, name ?: shown);

	int64_t timestamp = (int64_t)line->timestamp.value;

	if (timestamp > LATEST_TIMESTAMP || timestamp < -LATEST_TIMESTAMP) {
		wire_malformed(&space->wire, line->timestamp.at,
			       "a line's timestamp is over a century from 1970");
		return;
	}
	line->first += timestamp;
	line->last += timestamp;
}

void xevents_open(struct xevents *events, struct xplane *plane, const struct xline *line)
{
	events->plane = plane;
	events->line = line;
	events->field = wire_enter(&line->field, &line_schema);
}

static bool next_event(struct wire *wire, struct wire_field *field)
{
	while (wire_next(wire, field))
		if (field->number == XLINE_EVENTS && !field->is_cut)
			return true;
	return false;
}

static uint64_t time_of(const struct xevents *events, int64_t in_line)
{
	return events->plane->space->zero + events->line->timestamp.value + (uint64_t)in_line;
}

static void read_args(struct xevents *events, const struct kind *kind)
{
	struct xplane *plane = events->plane;
	uint32_t count = 0;
	size_t used = 0;
	struct arg stat;

	for (; kind && count < kind->stat_count; count++)
		events->args[count] = plane->kind_stats.items[kind->first_stat + count];
	wire_for_each(field, &plane->space->wire, &events->field, &event_schema)
		if (field.number == XEVENT_STATS && read_stat(plane, &field, &stat, &used) &&
		    count < XEVENT_MAX_STATS)
			events->args[count++] = stat;
	events->event.args = events->args;
	events->event.arg_count = count;
}

bool xevents_next(struct xevents *events)
{
	struct xspace *space = events->plane->space;

	while (next_event(&space->wire, &events->field)) {
		struct times times = read_times(&space->wire, &events->field);
		const struct kind *kind = table_get(&events->plane->kinds, &times.kind);

		events->event = (struct event){ times.is_span ? EVENT_SPAN : EVENT_INSTANT,
						.name = kind ? kind->name : 0,
						.start = time_of(events, times.start),
						.duration = times.end - times.start };
		read_args(events, kind);
		if (times.is_aggregated) {
			space->aggregated++;
		} else if (!kind) {
			space->nameless++;
		} else {
			space->reversed += times.is_reversed;
			return !space->wire.failure;
		}
	}
	return false;
}

bool xevents_holds_next(struct xevents *events)
{
	struct wire *wire = &events->plane->space->wire;
	struct wire_field field = events->field;
	uint64_t start = events->event.start, end = start + events->event.duration;

	if (!next_event(wire, &field))
		return false;

	struct times next = read_times(wire, &field);

	return next.is_span && !next.is_aggregated && time_of(events, next.start) >= start &&
	       time_of(events, next.start) < end && time_of(events, next.end) <= end;
}

struct arg *xevents_arg(struct xevents *events, name_id key)
{
	for (uint32_t i = events->event.arg_count; i--;)
		if (events->args[i].key == key)
			return &events->args[i];
	return NULL;
}

void xevents_remove(struct xevents *events, name_id key)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < events->event.arg_count; i++)
		if (events->args[i].key != key)
			events->args[kept++] = events->args[i];
	events->event.arg_count = kept;
}

void xevents_put(struct xevents *events, struct arg arg)
{
	uint32_t *count = &events->event.arg_count;

	xevents_remove(events, arg.key);
	*count = MIN(*count + 1, XEVENT_MAX_STATS);
	memmove(events->args + 1, events->args, (*count - 1) * sizeof(arg));
	events->args[0] = arg;
}
