/* One who knows a subject: settles the stretches that belong to it, and explains its verdicts. */
#pragma once

#include "analysis/path/walk.h"
#include "analysis/summary.h"

struct judge {
	/* Any may be NULL. If `create` returns NULL, the capture has nothing of this subject. */
	void *(*create)(struct summary *summary);
	stretch_judge *settle;
	/* After the walk: fills its figures of the verdict, and reports a failure to read. */
	int (*finish)(void *self, struct verdict *verdict, struct error *error);
	/* Every judge sees every finding, and adds what it knows. The first headline stands. */
	void (*explain)(void *self, const struct verdict *verdict, struct finding *finding);
	void (*destroy)(void *self);
	/* Sees each stretch again, once every judge has settled it. */
	void (*count)(void *self, const struct stretch *stretch);
	/* Comes between the two, and may change only the kind. */
	stretch_judge *review;
};

#define SENTENCE __attribute__((format(printf, 2, 3)))
void finding_headline(struct finding *finding, const char *format, ...) SENTENCE;
void finding_extend_headline(struct finding *finding, const char *format, ...) SENTENCE;
void finding_evidence(struct finding *finding, const char *format, ...) SENTENCE;
void finding_recommend(struct finding *finding, const char *format, ...) SENTENCE;
