#include "base/moment.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/units.h"

#define DIGITS "0123456789"
#define HOUR 3600L
/* A smaller number is more likely a length of time, or 143000. This is in 2001. */
#define LEAST_SECONDS 1000000000LL
#define MOST_SECONDS 9000000000LL

static bool take(const char **at, const char *choices)
{
	bool found = **at && strchr(choices, **at);

	*at += found;
	return found;
}

static bool take_number(const char **at, int least_digits, int most_digits, int most, int *number)
{
	int digits = 0;

	for (*number = 0; digits < most_digits && isdigit((unsigned char)**at); digits++)
		*number = *number * 10 + *(*at)++ - '0';
	return digits >= least_digits && *number <= most;
}

static uint64_t take_fraction(const char **at)
{
	uint64_t ns = 0;

	if (!take(at, ".,"))
		return 0;
	for (uint64_t unit = NS_PER_S / 10; isdigit((unsigned char)**at); unit /= 10)
		ns += unit * (*(*at)++ - '0');
	return ns;
}

static bool take_date(const char **at, struct tm *parts)
{
	int year, month, day;

	if (!take_number(at, 4, 4, 9999, &year) || !take(at, "-") ||
	    !take_number(at, 2, 2, 12, &month) || !take(at, "-") ||
	    !take_number(at, 2, 2, 31, &day) || !take(at, "Tt "))
		return false;
	*parts = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };

	/* It would take 30 February for a day in March. */
	struct tm settled = *parts;

	timegm(&settled);
	return settled.tm_mon == month - 1;
}

static bool take_time(const char **at, struct tm *parts, uint64_t *ns)
{
	if (!take_number(at, 1, 2, 23, &parts->tm_hour) || !take(at, ":") ||
	    !take_number(at, 2, 2, 59, &parts->tm_min))
		return false;
	if (!take(at, ":"))
		return true;
	if (!take_number(at, 2, 2, 60, &parts->tm_sec))
		return false;
	*ns = take_fraction(at);
	return true;
}

static bool parse_zone(const char *at, long *east)
{
	int hours, minutes = 0;

	at += strspn(at, " ");
	if (!strcasecmp(at, "Z") || !strcasecmp(at, "UTC") || !strcasecmp(at, "GMT"))
		return true;

	long sign = *at == '-' ? -1 : 1;

	if (!take(&at, "+-") || !take_number(&at, 2, 2, 23, &hours))
		return false;
	if ((take(&at, ":") || *at) && !take_number(&at, 2, 2, 59, &minutes))
		return false;
	*east = sign * (hours * HOUR + minutes * 60L);
	return !*at;
}

/* `east` is NULL for local time. */
static time_t to_seconds(struct tm parts, const long *east)
{
	parts.tm_isdst = -1;
	return east ? timegm(&parts) - *east : mktime(&parts);
}

static time_t nearest_day(struct tm parts, const long *east, time_t now)
{
	struct tm today;
	time_t best = 0;

	gmtime_r(&now, &today);
	parts.tm_year = today.tm_year;
	parts.tm_mon = today.tm_mon;
	for (int days = -2; days <= 2; days++) {
		parts.tm_mday = today.tm_mday + days;

		time_t candidate = to_seconds(parts, east);

		if (labs(candidate - now) < labs(best - now))
			best = candidate;
	}
	return best;
}

static bool parse_calendar(const char *at, time_t now, time_t *seconds, uint64_t *ns)
{
	bool has_date = strspn(at, DIGITS) == 4;
	struct tm parts = { 0 };
	long offset = 0;

	if ((has_date && !take_date(&at, &parts)) || !take_time(&at, &parts, ns) ||
	    (*at && !parse_zone(at, &offset)))
		return false;

	const long *east = *at ? &offset : NULL;

	*seconds = has_date ? to_seconds(parts, east) : nearest_day(parts, east, now);
	return true;
}

static bool parse_unix(const char *at, time_t *seconds, uint64_t *ns)
{
	take(&at, "@");
	*seconds = strtoll(at, NULL, 10);
	at += strspn(at, DIGITS);
	*ns = take_fraction(&at);
	return !*at;
}

bool parse_moment(const char *text, uint64_t now, uint64_t *moment)
{
	time_t seconds = (time_t)(now / NS_PER_S);
	uint64_t ns = 0;

	text += strspn(text, " ");
	if (*text == '+') {
		if (!parse_duration(text + 1, &ns) || ns > MOST_SECONDS * NS_PER_S - now)
			return false;
		*moment = now + ns;
		return true;
	}
	if (!(strchr(text, ':') ? parse_calendar(text, seconds, &seconds, &ns)
				: parse_unix(text, &seconds, &ns)) ||
	    seconds < LEAST_SECONDS || seconds > MOST_SECONDS)
		return false;
	*moment = seconds * NS_PER_S + ns;
	return true;
}

struct formatted_moment format_moment(uint64_t moment)
{
	struct formatted_moment out = { "" };
	time_t seconds = (time_t)((moment + NS_PER_MS) / NS_PER_S);
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(out.text, sizeof(out.text), "%Y-%m-%d %H:%M:%S %Z", &local);
	return out;
}
