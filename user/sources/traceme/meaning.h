/* What the text of a TraceMe event says: `name#key=value,key=value#`, and what kind it is. */
#pragma once

#include "timeline/timeline.h"

struct meanings;

struct meanings *meanings_new(struct timeline *timeline);
void meanings_free(struct meanings *meanings);

/*
 * Gives an event that has its times the rest, which is valid until the next call and points into
 * `text`. False for a marker that says nothing new.
 */
bool meanings_fill(struct meanings *meanings, const char *text, size_t length, bool is_cut,
		   struct event *event);
/* The same, for an event whose text was taken apart already, as in an XSpace. */
bool meanings_complete(struct meanings *meanings, struct event *event);
