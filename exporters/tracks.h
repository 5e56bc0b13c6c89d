/* The order and the names of tracks, which every format shares. */
#pragma once

#include "timeline/timeline.h"

/* Where a format needs a thread id for a row that is no thread. Linux's stay below 2^22. */
#define FIRST_STAND_IN_ID 10000000U

/* The made-up process that holds the host's tracks. */
#define HOST_STAND_IN_PID (FIRST_STAND_IN_ID - 1)
#define HOST_TITLE "host"

/* The category of what an exporter adds for a viewer's sake. */
#define CAT_EBPROF "ebprof"
#define KEY_UNFINISHED "unfinished"
#define KEY_VALUE "value"

typedef VEC(track_id) track_list;

/*
 * The tracks that have events: losses, then by process, with each thread's states after it. CPU
 * tracks are left out, since they repeat the running states.
 */
track_list tracks_in_row_order(const struct timeline *timeline);
/* The same, and each thread's samples before its states. */
track_list tracks_with_samples(const struct timeline *timeline);
/* How many events the rows have. */
uint64_t tracks_row_events(const struct timeline *timeline);

static inline bool track_is_host(const struct track *track)
{
	return track->pid == HOST_PID && track->kind != TRACK_LOSSES && track->kind != TRACK_CPU;
}

/* What a counter's graph is in, or 0 if it has no unit. */
name_id tracks_unit(const struct timeline *timeline, track_id track);
/* Never empty. */
const char *tracks_thread_name(struct timeline *timeline, uint32_t pid, uint32_t tid);
/* A lane's name, for the caller to free. A counter's lane 1 is for NaN and infinities. */
char *tracks_row_name(struct timeline *timeline, const struct track *track, uint32_t lane);
