/* Numbers as JSON writes them, or as a string holds one. The text need not end with NUL. */
#pragma once

#include "timeline/timeline.h"

/* Every time and duration is smaller than this, in ns, so sums and differences cannot wrap. */
#define TIME_LIMIT (1LL << 61)

/*
 * Microseconds to the nearest nanosecond, digit by digit: a double has steps of 250 ns at today's
 * Unix time. False if it is no number, or not within TIME_LIMIT.
 */
bool number_to_ns(const char *text, size_t length, int64_t *ns);
/* Sets the type and the value: ARG_UINT if it can, then ARG_INT. False if it is no number. */
bool number_to_arg(const char *text, size_t length, struct arg *arg);
