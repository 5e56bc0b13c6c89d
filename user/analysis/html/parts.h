/* The parts of the page's data. Each adds members to the object that is open in `out`. */
#pragma once

#include "analysis/compare/sweep.h"
#include "analysis/html/data.h"
#include "analysis/summary.h"

void html_write_tables(struct summary *summary, struct writer *out);
void html_write_verdict(struct summary *summary, struct writer *out);
void html_write_sweep(struct sweep *sweep, struct writer *out);
int html_write_flames(struct summary *summary, struct writer *out, struct error *error);
int html_write_timeline(struct summary *summary, struct writer *out, struct error *error);

#define DURATION_KEYS "count unfinished mean_ns p50_ns p99_ns max_ns"

/* Into an array that is open. */
void html_write_durations(struct writer *out, struct op *op);
void html_write_sentences(struct writer *out, const char *key, const sentence_list *sentences,
			  size_t budget);

/* NULL for the empty name. */
static inline const char *text_or_null(const struct summary *summary, name_id name)
{
	return name ? timeline_text(summary->timeline, name) : NULL;
}

/* The page's times count from the start of the recording. */
static inline uint64_t page_time(const struct summary *summary, uint64_t time)
{
	uint64_t since = time > summary->info->start ? time - summary->info->start : 0;

	return since < summary->duration_ns ? since : summary->duration_ns;
}

static inline uint64_t page_end(const struct summary *summary, const struct event *event)
{
	uint64_t end = event->start;

	add_saturating(&end, event->duration);
	return page_time(summary, end);
}
