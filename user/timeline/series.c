#include "timeline/series.h"

#include <math.h>
#include <sys/param.h>

#include "base/units.h"
#include "timeline/internal.h"

static void name_graph_unit(struct timeline *timeline, struct series *series)
{
	const char *unit =
		series->kind == SERIES_SHARE ? "%" : timeline_text(timeline, series->unit);
	char *text = xasprintf("%s%s%s", unit, series->kind == SERIES_RATE ? "/s" : "",
			       series->scaled ? " (scaled)" : "");

	series->graph_unit = timeline_intern(timeline, text);
	free(text);
}

double series_part(double amount, double share)
{
	return amount == round(amount) ? round(amount * share) : amount * share;
}

track_id series_track(struct timeline *timeline, const struct series_spec *spec)
{
	track_id track = timeline_track(
		timeline, (struct track){ TRACK_COUNTER, spec->pid, .index = 1,
					  .name = timeline_intern(timeline, spec->name) });

	if (!series_of(timeline, track)) {
		struct series *series = table_put(&timeline->series, &track);

		*series = (struct series){ spec->kind, timeline_intern(timeline, spec->category),
					   timeline_intern(timeline, spec->unit) };
		name_graph_unit(timeline, series);
	}
	return track;
}

const struct series *series_of(const struct timeline *timeline, track_id track)
{
	return table_get(&timeline->series, &track);
}

static uint64_t within_window(const struct timeline *timeline, uint64_t time)
{
	return MIN(MAX(time, timeline->info.start), timeline->info.end);
}

static void store_pending(struct timeline *timeline, track_id track, struct series *series)
{
	struct event sample = { EVENT_COUNTER, .name = timeline_track_at(timeline, track)->name,
				.category = series->category, .start = series->pending_time,
				.value = series->pending_value };

	if (!series->has_pending)
		return;
	series->has_pending = false;
	timeline_add(timeline, track, &sample);
	timeline_source(timeline, timeline_text(timeline, series->category))->events++;
}

/* It replaces one at the same time, since viewers differ on which of two stands. */
static void add_sample(struct timeline *timeline, track_id track, uint64_t time, double value)
{
	struct series *series = table_get(&timeline->series, &track);

	time = within_window(timeline, time);
	if (time != series->pending_time)
		store_pending(timeline, track, series);
	series->has_pending = true;
	series->pending_time = time;
	series->pending_value = value;
}

void series_store_all(struct timeline *timeline)
{
	size_t position = 0;
	track_id track;

	for (struct series *series; (series = table_next(&timeline->series, &position, &track));)
		store_pending(timeline, track, series);
}

void series_add_level(struct timeline *timeline, track_id track, uint64_t time, double value)
{
	struct series *series = table_get(&timeline->series, &track);

	add_sample(timeline, track, time, value);
	series->until = MAX(series->until, time);
}

static void fill_gap(struct timeline *timeline, track_id track, uint64_t end)
{
	struct series *series = table_get(&timeline->series, &track);

	if (series->kind != SERIES_LEVEL && series->until && series->until < end)
		add_sample(timeline, track, series->until, 0);
	series->until = MAX(series->until, end);
}

void series_add_amount(struct timeline *timeline, track_id track, uint64_t start, uint64_t end,
		       double amount)
{
	struct series *series = table_get(&timeline->series, &track);
	double per_ns = amount / (double)(end > start ? end - start : 1);

	fill_gap(timeline, track, start);
	add_sample(timeline, track, start,
		   per_ns * (series->kind == SERIES_SHARE ? 100 : NS_PER_S));
	series->until = MAX(series->until, end);
	if (isfinite(amount)) {
		series->has_total = !series->total_withheld;
		series->total += amount;
	}
}

void series_add_unplaced(struct timeline *timeline, track_id track, double amount)
{
	struct series *series = table_get(&timeline->series, &track);

	series->has_total = isfinite(amount) && series->kind != SERIES_LEVEL;
	series->total_withheld = !series->has_total;
	series->total += series->has_total ? amount : 0;
}

void series_end(struct timeline *timeline, track_id track, uint64_t time)
{
	const struct series *series = series_of(timeline, track);

	if (!series->until)
		return;
	fill_gap(timeline, track, time);
	if (series->kind != SERIES_LEVEL && series->until < timeline->info.end)
		add_sample(timeline, track, series->until, 0);
}

void series_mark_scaled(struct timeline *timeline, track_id track)
{
	struct series *series = table_get(&timeline->series, &track);

	if (series->scaled)
		return;
	series->scaled = true;
	name_graph_unit(timeline, series);
}
