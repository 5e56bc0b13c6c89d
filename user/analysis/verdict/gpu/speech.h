/* What the explanations of the GPU's verdicts share. */
#pragma once

#include "analysis/verdict/gpu/inquiry.h"
#include "analysis/verdict/words.h"
#include "gpu/nvml/meanings.h"

/* A share that is worth a line of evidence. */
#define NOTEWORTHY 0.05
#define NAMED_WORK 3

struct speech {
	struct inquiry *inquiry;
	const struct verdict *verdict;
	struct finding *finding;
	struct phrase opening;           /* "71% of each step" */
	const struct device *device;     /* with the most of this kind */
	struct culprit work[NAMED_WORK]; /* with the most of it; zeroed where none has a name */
	bool is_guess;                   /* most of it was told from the calls alone */
};

struct phrase phrase_device(const struct speech *speech, const struct device *device);
/* Of the critical path. */
double speech_percent(const struct speech *speech, uint64_t ns);
void speech_find_work(struct speech *speech);
/* Adds the work and the span that have the most of the finding's time to its evidence. */
void speech_list_work(const struct speech *speech);
void speech_name_span(const struct speech *speech);
/* Recommends --gpu, if that was not used and can be. */
void speech_ask_for_work(const struct speech *speech, const char *purpose);
const struct clock_reason *main_clock_reason(const struct row *gpu);

/* communication.c */
void gpu_explain_transfer(const struct speech *speech);
void gpu_explain_link(const struct speech *speech);
void gpu_explain_collectives(const struct speech *speech);
void gpu_explain_straggler(const struct speech *speech);
