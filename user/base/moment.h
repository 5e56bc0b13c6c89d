/* Moments in time, as people type them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * "+10s", "14:30[:00[.5]]", "2026-01-31T14:30:00", or Unix seconds with or without "@". A time may
 * end in "Z", "UTC" or an offset, and is otherwise local. Without a date it is the nearest such
 * time, which may be past. Both numbers are nanoseconds since 1970.
 */
bool parse_moment(const char *text, uint64_t now, uint64_t *moment);

/* Local, to the second. Returned by value, like those of base/units.h. */
struct formatted_moment {
	char text[48];
};

struct formatted_moment format_moment(uint64_t moment);
