/* One XPlane as it is written: its lines first, then the names that their events used. */
#pragma once

#include "base/table.h"
#include "exporters/protobuf.h"
#include "exporters/xspace/op_names.h"
#include "exporters/xspace/schema.h"
#include "timeline/timeline.h"

struct event_type {
	name_id name, category;
	name_id shown; /* in place of the name; may be 0 */
};

struct plane {
	struct timeline *timeline;
	struct writer *out;
	uint64_t start;
	struct table event_ids, stat_ids;
	VEC(struct event_type) event_types;
	VEC(char *) stat_names;
	struct op_names op_names;
};

/* The stats that mean something to XProf. Every plane defines them, with these ids. */
enum known_stat {
	STAT_CATEGORY = 1,
	STAT_VALUE,
	STAT_UNFINISHED,
	STAT_IS_ROOT,
	STAT_FLOW,
	STAT_OP,
	/* These are defined only in a file that has GPU planes. See gpu.h. */
	STAT_GROUP,
	STAT_STEP_NAME,
	STAT_CORRELATION,
	STAT_KERNEL_DETAILS,
	STAT_COPY_DETAILS,
	STAT_MEMSET_DETAILS,
	KNOWN_STAT_END,
};

void plane_begin(struct plane *plane, struct timeline *timeline, struct writer *out, uint64_t id,
		 const char *name, bool with_gpu_stats);
void plane_end(struct plane *plane);

uint32_t plane_event_id(struct plane *plane, struct event_type type);
uint32_t plane_stat_id(struct plane *plane, name_id key);

/* A stat of the plane itself. Not while a line is open. */
void plane_put_stat(struct plane *plane, const char *key, struct arg value);
/* `value->key` is not used. */
void xstat_put(struct writer *out, uint32_t field, uint32_t id, const struct arg *value);
/* A stat of an event, with a text that is stored once for the plane. */
void xstat_put_name(struct plane *plane, struct writer *out, uint32_t id, name_id name);

static inline struct arg text_value(const char *text)
{
	return (struct arg){ .type = ARG_TEXT, .text = { text, strlen(text) } };
}

static inline struct arg int_value(int64_t value)
{
	return (struct arg){ .type = ARG_INT, .i = value };
}
