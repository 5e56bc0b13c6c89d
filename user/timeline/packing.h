/* An event as bytes, without its times, which the store keeps itself. */
#pragma once

#include "timeline/timeline.h"

/* An event, with room for what it points to. */
struct whole_event {
	struct event event;
	struct arg args[EVENT_MAX_ARGS];
	struct gpu_link link;
};

/* Appends at least one byte. */
void event_pack(const struct event *event, byte_list *out);
/* Text arguments point into `bytes`. False if the bytes are not a packed event. */
bool event_unpack(const uint8_t *bytes, size_t size, struct whole_event *whole);
/* Adds the argument, in place of one with its key, or of the last if there is no room. */
void event_set_arg(struct whole_event *whole, struct arg arg);
