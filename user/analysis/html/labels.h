/* What the timeline says of a span: its name, its category, its flags and its arguments. */
#pragma once

#include "analysis/html/blocks.h"
#include "analysis/html/glossary.h"

/* page/tracks.js has the same. */
enum {
	LABEL_INSTANT = 1,
	LABEL_UNFINISHED = 2,
	LABEL_STEP = 4,
	LABEL_WAIT = 8,
	LABEL_LOST_ARGUMENTS = 16,
};

struct labels {
	struct summary *summary;
	struct glossary names, labels;
	struct table name_numbers; /* by name and category */
	size_t names_budget, labels_budget;
	uint64_t lost_names, lost_arguments; /* spans for whose text there was no room */
};

void labels_init(struct labels *labels, struct summary *summary);
uint8_t labels_flags_of(const struct event *event);
/* One short line, or NULL if it has none. The caller frees it. */
char *labels_arguments_of(const struct timeline *timeline, const struct event *event);
/* Sets each block's `label`. Arguments are kept while `*argument_budget` lasts. */
void labels_give(struct labels *labels, struct blocks *blocks, size_t *argument_budget);
/* Writes what the numbers stand for, and frees it. */
void labels_finish(struct labels *labels, struct writer *out);
