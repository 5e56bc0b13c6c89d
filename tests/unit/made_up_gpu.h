/* Fills a timeline as the GPU's importers do. Times count from the start of its window. */
#pragma once

#include "timeline/rows.h"
#include "timeline/vocabulary.h"

#define FIRST_GPU "0000:3b:00.0"
#define SECOND_GPU "0000:5e:00.0"
#define NO_FIELDS ((struct fields){ 0 })

static struct timeline *timeline;

static inline name_id id(const char *text)
{
	return timeline_intern(timeline, text);
}

static inline void begin_timeline(uint64_t start, uint64_t length)
{
	timeline_free(timeline);
	timeline = timeline_new(-1);
	timeline_info(timeline)->start = start;
	timeline_info(timeline)->end = start + length;
}

static inline track_id thread_of(uint32_t pid, uint32_t tid)
{
	return timeline_track(timeline, (struct track){ TRACK_THREAD, pid, tid });
}

/* Each process takes its GPU for number 0, as under CUDA_VISIBLE_DEVICES. */
static inline track_id stream_of(uint32_t pid, const char *gpu, uint32_t stream)
{
	return timeline_track(
		timeline, (struct track){ TRACK_DEVICE, pid, .stream = stream, .name = id(gpu) });
}

/* One that ends with the window is unfinished. */
static inline void add_span(track_id track, const char *category, const char *name, uint64_t from,
			    uint64_t to, struct fields fields)
{
	const struct timeline_info *info = timeline_info(timeline);
	struct arg args[EVENT_MAX_ARGS];

	for (size_t i = 0; i < fields.count; i++) {
		const struct field *field = &fields.items[i];

		args[i] = field->type == FIELD_TEXT
				  ? arg_of_text(id(field->key), field->text)
				  : (struct arg){ id(field->key),
						  field->type == FIELD_INT ? ARG_INT : ARG_UINT,
						  .u = field->u };
	}
	timeline_add(timeline, track,
		     &(struct event){ .unfinished = info->start + to == info->end,
				      .name = id(name),
				      .category = id(category),
				      .start = info->start + from,
				      .duration = to - from,
				      .args = args,
				      .arg_count = fields.count });
}

static inline void add_scope(track_id thread, const char *name, uint64_t from, uint64_t to)
{
	add_span(thread, CAT_SCOPE, name, from, to, NO_FIELDS);
}

static inline void add_step(track_id thread, int64_t number, uint64_t from, uint64_t to)
{
	add_span(thread, CAT_STEP, "train", from, to, FIELDS(field_int(KEY_STEP_NUM, number)));
}

static inline void add_probed(track_id thread, const char *name, uint64_t from, uint64_t to)
{
	add_span(thread, strncmp(name, "cuda", 4) ? CAT_GPU_DRIVER : CAT_GPU_RUNTIME, name, from,
		 to, FIELDS(field_int(KEY_RESULT, 0)));
}

static inline void add_echo(track_id thread, const char *name, uint64_t from, uint64_t to,
			    uint64_t correlation)
{
	add_span(thread, CAT_GPU_CALL_ECHO, name, from, to,
		 FIELDS(field_uint(KEY_CORRELATION, correlation)));
}

/* As both the probes and CUPTI see it. */
static inline void add_call(track_id thread, const char *name, uint64_t from, uint64_t to,
			    uint64_t correlation)
{
	uint64_t margin = (to - from) / 8;

	add_probed(thread, name, from, to);
	add_echo(thread, name, from + margin, to - margin, correlation);
}

static inline void add_kernel(track_id stream, const char *name, uint64_t from, uint64_t to,
			      uint64_t correlation)
{
	add_span(stream, CAT_KERNEL, name, from, to,
		 FIELDS(field_text(KEY_GRID, "8,2,1"), field_text(KEY_BLOCK, "128,1,1"),
			field_uint(KEY_REGISTERS, 40), field_uint(KEY_STATIC_SHARED, 1024),
			field_uint(KEY_DYNAMIC_SHARED, 512),
			field_uint(KEY_CORRELATION, correlation)));
}

/* `name` is like "Memcpy HtoD (Pinned -> Device)". */
static inline void add_copy(track_id stream, const char *name, uint64_t bytes, uint64_t from,
			    uint64_t to, uint64_t correlation)
{
	const char *host = strstr(name, "Pinned")     ? "pinned"
			   : strstr(name, "Pageable") ? "pageable"
						      : "managed";
	char direction[5] = "";

	memcpy(direction, name + strlen("Memcpy "), 4);
	add_span(stream, CAT_TRANSFER, name, from, to,
		 FIELDS(field_uint(KEY_BYTES, bytes), field_text(KEY_DIRECTION, direction),
			field_text(KEY_FROM_KIND, direction[0] == 'H' ? host : "device"),
			field_text(KEY_TO_KIND, direction[3] == 'H' ? host : "device"),
			field_uint(KEY_CORRELATION, correlation)));
}

static inline void add_memset(track_id stream, uint64_t bytes, uint64_t from, uint64_t to,
			      uint64_t correlation)
{
	add_span(stream, CAT_GPU_MEMSET, "Memset (Device)", from, to,
		 FIELDS(field_uint(KEY_BYTES, bytes), field_text(KEY_TO_KIND, "device"),
			field_uint(KEY_CORRELATION, correlation)));
}

static inline void describe_gpu(const char *address, uint32_t index)
{
	row_set(timeline, rows_put(timeline, TABLE_GPUS, address),
		FIELDS(field_text("address", address), field_uint("index", index),
		       field_text("name", "NVIDIA H100"), field_uint("sm_count", 132),
		       field_uint("compute_major", 9), field_uint("compute_minor", 0),
		       field_uint("clock_khz", 1980000), field_uint("memory_bytes", 80ULL << 30),
		       field_uint("memory_bytes_per_s", 3350000000000)));
}
