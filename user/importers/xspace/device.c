/*
 * Shows the planes of GPUs, TPUs and the like. A device's lines tell the same time at several
 * levels, as steps, modules and instructions. Only the innermost is work on a device track, which
 * counts as busy; the others are rows beside it.
 */
#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "base/strings.h"
#include "importers/xspace/lines.h"
#include "timeline/kept.h"
#include "timeline/rows.h"
#include "timeline/series.h"
#include "timeline/vocabulary.h"

#define DEVICE_PREFIX "/device:"
#define STREAM_PREFIX "Stream #"
#define CAT_DEVICE_STEP "device_step"
#define CAT_DEVICE_MODULE "device_module"
#define CAT_DEVICE_SCOPE "device_scope"

/* A TPU's firmware reports each of these as spans, over which the stat's value held. */
static const struct level {
	const char *stat, *unit;
} levels[] = {
	{ "PCIe BW (GB/s)", "GB/s" }, { "power", "W" },  { "temperature", "C" },
	{ "throttle %", "%" },        { "P State", "" },
};

/* What XLA packs into one text, as "regs:32 grid:8,1,1". */
static const struct detail {
	const char *label, *key;
	bool is_number;
} details[] = {
	{ "regs", KEY_REGISTERS, true },
	{ "static_shared", KEY_STATIC_SHARED, true },
	{ "dynamic_shared", KEY_DYNAMIC_SHARED, true },
	{ "grid", KEY_GRID },
	{ "block", KEY_BLOCK },
	{ "size", KEY_BYTES, true },
	{ "num_bytes", KEY_BYTES, true },
	{ "kind_src", KEY_FROM_KIND },
	{ "kind_dst", KEY_TO_KIND },
	{ "kind", KEY_TO_KIND },
};

static const struct work {
	const char *stat, *category;
} kinds_of_work[] = {
	{ "kernel_details", CAT_KERNEL },
	{ "memcpy_details", CAT_TRANSFER },
	{ "Memset_details", CAT_GPU_MEMSET },
	{ "memset_details", CAT_GPU_MEMSET },
	/* These are not work. */
	{ "memalloc_details" },
	{ "MemFree_details" },
	{ "MemoryResidency_details" },
};

static const char *const directions[][2] = {
	{ "H2D", "HtoD" },  { "D2H", "DtoH" },  { "D2D", "DtoD" },  { "P2P", "PtoP" },
	{ "HToD", "HtoD" }, { "DToH", "DtoH" }, { "DToD", "DtoD" },
};

struct reading {
	struct xplane *plane;
	const struct xline *line;
	struct timeline *timeline;
	const char *device; /* "TPU:0" */
	bool is_kept;
	name_id row_name;
	name_id level_keys[ARRAY_SIZE(levels)], work_keys[ARRAY_SIZE(kinds_of_work)];
	struct xevents events;
};

static name_id name_with(struct timeline *timeline, const char *first, const char *second)
{
	char *text = xasprintf("%s%s%s", first, *first && *second ? " " : "", second);
	name_id name = timeline_intern(timeline, text);

	free(text);
	return name;
}

static double number_of(const struct arg *arg)
{
	return arg->type == ARG_DOUBLE ? arg->d
	       : arg->type == ARG_INT  ? (double)arg->i
	       : arg->type == ARG_UINT ? (double)arg->u
				       : NAN;
}

static void add_to(struct xspace *space, struct track track, const struct event *event,
		   bool is_kept)
{
	track_id id = timeline_track(space->timeline, track);

	if (is_kept)
		kept_mark_track(space->timeline, id);
	xspace_add(space, id, event);
}

void counters_read_line(struct xplane *plane, const struct xline *line, const char *device,
			bool is_kept)
{
	struct timeline *timeline = plane->space->timeline;
	name_id key_value = timeline_intern(timeline, "counter_value");
	struct xevents events;

	for (xevents_open(&events, plane, line); xevents_next(&events);) {
		const struct event *event = &events.event;
		const struct arg *only = event_arg(event, key_value);
		const struct arg *first = only ?: event->args;
		const struct arg *end = only ? only + 1 : event->args + event->arg_count;
		name_id name =
			name_with(timeline, device ?: "", timeline_text(timeline, event->name));

		for (const struct arg *arg = first; arg < end; arg++) {
			struct event sample = { EVENT_COUNTER, .name = name,
						.category = timeline_intern(timeline, CAT_COUNTERS),
						.start = event->start, .value = number_of(arg) };

			if (arg->type == ARG_TEXT)
				continue;
			if (end - first > 1)
				sample.name = name_with(timeline, timeline_text(timeline, name),
							timeline_text(timeline, arg->key));
			add_to(plane->space,
			       (struct track){ TRACK_COUNTER, plane->pid, .name = sample.name },
			       &sample, is_kept);
		}
	}
}

void device_add_row(struct xplane *plane, const char *key)
{
	static const char *const numbers[][2] = {
		{ "clock_rate", "clock_khz" },
		{ "core_count", "sm_count" },
		{ "memory_bandwidth", "memory_bytes_per_s" },
		{ "memory_size", "memory_bytes" },
		{ "compute_cap_major", "compute_major" },
		{ "compute_cap_minor", "compute_minor" },
	};
	struct timeline *timeline = plane->space->timeline;
	struct row *row = rows_put(timeline, TABLE_GPUS, key);

	row_set(timeline, row,
		FIELDS(field_text("address", key),
		       field_text("name", xplane_text(plane, "gpu_device_name")
						  ?: xplane_text(plane, "device_type_string"))));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		uint64_t number = xplane_number(plane, numbers[i][0]);

		/* A minor version may be 0. */
		if (number ||
		    (i + 1 == ARRAY_SIZE(numbers) && row_number(row, "compute_major") > 0))
			row_set(timeline, row, FIELDS(field_uint(numbers[i][1], number)));
	}
}

static bool add_level(struct reading *reading)
{
	struct timeline *timeline = reading->timeline;
	const struct event *event = &reading->events.event;

	for (size_t i = 0; i < ARRAY_SIZE(levels); i++) {
		const struct arg *value = event_arg(event, reading->level_keys[i]);

		if (!value || value->type == ARG_TEXT)
			continue;

		track_id track = series_track(
			timeline, &(struct series_spec){ SERIES_LEVEL, reading->plane->pid,
							 timeline_text(timeline, reading->row_name),
							 XSPACE_SOURCE, levels[i].unit });

		if (reading->is_kept)
			kept_mark_track(timeline, track);
		series_add_level(timeline, track, event->start, number_of(value));
		series_end(timeline, track, event->start + event->duration);
		return true;
	}
	return false;
}

static void add_beside(struct reading *reading, const char *category)
{
	reading->events.event.category = timeline_intern(reading->timeline, category);
	add_to(reading->plane->space,
	       (struct track){ TRACK_ASYNC, reading->plane->pid, .name = reading->row_name },
	       &reading->events.event, reading->is_kept);
}

static uint32_t number_in(const char *text)
{
	return (uint32_t)strtoul(text + strcspn(text, "0123456789"), NULL, 10);
}

static void add_work(struct reading *reading, uint32_t stream, const char *category)
{
	struct timeline *timeline = reading->timeline;

	if (!rows_find(timeline, TABLE_GPUS, reading->device)) {
		device_add_row(reading->plane, reading->device);
		row_set(timeline, rows_find(timeline, TABLE_GPUS, reading->device),
			FIELDS(field_text("title", reading->device)));
	}
	reading->events.event.category = timeline_intern(timeline, category);
	add_to(reading->plane->space,
	       (struct track){ TRACK_DEVICE, reading->plane->pid,
			       .index = number_in(reading->device), .stream = stream,
			       .name = timeline_intern(timeline, reading->device) },
	       &reading->events.event, reading->is_kept);
}

static void add_detail(struct reading *reading, const char *word, size_t length)
{
	const char *colon = memchr(word, ':', length);

	for (size_t i = 0; colon && i < ARRAY_SIZE(details); i++) {
		const struct detail *detail = &details[i];
		const char *value = colon + 1, *end = word + length;
		uint64_t number = 0;

		if (strlen(detail->label) != (size_t)(colon - word) ||
		    memcmp(detail->label, word, colon - word) != 0)
			continue;

		name_id key = timeline_intern(reading->timeline, detail->key);

		for (const char *at = value; at < end && isdigit((unsigned char)*at); at++)
			number = 10 * number + (*at - '0');
		xevents_put(&reading->events,
			    detail->is_number ? (struct arg){ key, ARG_UINT, .u = number }
					      : (struct arg){ key, ARG_TEXT,
							      .text = { value, end - value } });
	}
}

static void unpack_details(struct reading *reading, struct arg packed)
{
	if (packed.type != ARG_TEXT)
		return;
	for (size_t at = 0, from = 0; at <= packed.text.length; at++) {
		if (at < packed.text.length && !isspace((unsigned char)packed.text.bytes[at]))
			continue;
		add_detail(reading, packed.text.bytes + from, at - from);
		from = at + 1;
	}
}

static void add_gpu_event(struct reading *reading)
{
	struct timeline *timeline = reading->timeline;
	struct xevents *events = &reading->events;
	const char *name = timeline_text(timeline, events->event.name);
	const char *category = starts_with(name, "Memcpy")   ? CAT_TRANSFER
			       : starts_with(name, "Memset") ? CAT_GPU_MEMSET
							     : CAT_KERNEL;
	uint64_t correlation;

	for (size_t i = 0; i < ARRAY_SIZE(kinds_of_work); i++) {
		const struct arg *packed = xevents_arg(events, reading->work_keys[i]);

		if (packed) {
			category = kinds_of_work[i].category;
			unpack_details(reading, *packed);
			break;
		}
	}
	if (!category || events->event.kind != EVENT_SPAN) {
		add_beside(reading, CAT_DEVICE_SCOPE);
		return;
	}
	for (size_t i = 0; starts_with(name, "Memcpy") && i < ARRAY_SIZE(directions); i++)
		if (strstr(name, directions[i][0]))
			xevents_put(events, arg_of_text(timeline_intern(timeline, KEY_DIRECTION),
							directions[i][1]));
	if (event_number(&events->event, timeline_intern(timeline, STAT_NAME_CORRELATION),
			 &correlation))
		xevents_put(events, (struct arg){ timeline_intern(timeline, KEY_CORRELATION),
						  ARG_UINT, .u = correlation });
	add_work(reading,
		 starts_with(reading->line->name, STREAM_PREFIX) ? number_in(reading->line->name)
								 : (uint32_t)reading->line->id,
		 category);
}

/* A loop or a call holds the instructions that ran in it. */
static void add_instruction(struct reading *reading)
{
	if (reading->events.event.kind != EVENT_SPAN || xevents_holds_next(&reading->events))
		add_beside(reading, CAT_DEVICE_SCOPE);
	else
		add_work(reading, (uint32_t)reading->line->id, CAT_KERNEL);
}

/* XLA names each by its number. They are the steps only if the host marks none. */
static void add_step(struct reading *reading)
{
	struct timeline *timeline = reading->timeline;
	struct event *step = &reading->events.event;
	const char *name = timeline_text(timeline, step->name);

	xevents_put(&reading->events, arg_of_text(timeline_intern(timeline, "step_name"), name));
	step->name = name_with(timeline, reading->device, "step");
	if (!reading->plane->space->has_device_steps)
		timeline_suggest_step(timeline, timeline_text(timeline, step->name));
	reading->plane->space->has_device_steps = true;
	add_beside(reading, CAT_DEVICE_STEP);
}

static void add_module(struct reading *reading)
{
	add_beside(reading, CAT_DEVICE_MODULE);
}

static void add_other(struct reading *reading)
{
	if (!add_level(reading))
		add_beside(reading, CAT_DEVICE_SCOPE);
}

typedef void event_adder(struct reading *reading);

static event_adder *adder_of(const struct xplane *plane, const struct xline *line)
{
	const char *name = line->name;
	bool is_gpu = starts_with(plane->name, GPU_PLANE_PREFIX);

	if (is_gpu && (!*name || starts_with(name, "Stream")))
		return add_gpu_event;
	/* On a GPU, XProf derives such a line from the streams. */
	if (!is_gpu && (strcmp(name, "XLA Ops") == 0 || strcmp(name, "Sparse Core Ops") == 0))
		return add_instruction;
	if (strcmp(name, "Steps") == 0)
		return add_step;
	if (starts_with(name, "XLA Modules") || strcmp(name, "Sparse Core Modules") == 0)
		return add_module;
	return add_other;
}

void device_read_line(struct xplane *plane, const struct xline *line, bool is_kept)
{
	struct timeline *timeline = plane->space->timeline;
	const char *device =
		plane->name + (starts_with(plane->name, DEVICE_PREFIX) ? strlen(DEVICE_PREFIX) : 0);
	struct reading reading = { plane, line, timeline, *device ? device : "device", is_kept };
	event_adder *add = adder_of(plane, line);

	if (strcmp(line->name, COUNTER_LINE) == 0 || starts_with(line->name, "counters_")) {
		counters_read_line(plane, line, reading.device, is_kept);
		return;
	}
	reading.row_name = name_with(timeline, reading.device, line->name);
	for (size_t i = 0; i < ARRAY_SIZE(levels); i++)
		reading.level_keys[i] = timeline_intern(timeline, levels[i].stat);
	for (size_t i = 0; i < ARRAY_SIZE(kinds_of_work); i++)
		reading.work_keys[i] = timeline_intern(timeline, kinds_of_work[i].stat);
	for (xevents_open(&reading.events, plane, line); xevents_next(&reading.events);)
		add(&reading);
}
