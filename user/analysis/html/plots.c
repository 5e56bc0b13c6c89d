#include "analysis/html/plots.h"

#include <math.h>
#include <sys/param.h>

#include "analysis/html/budget.h"

#define SOURCE_WIDTH 24
#define LONGEST_HEADER (LONGEST_NAME(TITLE_WIDTH) + 2 * LONGEST_NAME(SOURCE_WIDTH) + 200)
/* A zone can end within a cell of another, and each has a last cell that is not whole. */
#define SPARE_POINTS 8UL
#define LONGEST_POINT (3 * LONGEST_UINT + 3 * LONGEST_DOUBLE + 5)

_Static_assert(BUDGET_PLOTS / MOST_PLOTS >= LONGEST_HEADER + (SPARE_POINTS + 4) * LONGEST_POINT,
	       "a plot needs a cell for each zone");

/* The samples of one cell. */
struct point {
	uint64_t first, last; /* their times */
	uint64_t count;
	double min, max, value; /* of the last, which stands until the next point */
	bool has_gap;
	enum zone zone;
	uint64_t cell;
};

/*
 * One sample is the time since the one before, and its value. Several are an array of that time,
 * the last value, their length, their count, the lowest, the highest, and whether one was missing.
 */
static void write_point(struct writer *out, const struct point *point, uint64_t *written_until)
{
	if (point->count > 1)
		data_open(out, NULL, '[');
	data_uint(out, NULL, point->first - *written_until);
	data_double(out, NULL, point->value);
	*written_until = point->last;
	if (point->count == 1)
		return;
	data_uint(out, NULL, point->last - point->first);
	data_uint(out, NULL, point->count);
	data_double(out, NULL, point->min);
	data_double(out, NULL, point->max);
	data_uint(out, NULL, point->has_gap);
	data_close(out, ']');
}

/* Leaves the lengths at 0 if every sample fits. */
static void size_cells(const struct focus *focus, uint64_t samples, size_t budget,
		       uint64_t cell_ns[ZONES])
{
	size_t time = data_uint_size(focus->zones[ZONE_ELSEWHERE].end);
	size_t point = 2 * time + data_uint_size(samples) + 3UL * LONGEST_DOUBLE + 5;
	size_t cells = budget / point - SPARE_POINTS;
	size_t for_a_step = focus->zones[ZONE_SLOWEST].end || focus->zones[ZONE_MEDIAN].end
				    ? MAX(cells / 8, 1)
				    : 0;

	if (samples <= budget / (time + LONGEST_DOUBLE))
		return;
	for (enum zone zone = 0; zone < ZONES; zone++) {
		uint64_t length = focus->zones[zone].end - focus->zones[zone].start;
		size_t count = zone == ZONE_ELSEWHERE ? cells - 2 * for_a_step : for_a_step;

		cell_ns[zone] = length / MAX(count, 1);
		add_saturating(&cell_ns[zone], 1);
	}
}

static int write_points(struct summary *summary, const struct focus *focus,
			const struct choice *choice, size_t budget, struct writer *out,
			struct error *error)
{
	struct timeline_cursor *cursor = timeline_cursor_open(summary->timeline, choice->track);
	uint64_t cell_ns[ZONES] = { 0 }, written_until = 0;
	struct point point = { 0 };

	size_cells(focus, choice->events, budget, cell_ns);
	data_open(out, "points", '[');
	for (const struct event *sample; (sample = timeline_cursor_next(cursor));) {
		uint64_t time = page_time(summary, sample->start);
		enum zone zone = focus_zone(focus, time, time);
		uint64_t cell = (time - focus->zones[zone].start) / (cell_ns[zone] ?: 1);

		if (!point.count || !cell_ns[zone] || zone != point.zone || cell != point.cell) {
			if (point.count)
				write_point(out, &point, &written_until);
			point = (struct point){ time, .min = NAN, .max = NAN, .zone = zone,
						.cell = cell };
		}
		point.last = time;
		point.count++;
		point.value = isfinite(sample->value) ? sample->value : NAN;
		point.has_gap |= isnan(point.value);
		point.min = fmin(point.min, point.value);
		point.max = fmax(point.max, point.value);
	}
	if (point.count)
		write_point(out, &point, &written_until);
	data_close(out, ']');
	return timeline_cursor_close(cursor, error);
}

static void write_header(struct summary *summary, const struct choice *choice, struct writer *out)
{
	const struct track *track = timeline_track_at(summary->timeline, choice->track);
	const struct series *series = series_of(summary->timeline, choice->track);

	data_name(out, "name", timeline_text(summary->timeline, track->name), TITLE_WIDTH);
	data_name(out, "source", text_or_null(summary, series ? series->category : 0),
		  SOURCE_WIDTH);
	data_name(out, "unit", text_or_null(summary, series ? series->graph_unit : 0),
		  SOURCE_WIDTH);
	data_measure(out, "pid", track->pid != HOST_PID, track->pid);
	data_uint(out, "order", choice->track);
	data_uint(out, "until", series ? page_time(summary, series->until) : summary->duration_ns);
}

int plots_write(struct summary *summary, const struct focus *focus, struct writer *out,
		struct error *error)
{
	choice_list choices = choose_plots(summary);
	size_t count = MIN(choices.count, MOST_PLOTS);
	int failure = 0;

	data_uint(out, "plots_left_out", choices.count - count);
	data_open(out, "plots", '[');
	choices_order_by_need(&choices, count);
	for (size_t i = 0, limit = out->used + BUDGET_PLOTS; i < count && !failure; i++) {
		size_t share = choices_share(&choices, i, count, limit - out->used);

		data_open(out, NULL, '{');
		write_header(summary, &choices.items[i], out);
		failure = write_points(summary, focus, &choices.items[i], share - LONGEST_HEADER,
				       out, error);
		data_close(out, '}');
	}
	data_close(out, ']');
	vec_free(&choices);
	return failure;
}
