#include "exporters/xspace/plane.h"

#include <math.h>

#include "exporters/json.h"
#include "exporters/tracks.h"

static const char *const known_stats[KNOWN_STAT_END] = {
	[STAT_CATEGORY] = STAT_NAME_CATEGORY,
	[STAT_VALUE] = KEY_VALUE,
	[STAT_UNFINISHED] = KEY_UNFINISHED,
	[STAT_IS_ROOT] = "_r",
	[STAT_FLOW] = "flow",
	[STAT_OP] = "tf_op",
	[STAT_GROUP] = "group_id",
	[STAT_STEP_NAME] = "step_name",
	[STAT_CORRELATION] = STAT_NAME_CORRELATION,
	[STAT_KERNEL_DETAILS] = "kernel_details",
	[STAT_COPY_DETAILS] = "memcpy_details",
	[STAT_MEMSET_DETAILS] = "Memset_details",
};

/* XProf would hide a program's argument of such a name, or act on it: group_id stops all steps. */
static const char *const reserved_keys[] = {
	"group_id", "step_name", "iter_num", "flow", "flops", "program_id", "symbol_id",    "_r",
	"_a",       "_p",        "_pt",      "_c",   "_ct",   "cat",        KEY_UNFINISHED,
};

void plane_begin(struct plane *plane, struct timeline *timeline, struct writer *out, uint64_t id,
		 const char *name, bool with_gpu_stats)
{
	*plane = (struct plane){
		.timeline = timeline,
		.out = out,
		.start = pb_begin_large(out, XSPACE_PLANES),
		.event_ids = TABLE_OF(struct event_type, uint32_t),
		.stat_ids = TABLE_OF(name_id, uint32_t),
	};
	op_names_init(&plane->op_names, timeline);
	for (int stat = 1; stat < (with_gpu_stats ? KNOWN_STAT_END : STAT_GROUP); stat++)
		vec_push(&plane->stat_names, xstrdup(known_stats[stat]));
	pb_int(out, XPLANE_ID, id);
	pb_text(out, XPLANE_NAME, name);
}

uint32_t plane_event_id(struct plane *plane, struct event_type type)
{
	uint32_t *id = table_put(&plane->event_ids, &type);

	if (!*id) {
		vec_push(&plane->event_types, type);
		*id = plane->event_types.count;
	}
	return *id;
}

static uint32_t add_stat(struct plane *plane, const char *key)
{
	bool reserved = false;

	if (strcmp(key, known_stats[STAT_VALUE]) == 0)
		return STAT_VALUE;
	if (strcmp(key, known_stats[STAT_OP]) == 0)
		return STAT_OP;
	for (size_t i = 0; i < ARRAY_SIZE(reserved_keys); i++)
		reserved |= strcmp(key, reserved_keys[i]) == 0;
	vec_push(&plane->stat_names, xasprintf("%s%s", reserved ? OWN_ESCAPE_PREFIX : "", key));
	return plane->stat_names.count;
}

uint32_t plane_stat_id(struct plane *plane, name_id key)
{
	uint32_t *id = table_put(&plane->stat_ids, &key);

	if (!*id)
		*id = add_stat(plane, timeline_text(plane->timeline, key));
	return *id;
}

void xstat_put(struct writer *out, uint32_t field, uint32_t id, const struct arg *value)
{
	size_t stat = pb_begin(out, field);

	pb_int(out, XSTAT_ID, id);
	switch (value->type) {
	case ARG_INT:
		pb_int(out, XSTAT_INT, value->i);
		break;
	case ARG_UINT:
		pb_int(out, XSTAT_UINT, value->u);
		break;
	case ARG_DOUBLE:
		/* XProf sends its viewer JSON, in which a bare nan spoils the whole trace. */
		if (isfinite(value->d))
			pb_double(out, XSTAT_DOUBLE, value->d);
		else
			pb_text(out, XSTAT_TEXT, json_non_finite_name(value->d));
		break;
	case ARG_BOOL:
		pb_text(out, XSTAT_TEXT, value->u ? "true" : "false");
		break;
	case ARG_TEXT:
		pb_bytes(out, XSTAT_TEXT, value->text.bytes, value->text.length);
		break;
	}
	pb_end(out, stat);
}

void xstat_put_name(struct plane *plane, struct writer *out, uint32_t id, name_id name)
{
	size_t stat = pb_begin(out, XEVENT_STATS);

	pb_int(out, XSTAT_ID, id);
	pb_int(out, XSTAT_REFERENCE, plane_stat_id(plane, name));
	pb_end(out, stat);
}

void plane_put_stat(struct plane *plane, const char *key, struct arg value)
{
	uint32_t id = plane_stat_id(plane, timeline_intern(plane->timeline, key));

	xstat_put(plane->out, XPLANE_STATS, id, &value);
}

static void put_metadata(struct writer *out, uint32_t field, uint32_t id, const char *name,
			 const char *shown, const char *category)
{
	size_t entry = pb_begin(out, field);

	pb_int(out, MAP_KEY, id);

	size_t metadata = pb_begin(out, MAP_VALUE);
	struct arg value = text_value(category);

	pb_int(out, METADATA_ID, id);
	pb_text(out, METADATA_NAME, name);
	if (*shown)
		pb_text(out, METADATA_SHOWN, shown);
	if (*category)
		xstat_put(out, METADATA_STATS, STAT_CATEGORY, &value);
	pb_end(out, metadata);
	pb_end(out, entry);
	writer_end_record(out);
}

void plane_end(struct plane *plane)
{
	uint32_t id = 0;

	vec_for_each(type, &plane->event_types)
		put_metadata(plane->out, XPLANE_EVENT_METADATA, ++id,
			     timeline_text(plane->timeline, type->name),
			     timeline_text(plane->timeline, type->shown),
			     timeline_text(plane->timeline, type->category));
	id = 0;
	vec_for_each(name, &plane->stat_names) {
		put_metadata(plane->out, XPLANE_STAT_METADATA, ++id, *name, "", "");
		free(*name);
	}
	pb_end_large(plane->out, plane->start);
	op_names_free(&plane->op_names);
	table_free(&plane->event_ids);
	table_free(&plane->stat_ids);
	vec_free(&plane->event_types);
	vec_free(&plane->stat_names);
}
