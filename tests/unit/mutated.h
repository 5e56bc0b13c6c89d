/* What must hold for any timeline, however damaged its input was. */
#pragma once

#include <errno.h>

#include "analysis/html/html.h"
#include "analysis/report_styles.h"
#include "exporters/export.h"
#include "tests/unit/unit.h"

static inline void assert_inside_window(struct timeline *timeline)
{
	const struct timeline_info *info = timeline_info(timeline);
	struct error error;

	for (track_id track = 0; track < timeline_track_count(timeline); track++) {
		struct timeline_cursor *cursor = timeline_cursor_open(timeline, track);

		for (const struct event *event; (event = timeline_cursor_next(cursor));) {
			assert_in_range(event->start, info->start, info->end);
			assert_true(event->duration <= info->end - event->start);
		}
		assert_int_equal(timeline_cursor_close(cursor, &error), 0);
	}
}

/* The page is slow beside the rest, so only one timeline in this many gets it. */
#define TIMELINES_PER_PAGE 16

static inline void write_reports(struct timeline *timeline, FILE *sink)
{
	static unsigned calls;
	struct writer page = WRITER_IN_MEMORY;
	struct summary summary;
	struct error error;

	assert_int_equal(summary_compute(&summary, timeline, &error), 0);
	report_write_text(&summary, true, sink);
	report_write_json(&summary, sink);
	if (calls++ % TIMELINES_PER_PAGE == 0)
		assert_int_equal(html_encode(&summary, NULL, &page, &error), 0);
	summary_free(&summary);
	writer_free(&page);
}

static inline void write_everything(struct timeline *timeline, FILE *sink)
{
	static const char *const names[] = { "chrome", "xspace", "perfetto" };
	static const char *const of_stacks[] = { "folded", "folded-off-cpu", "pprof", "pstats" };
	struct export_target target = { .stream = fileno(sink), .name = "sink" };
	struct error error;

	write_reports(timeline, sink);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		export_formats format;

		assert_int_equal(export_parse_formats(names[i], &format, &error), 0);
		assert_int_equal(export_to_target(timeline, &target, &format, &error), 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(of_stacks); i++) {
		export_formats format;

		assert_int_equal(export_parse_formats(of_stacks[i], &format, &error), 0);

		int failure = export_to_target(timeline, &target, &format, &error);

		assert_true(!failure || failure == -ENODATA);
	}
}
