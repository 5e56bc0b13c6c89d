#include "gpu/nvml/tally.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "timeline/vocabulary.h"

void tally_init(struct tally *tally, struct timeline *timeline, char *name, const char *unit,
		enum shown shown)
{
	*tally = (struct tally){ timeline,     name,         unit,        shown,
				 .value = NAN, .least = NAN, .most = NAN, .last = NAN };
}

static uint64_t time_in_window(const struct tally *tally, uint64_t start, uint64_t end)
{
	const struct timeline_info *info = timeline_info(tally->timeline);

	start = MAX(start, info->start);
	end = MIN(end, info->end);
	return end > start ? end - start : 0;
}

static void add_track(struct tally *tally, enum series_kind kind)
{
	struct series_spec spec = { kind, HOST_PID, tally->name, CAT_NVML, tally->unit };

	tally->track = series_track(tally->timeline, &spec);
	tally->has_track = true;
}

static void draw_level(struct tally *tally, uint64_t time, double value)
{
	bool differs = !isnan(value) && !isnan(tally->last) && value != tally->last;
	bool repeats = value == tally->value || (isnan(value) && isnan(tally->value));

	if (tally->has_track && !repeats)
		series_add_level(tally->timeline, tally->track, time, value);
	if (isnan(tally->value))
		tally->since = time;
	if (tally->has_track || isnan(value) || tally->shown == SHOWN_NEVER ||
	    (tally->shown == SHOWN_IF_CHANGED && !differs) ||
	    (tally->shown == SHOWN_IF_NOT_ZERO && value == 0))
		return;
	add_track(tally, SERIES_LEVEL);
	if (!isnan(tally->value))
		series_add_level(tally->timeline, tally->track, tally->since, tally->value);
	series_add_level(tally->timeline, tally->track, time, value);
}

static void move_level(struct tally *tally, uint64_t time, double value)
{
	if (!isnan(tally->value)) {
		uint64_t stood = time_in_window(tally, tally->time, time);

		tally->measured_ns += stood;
		tally->sum += tally->value * (double)stood;
	}
	draw_level(tally, time, value);
	tally->time = time;
	tally->value = value;
}

static void advance_level(struct tally *tally, uint64_t time)
{
	if (!isnan(tally->value) && time > tally->expires)
		move_level(tally, MAX(tally->expires, tally->time), NAN);
}

void tally_level(struct tally *tally, uint64_t time, uint64_t expires, double value)
{
	if (time < tally->time)
		return;
	advance_level(tally, time);
	move_level(tally, time, value);
	tally->expires = expires;
	tally->least = fmin(tally->least, value);
	tally->most = fmax(tally->most, value);
	tally->last = isnan(value) ? tally->last : value;
}

static void draw_amount(struct tally *tally, uint64_t end, double amount)
{
	if (!tally->has_track && amount > 0) {
		add_track(tally, SERIES_RATE);
		if (tally->since < tally->time)
			series_add_amount(tally->timeline, tally->track, tally->since, tally->time,
					  0);
	}
	if (tally->has_track)
		series_add_amount(tally->timeline, tally->track, tally->time, end, amount);
	else if (isnan(amount))
		tally->since = end;
	tally->holes |= isnan(amount);
}

double tally_count(struct tally *tally, uint64_t time, uint64_t expires, uint64_t count,
		   uint32_t basis)
{
	uint64_t within = time_in_window(tally, tally->time, time);
	double rise = NAN;

	if (time <= tally->time)
		return NAN;
	if (!tally->counting) {
		tally->since = time;
	} else if (within) {
		/* One that fell has wrapped or was reset, and nothing says which. */
		if (count >= tally->count && basis == tally->basis)
			rise = (double)(count - tally->count);
		/* The last reading comes after the window. An error cannot be shared out. */
		if (strcmp(tally->unit, "bytes") == 0)
			rise = round(rise * (double)within / (double)(time - tally->time));
		draw_amount(tally, MIN(time, timeline_info(tally->timeline)->end), rise);
		tally->sum += isnan(rise) ? 0 : rise;
		tally->measured_ns += isnan(rise) ? 0 : within;
	}
	tally->counting = true;
	tally->count = count;
	tally->basis = basis;
	tally->time = time;
	tally->expires = expires;
	return rise;
}

void tally_expire(struct tally *tally, uint64_t time)
{
	tally->expires = MIN(tally->expires, time);
}

void tally_end(struct tally *tally, uint64_t end)
{
	if (tally->counting && tally->time < end) {
		tally->holes |= tally->expires < end;
		if (tally->has_track)
			series_add_amount(tally->timeline, tally->track, tally->time, end, NAN);
	} else if (!tally->counting && tally->time < end) {
		advance_level(tally, end);
		move_level(tally, end, tally->value);
	}
	if (tally->has_track && tally->holes)
		series_add_unplaced(tally->timeline, tally->track, NAN);
	if (tally->has_track)
		series_end(tally->timeline, tally->track, end);
	free(tally->name);
	tally->name = NULL;
}

double tally_mean(const struct tally *tally)
{
	return tally->measured_ns ? tally->sum / (double)tally->measured_ns : NAN;
}

double tally_total(const struct tally *tally)
{
	return tally->measured_ns && !tally->holes ? tally->sum : NAN;
}

double tally_errors(const struct tally *tally)
{
	return tally->sum > 0 ? tally->sum : tally_total(tally);
}
