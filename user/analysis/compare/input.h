/* What is kept of each of several inputs once its timeline is gone. */
#pragma once

#include "analysis/json_printer.h"
#include "analysis/summary.h"

#define INPUT_NAME_WIDTH 40

struct input_label {
	char *key, *value;
};

struct input {
	const char *path; /* the caller's */
	char *host;       /* NULL if it is not known */
	uint64_t duration_ns, events, lost;
	bool lost_unknown, truncated;
	VEC(struct input_label) labels;
	sentence_list warnings;
	enum verdict_kind verdict;
	double verdict_share;
	char *headline;
};

void input_describe(struct input *input, const char *path, const struct summary *summary);
void input_free(struct input *input);

/* Into an object that is open. */
void input_print_json(struct json_printer *json, const struct input *input);
/* Adds a sentence for each reason to doubt its figures. `name` is what to call it. */
void input_add_doubts(const struct input *input, const char *name, sentence_list *notes);

void sentences_print_text(const sentence_list *notes, FILE *out);
void sentences_print_json(struct json_printer *json, const char *key, const sentence_list *notes);
void sentences_free(sentence_list *notes);
