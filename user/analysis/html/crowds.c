/* The tracks that get no rows of their own, as two plots: threads that ran, and tracks in a span.
 */
#include <sys/param.h>

#include "analysis/html/budget.h"
#include "analysis/html/plots.h"
#include "timeline/vocabulary.h"

#define CELLS 1000

_Static_assert(2UL * CELLS * LONGEST_DOUBLE + KB <= BUDGET_CROWDS, "too many cells");

struct crowd {
	uint64_t tracks, events;
	double parts[CELLS + 1];   /* of cells that a span covers in part */
	int64_t change[CELLS + 1]; /* in the number of spans that cover whole cells */
};

static void add_busy(struct crowd *crowd, uint64_t start, uint64_t end, uint64_t cell_ns)
{
	size_t first = start / cell_ns, last = end / cell_ns;

	crowd->change[first]++;
	crowd->change[last]--;
	crowd->parts[first] -= (double)(start % cell_ns) / (double)cell_ns;
	crowd->parts[last] += (double)(end % cell_ns) / (double)cell_ns;
}

/* With `only`, spans of other names do not count. */
static int add_track(struct summary *summary, struct crowd *crowd, track_id track, name_id only,
		     uint64_t cell_ns, struct error *error)
{
	struct timeline_cursor *cursor = timeline_cursor_open(summary->timeline, track);
	uint64_t busy_until = 0;

	crowd->tracks++;
	for (const struct event *span; (span = timeline_cursor_next(cursor)); crowd->events++) {
		uint64_t end = page_end(summary, span);

		if (end <= busy_until || (only && span->name != only))
			continue;
		add_busy(crowd, MAX(page_time(summary, span->start), busy_until), end, cell_ns);
		busy_until = end;
	}
	return timeline_cursor_close(cursor, error);
}

static void write_crowd(const struct crowd *crowd, const char *key, uint64_t duration,
			uint64_t cell_ns, struct writer *out)
{
	int64_t whole = 0;

	data_open(out, key, '{');
	data_uint(out, "tracks", crowd->tracks);
	data_uint(out, "events", crowd->events);
	data_uint(out, "cell_ns", cell_ns);
	data_open(out, "means", '[');
	for (size_t i = 0; crowd->tracks && duration && i <= (duration - 1) / cell_ns; i++) {
		double length = (double)MIN(cell_ns, duration - i * cell_ns);

		whole += crowd->change[i];
		data_double(out, NULL,
			    MAX((double)whole + crowd->parts[i], 0) * (double)cell_ns / length);
	}
	data_close(out, ']');
	data_close(out, '}');
}

int crowds_write(struct summary *summary, const choice_list *choices, size_t first,
		 struct writer *out, struct error *error)
{
	name_id running = timeline_intern(summary->timeline, STATE_RUNNING);
	uint64_t cell_ns = summary->duration_ns / CELLS + 1;
	struct crowd states = { 0 }, spans = { 0 };
	int failure = 0;

	for (size_t i = first; i < choices->count && !failure; i++) {
		track_id track = choices->items[i].track;

		if (timeline_track_at(summary->timeline, track)->kind == TRACK_THREAD_STATE)
			failure = add_track(summary, &states, track, running, cell_ns, error);
		else
			failure = add_track(summary, &spans, track, 0, cell_ns, error);
	}
	write_crowd(&states, "other_states", summary->duration_ns, cell_ns, out);
	write_crowd(&spans, "other_spans", summary->duration_ns, cell_ns, out);
	return failure;
}
