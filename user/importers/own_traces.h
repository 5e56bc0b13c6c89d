/* What the readers of ebprof's own Chrome JSON and XSpace share. */
#pragma once

#include "timeline/timeline.h"

/* Cuts an end such as " [pid 12]" off the text, if it is there, and gives its number. */
bool cut_number(char *text, const char *before, const char *after, uint32_t *number);
/* Whether the span had `is_wait`, which no format has room for. */
bool own_span_is_wait(struct timeline *timeline, const struct event *span);
