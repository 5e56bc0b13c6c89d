#include "cli/start_time.h"

#include "base/clock.h"
#include "base/moment.h"

int option_start_time(void *field, const char *option, const char *value, struct error *error)
{
	struct clock_snapshot now = clock_take_snapshot();
	uint64_t moment;

	if (!parse_moment(value, now.unix_ns, &moment))
		return error_usage(error,
				   "--%s '%s' is not a time; write it like +10s, 14:30:00, "
				   "2026-01-31T14:30:00Z or @1769869800",
				   option, value);
	/* One from before the boot is missed like any other. */
	*(uint64_t *)field =
		moment + now.boot_ns > now.unix_ns ? moment + now.boot_ns - now.unix_ns : 1;
	return 0;
}
