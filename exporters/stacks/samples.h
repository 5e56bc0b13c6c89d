/* The timeline's stack samples, one at a time or summed, and their frames as text. */
#pragma once

#include "timeline/stacks.h"

enum sample_kind {
	SAMPLE_KIND_ON_CPU,
	SAMPLE_KIND_OFF_CPU,
	SAMPLE_KIND_SNAPSHOT, /* at the start or the end: it stands for no time */
};

struct sample {
	const struct event *event;
	enum sample_kind kind;
	stack_id stack; /* never empty */
	uint64_t weight_ns;
};

typedef void sample_visitor(void *context, const struct track *track, const struct sample *sample);

/* By thread, and then by time. */
int samples_visit(struct timeline *timeline, sample_visitor *visit, void *context,
		  struct error *error);

struct sample_key {
	uint32_t kind, pid, tid;
	stack_id stack;
	name_id wait_reason;
};

struct sample_total {
	struct sample_key key;
	uint64_t count, weight_ns;
};

typedef VEC(struct sample_total) sample_totals;

/* `kinds` has a bit for each kind that is wanted. With no such sample it fails with -ENODATA. */
int samples_sum(struct timeline *timeline, unsigned kinds, sample_totals *totals,
		struct error *error);

/* NULL if it was not on. */
const struct timeline_source *samples_source_of(struct timeline *timeline);

/* On one line, as "read_[k]", "main" or "forward (model.py:12)". The caller frees it. */
char *samples_frame_label(struct timeline *timeline, frame_id frame);
