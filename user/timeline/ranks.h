/* The ranks of a distributed job, by the labels that its processes have. */
#pragma once

#include "timeline/timeline.h"

/* Of a process. With HOST_PID, as from --label, they are of every process of that capture. */
#define LABEL_RANK "rank"
#define LABEL_WORLD_SIZE "world_size"
#define LABEL_NODE "node"
#define LABEL_POD "pod"
#define LABEL_NAMESPACE "namespace"
#define LABEL_CONTAINER "container"
/* A merge gives these to each traced process. */
#define LABEL_INPUT "input"
#define LABEL_HOST "host"
#define LABEL_OWN_PID "own_pid" /* only if it was renumbered */

/* A process, and the workers that inherited its rank. */
struct job_rank {
	uint32_t number;
	name_id host;       /* 0 if it is not known */
	VEC(uint32_t) pids; /* traced, in the timeline's order */
};

typedef VEC(struct job_rank) job_rank_list;

/* The label of exactly this pid. 0 if it has none. */
name_id label_value(struct timeline *timeline, uint32_t pid, name_id key);
/* The process's own, or else its capture's. 0 if it has none. */
name_id process_label(struct timeline *timeline, uint32_t pid, const char *key);
/* False, and `number` is left alone, unless the label is a whole number. */
bool process_label_number(struct timeline *timeline, uint32_t pid, const char *key,
			  uint32_t *number);
/* 0 if it is not known. */
name_id process_host(struct timeline *timeline, uint32_t pid);
/* Which host a track of HOST_PID is about. A merge sets it; else it is the timeline's own. */
name_id track_host(struct timeline *timeline, track_id track);
void track_set_host(struct timeline *timeline, track_id track, name_id host);

/* By number. One that two hosts claim is listed for each. */
job_rank_list job_ranks(struct timeline *timeline);
void job_ranks_free(job_rank_list *ranks);
