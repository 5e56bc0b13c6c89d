#include "analysis/html/focus.h"

/* The account knows where the first median step starts, but neither its thread nor its end. */
static int find_median(struct focus *focus, struct summary *summary, track_id track,
		       struct error *error)
{
	const struct account *account = &summary->verdict.account;
	struct timeline_cursor *cursor = timeline_cursor_open(summary->timeline, track);
	const struct event *span;

	while ((span = timeline_cursor_next(cursor)) && span->start <= account->median.start)
		if (span->is_step && span->start == account->median.start &&
		    span->name == account->step_name) {
			focus->zones[ZONE_MEDIAN].start = page_time(summary, span->start);
			focus->zones[ZONE_MEDIAN].end = page_end(summary, span);
		}
	return timeline_cursor_close(cursor, error);
}

int focus_find(struct focus *focus, struct summary *summary, struct error *error)
{
	const struct account *account = &summary->verdict.account;
	uint32_t tracks = account->median.count ? timeline_track_count(summary->timeline) : 0;
	int failure = 0;

	*focus = (struct focus){ .zones[ZONE_ELSEWHERE].end = summary->duration_ns };
	if (account->slowest.count) {
		const struct step_account *step = account->slowest.items;

		focus->zones[ZONE_SLOWEST].start = page_time(summary, step->start);
		focus->zones[ZONE_SLOWEST].end =
			page_time(summary, step->start + step->shares.total_ns);
	}
	for (track_id id = 0; id < tracks && !failure && !focus->zones[ZONE_MEDIAN].end; id++) {
		uint32_t kind = timeline_track_at(summary->timeline, id)->kind;

		if (kind == TRACK_THREAD || kind == TRACK_ASYNC)
			failure = find_median(focus, summary, id, error);
	}
	return failure;
}
