/* A thread's stacks at the start, the end and its longest waits, as instants that hold text. */
#pragma once

#include "timeline/timeline.h"

typedef void instant_writer(void *context, const struct event *instant);

/* `track` is a samples track. */
int chrome_stack_instants(struct timeline *timeline, track_id track, instant_writer *write,
			  void *context, struct error *error);
