/* Judges a new run against a base run, or against a fixed step time. docs/diff.md has the rules. */
#pragma once

#include "analysis/compare/run.h"

/* In the order in which they are listed. */
enum change_status {
	CHANGE_GREW,
	CHANGE_UNCLEAR, /* past the threshold, but within the noise */
	CHANGE_CAME,
	CHANGE_SHRANK,
	CHANGE_WENT,
	CHANGE_SAME,
	CHANGE_NOT_COMPARED,
};

enum change_remark {
	REMARK_NONE,
	REMARK_SMALL,
	REMARK_WAITING,
	REMARK_STALLED,
	REMARK_HOLDS_STEPS,
	REMARK_UNFINISHED,
};

enum method {
	METHOD_MEAN,
	METHOD_TRIMMED,
	METHOD_UNCONTENDED, /* trimmed, and without the waits for a CPU */
};

/* NaN for what it lacks. */
struct change_side {
	const struct run_op *op;
	double ns; /* for each step or each call */
	double calls, call_ns, calls_per_step;
};

struct change {
	struct op_key key;
	bool is_step, per_step;
	bool has_baseline; /* in place of a base op */
	struct change_side base, new;
	double noise_ns;
	bool noise_assumed;
	bool is_plain; /* it grew by more than single calls or steps differ */
	enum method method;
	double mean_growth;    /* as a fraction, by METHOD_MEAN */
	double more_queued_ns; /* how much of that is waiting for a CPU; 0 if it is not known */
	double weight;         /* the share of the whole for each nanosecond of `ns` */
	enum change_status status;
	enum change_remark remark;
	bool is_regression;
};

enum diff_result {
	DIFF_PASS,
	DIFF_INCONCLUSIVE,
	DIFF_REGRESSION,
};

struct diff {
	double threshold_pct;
	uint64_t baseline_ns; /* 0 for none. With one, the base run is optional */
	struct names names;
	struct measured_run base, new;

	VEC(struct change) changes; /* steps first, regressions first, by status, largest first */
	bool is_exact;              /* neither run has any noise, as in a simulator's traces */
	size_t regressions;
	enum diff_result result;
	sentence_list notes;
};

void diff_init(struct diff *diff, double threshold_pct, uint64_t baseline_ns);
/* The base comes first. Neither timeline is needed afterwards. */
int diff_read_base(struct diff *diff, const char *path, struct timeline *timeline,
		   struct error *error);
int diff_read_new(struct diff *diff, const char *path, struct timeline *timeline,
		  struct error *error);
/* Fails if nothing can be compared. */
int diff_judge(struct diff *diff, struct error *error);
void diff_free(struct diff *diff);

const char *diff_text(const struct diff *diff, name_id name);
bool diff_has_base(const struct diff *diff);
/* Whether both runs have the same main step. */
bool diff_shares_steps(const struct diff *diff);
/* An unknown verdict on one side is a lack of evidence, and no change. */
bool diff_verdict_changed(const struct diff *diff);
const char *change_status_name(enum change_status status);
const char *change_method_name(enum method method);
/* As a fraction of the base. */
double change_growth(const struct change *change);
double change_noise(const struct change *change);
/* How much of a step, or of all work, it adds. */
double change_impact(const struct change *change);

/* Whether it is large enough a part of the whole to matter. */
bool diff_is_material(const struct diff *diff, const struct change *change);

/* Parts of diff_judge. */
void change_compare(const struct diff *diff, struct change *change,
		    const struct confidence *confidence);
void diff_add_notes(struct diff *diff);

void diff_write_text(const struct diff *diff, size_t rows, FILE *out);
void diff_write_json(const struct diff *diff, FILE *out);
