/* The timeline's rows of spans and states, each track within its share of the bytes. */
#include <sys/param.h>

#include "analysis/html/budget.h"
#include "analysis/html/labels.h"
#include "analysis/html/plots.h"
#include "exporters/tracks.h"
#include "timeline/vocabulary.h"

#define LONGEST_HEADER (LONGEST_NAME(TITLE_WIDTH) + 300)
#define LEAST_FOR_A_TRACK (LONGEST_HEADER + BLOCKS_LEAST_BUDGET)

_Static_assert(BUDGET_SPANS / MOST_SPAN_TRACKS >= LEAST_FOR_A_TRACK, "too many tracks");

struct drawing {
	struct summary *summary;
	struct writer *out;
	struct focus focus;
	struct labels labels;
	struct blocks blocks; /* of the track at hand */
};

static int read_track(struct drawing *drawing, track_id id, struct error *error)
{
	struct summary *summary = drawing->summary;
	struct timeline *timeline = summary->timeline;
	uint32_t kind = timeline_track_at(timeline, id)->kind;
	name_id runnable = timeline_intern(timeline, STATE_RUNNABLE);
	name_id blocked = timeline_intern(timeline, STATE_BLOCKED);
	struct timeline_cursor *cursor = timeline_cursor_open(timeline, id);

	for (const struct event *event; (event = timeline_cursor_next(cursor));) {
		struct block span = { page_time(summary, event->start), page_end(summary, event),
				      .name = event->name, .category = event->category,
				      .flags = labels_flags_of(event) };
		unsigned part = kind != TRACK_THREAD_STATE ? 0
				: event->name == blocked   ? 2
							   : event->name == runnable;
		struct block *kept =
			blocks_add(&drawing->blocks, event->lane, event->depth, part, &span);

		if (kept)
			kept->arguments = labels_arguments_of(timeline, event);
	}
	blocks_fit(&drawing->blocks);
	return timeline_cursor_close(cursor, error);
}

static void write_track(struct drawing *drawing, const struct choice *choice)
{
	static const char *const kinds[] = {
		[TRACK_THREAD] = "thread", [TRACK_THREAD_STATE] = "states", [TRACK_ASYNC] = "async",
		[TRACK_DEVICE] = "device", [TRACK_LOSSES] = "losses",
	};
	struct timeline *timeline = drawing->summary->timeline;
	struct track track = *timeline_track_at(timeline, choice->track);
	const struct blocks *blocks = &drawing->blocks;
	const block_row *overflow = &blocks->rows[BLOCK_ROWS - 1];
	bool of_states = track.kind == TRACK_THREAD_STATE;
	struct writer *out = drawing->out;

	data_open(out, NULL, '{');
	data_text(out, "kind", kinds[track.kind]);
	track.kind = of_states ? TRACK_THREAD : track.kind;

	char *title = tracks_row_name(timeline, &track, 0);

	data_name(out, "title", title, TITLE_WIDTH);
	free(title);
	data_uint(out, "pid", track.pid);
	data_uint(out, "tid", track.tid);
	data_uint(out, "rank", choice->rank);
	data_bool(out, "leads", choice->leads);
	data_bool(out, "overflows", overflow->count);
	data_open(out, "rows", '[');
	for (size_t lane = 0; lane < BLOCK_LANES; lane++)
		for (const uint8_t *at = blocks->row_at[lane];
		     at < blocks->row_at[lane] + BLOCK_ROWS; at++)
			if (*at)
				blocks_write_row(&blocks->rows[*at - 1], of_states, out);
	if (overflow->count)
		blocks_write_row(overflow, of_states, out);
	data_close(out, ']');
	data_close(out, '}');
}

static int write_tracks(struct drawing *drawing, choice_list *choices, size_t count,
			struct error *error)
{
	struct writer *out = drawing->out;
	size_t for_arguments = BUDGET_ARGUMENTS;
	int failure = 0;

	choices_order_by_need(choices, count);
	data_open(out, "tracks", '[');
	for (size_t i = 0, limit = out->used + BUDGET_SPANS; i < count && !failure; i++) {
		size_t spare = limit - out->used - (count - i) * LEAST_FOR_A_TRACK;
		size_t unspent = choices_share(choices, i, count, for_arguments);

		blocks_init(&drawing->blocks, &drawing->focus,
			    BLOCKS_LEAST_BUDGET + choices_share(choices, i, count, spare));
		failure = read_track(drawing, choices->items[i].track, error);
		for_arguments -= unspent;
		labels_give(&drawing->labels, &drawing->blocks, &unspent);
		for_arguments += unspent;
		write_track(drawing, &choices->items[i]);
		blocks_free(&drawing->blocks);
	}
	data_close(out, ']');
	return failure;
}

static void write_zone(struct drawing *drawing, const char *key, enum zone zone)
{
	if (!drawing->focus.zones[zone].end)
		return data_null(drawing->out, key);
	data_open(drawing->out, key, '[');
	data_uint(drawing->out, NULL, drawing->focus.zones[zone].start);
	data_uint(drawing->out, NULL, drawing->focus.zones[zone].end);
	data_close(drawing->out, ']');
}

int html_write_timeline(struct summary *summary, struct writer *out, struct error *error)
{
	struct drawing drawing = { summary, out };
	choice_list choices = choose_span_tracks(summary);
	size_t count = MIN(choices.count, MOST_SPAN_TRACKS);
	int failure = focus_find(&drawing.focus, summary, error);

	data_open(out, "timeline", '{');
	write_zone(&drawing, "slowest", ZONE_SLOWEST);
	write_zone(&drawing, "median", ZONE_MEDIAN);
	labels_init(&drawing.labels, summary);
	failure = failure ?: write_tracks(&drawing, &choices, count, error);
	labels_finish(&drawing.labels, out);
	failure = failure ?: crowds_write(summary, &choices, count, out, error);
	failure = failure ?: plots_write(summary, &drawing.focus, out, error);
	data_close(out, '}');
	vec_free(&choices);
	return failure;
}
