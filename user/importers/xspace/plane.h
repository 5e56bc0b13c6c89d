/* The planes, lines and events of an XSpace, with the names that their numbers stand for. */
#pragma once

#include "base/table.h"
#include "exporters/xspace/schema.h"
#include "importers/xspace/wire.h"
#include "importers/xspace/xspace.h"
#include "timeline/outer_first.h"

/* Ids that the file does not give, or gives as hashes, become ones from here up. */
#define XSPACE_STAND_IN_ID 0x50000000U
#define XEVENT_MAX_STATS 64

struct xspace {
	struct wire wire;
	struct timeline *timeline;
	uint64_t zero;  /* the file's time 0 on the timeline's clock, modulo 2^64 */
	uint32_t pid;   /* for a plane that names none */
	bool is_own;    /* ebprof wrote it */
	uint64_t added; /* events */
	uint64_t nameless, aggregated, reversed;
	bool has_own_gpus, has_several_processes; /* if it did */
	bool has_device_steps;
	bool saw_bad_text; /* it is not UTF-8, for which protobuf refuses a whole file */

	/* Private. */
	struct outer_first held;
	char *name_room, *text_room;
};

void xspace_init(struct xspace *space, int fd, const char *name, struct timeline *timeline,
		 struct error *error);
void xspace_free(struct xspace *space);
/* The content of a string field. */
name_id xspace_text(struct xspace *space, const struct wire_field *field);
void xspace_add(struct xspace *space, track_id track, const struct event *event);

extern const struct wire_schema xspace_schema, xplane_schema;

struct xplane {
	struct xspace *space;
	struct wire_field field;
	const char *name;
	uint32_t pid;
	VEC(struct arg) stats; /* the plane's own. Their texts end in NUL */
	bool skips_references;

	/* Private. */
	struct table stat_names, kinds;
	VEC(struct arg) kind_stats;
};

/* Reads its name and stats. */
void xplane_open(struct xplane *plane, struct xspace *space, const struct wire_field *field);
/* Before any event is read. Events are named for display, or else in full. */
void xplane_read_kinds(struct xplane *plane, bool for_display);
void xplane_close(struct xplane *plane);
/* Whether the stat of this id has this name. */
bool xplane_stat_is(const struct xplane *plane, uint64_t id, const char *name);
/* NULL, or 0, if it has no such stat of that type. */
const char *xplane_text(const struct xplane *plane, const char *key);
uint64_t xplane_number(const struct xplane *plane, const char *key);

struct xline {
	struct wire_field field, timestamp; /* the latter is all 0 if there is none */
	uint64_t id;
	const char *name;
	bool has_events;     /* with a time */
	int64_t first, last; /* their extent, in the file's nanoseconds */
};

void xline_read(struct xline *line, struct xspace *space, const struct wire_field *field);

/* Goes through those events of a line that have a name and a time. */
struct xevents {
	/* A span or an instant without a category. Its kind's stats come before its own. */
	struct event event;
	struct arg args[XEVENT_MAX_STATS];

	/* Private. */
	struct xplane *plane;
	const struct xline *line;
	struct wire_field field;
};

void xevents_open(struct xevents *events, struct xplane *plane, const struct xline *line);
bool xevents_next(struct xevents *events);
/* Whether the line's next event lies within this one. */
bool xevents_holds_next(struct xevents *events);
/* The last of that key, or NULL. */
struct arg *xevents_arg(struct xevents *events, name_id key);
void xevents_remove(struct xevents *events, name_id key);
/* Puts it first, where it outlasts the limit on an event's arguments. */
void xevents_put(struct xevents *events, struct arg arg);
