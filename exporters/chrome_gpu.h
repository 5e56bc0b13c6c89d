/* What PyTorch's traces say of GPU work, since HolisticTraceAnalysis and others rely on it. */
#pragma once

#include "exporters/writer.h"
#include "timeline/timeline.h"

struct chrome_gpu_keys {
	name_id bytes, registers, static_shared, dynamic_shared;
	name_id stream, correlation, own_stream, own_correlation, runtime, driver, added;
};

/* A process with GPU work, as one of a job's. */
struct rank {
	uint32_t pid, number;
	name_id first_gpu;
};

typedef VEC(struct rank) rank_list;
typedef VEC(struct event) marker_list;

struct chrome_gpu_keys chrome_gpu_keys_of(struct timeline *timeline);
/*
 * What to call an argument in a file that has GPU work. HolisticTraceAnalysis would count a
 * program's span that has `stream` as such work, and work twice if a span has its `correlation`.
 */
name_id chrome_key_beside_work(const struct chrome_gpu_keys *keys, const struct track *track,
			       const struct event *event, name_id key);
/* Further arguments of work on a GPU's track, each with a comma after it. */
void chrome_put_work_args(struct writer *out, const struct chrome_gpu_keys *keys,
			  const struct track *track, const struct event *work);

/*
 * An empty span with a huge correlation. HolisticTraceAnalysis keeps the numbers of events in the
 * narrowest type that holds every correlation, and fails under pandas 3 if they do not fit.
 */
struct event chrome_widener(struct timeline *timeline, struct arg *room);
/* Spans that repeat the process's steps under PyTorch's name for them; none if there are many. */
int chrome_step_markers(struct timeline *timeline, uint32_t pid, marker_list *markers,
			struct error *error);

/* They have the numbers that the metadata or the label `rank` gives, or else their GPUs' order. */
rank_list chrome_ranks(struct timeline *timeline);
/* Like chrome_encode, but of that process alone, with the losses. */
int chrome_encode_rank(struct timeline *timeline, const struct rank *rank, struct writer *out,
		       struct error *error);
