/* One finding as the host's judge explains it, and what its explanations share. */
#pragma once

#include "analysis/verdict/judge.h"
#include "analysis/verdict/tally.h"
#include "analysis/verdict/words.h"
#include "timeline/rows.h"

struct host_case {
	struct summary *summary;
	const struct verdict *verdict;
	struct finding *finding;
	bool throttling_is_estimated;
};

typedef void host_explainer(const struct host_case *c);

host_explainer explain_cpu_compute, explain_cpu_contention, explain_cpu_throttled;
host_explainer explain_lock_wait, explain_gil, explain_input_pipeline, explain_idle;
host_explainer explain_disk_io, explain_page_faults;

/* "71% of each step is spent " and the rest. */
void case_headline(const struct host_case *c, const char *format, ...) SENTENCE;

/* Of this finding's kind. `activities` is as in a tally_query. */
struct culprit case_largest(const struct host_case *c, unsigned facets, unsigned activities);
/* The same, among those that have the facet. */
struct culprit case_largest_named(const struct host_case *c, unsigned facet, unsigned activities);
/* Whether the culprit has well over half of this finding's time. */
bool case_is_mostly(const struct host_case *c, struct culprit culprit);
/* As a part of this finding's time, and of the whole path. */
struct formatted case_part(const struct host_case *c, uint64_t ns);
struct formatted case_share(const struct host_case *c, uint64_t ns);

/* Adds "Of that time, by LABEL: a 60%, b 25%." for the largest of one facet. */
void case_list(const struct host_case *c, const char *label, unsigned facet, unsigned activities);
/* The function or else the scope that has most of the time; 0 if none has much. */
name_id case_place(const struct host_case *c, unsigned activities);
/* " in PLACE", or nothing. */
struct phrase case_in_place(const struct host_case *c, unsigned activities);
/* Adds the functions and the scopes to the evidence. */
void case_list_places(const struct host_case *c, unsigned activities);
bool case_is_leader(const struct host_case *c, struct thread_id thread);

/* "computing", "asleep" and so on: what follows "it is". */
const char *activity_words(enum activity activity);

/* What the job asked of the CPUs. */
struct cpu_demand {
	double used, wanted; /* in CPUs, over the recording */
	size_t busy_threads;
	size_t cpus; /* on which any of its threads ran */
};

struct cpu_demand cpu_demand_of(const struct summary *summary);
/* The row of cpu.limits that throttled longest; NULL if none did. */
const struct row *tightest_limit(const struct summary *summary);
/* The mean rate of one of the counters' series; NaN if it was not counted. */
double per_second(const struct summary *summary, const char *series);
