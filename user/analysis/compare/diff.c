#include "analysis/compare/diff.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

/* Of a false alarm from the steps, and again from the operations, and from the small ones. */
#define FALSE_ALARM_CHANCE 0.01
/* Of a step or of all work. A tenth of the threshold, if that is less. */
#define LEAST_IMPACT 0.01
#define STALL_FACTOR 10
/* Of the whole. A lesser op may take the same time twice by chance. */
#define LEAST_WITNESS 0.1

void diff_init(struct diff *diff, double threshold_pct, uint64_t baseline_ns)
{
	*diff = (struct diff){ threshold_pct, baseline_ns };
	names_init(&diff->names);
}

int diff_read_base(struct diff *diff, const char *path, struct timeline *timeline,
		   struct error *error)
{
	return run_read(&diff->base, path, timeline, &diff->names, 0, error);
}

int diff_read_new(struct diff *diff, const char *path, struct timeline *timeline,
		  struct error *error)
{
	name_id step = diff->base.main_step ? diff->base.main_step->key.name : 0;

	return run_read(&diff->new, path, timeline, &diff->names, step, error);
}

void diff_free(struct diff *diff)
{
	run_free(&diff->base);
	run_free(&diff->new);
	names_free(&diff->names);
	vec_free(&diff->changes);
	sentences_free(&diff->notes);
}

const char *diff_text(const struct diff *diff, name_id name)
{
	return diff->names.texts.items[name];
}

bool diff_has_base(const struct diff *diff)
{
	return diff->base.input.path;
}

bool diff_verdict_changed(const struct diff *diff)
{
	enum verdict_kind before = diff->base.input.verdict, after = diff->new.input.verdict;

	return diff_has_base(diff) && before != after && before != VERDICT_UNKNOWN &&
	       after != VERDICT_UNKNOWN;
}

double change_growth(const struct change *change)
{
	return (change->new.ns - change->base.ns) / change->base.ns;
}

double change_noise(const struct change *change)
{
	return change->noise_ns / change->base.ns;
}

double change_impact(const struct change *change)
{
	return (fmax(change->new.ns, 0) - fmax(change->base.ns, 0)) * change->weight;
}

bool diff_shares_steps(const struct diff *diff)
{
	const struct run_op *base = diff->base.main_step, *new = diff->new.main_step;

	return base && new && base->key.name == new->key.name;
}

static double least_impact(const struct diff *diff)
{
	return fmin(LEAST_IMPACT, diff->threshold_pct / 1000);
}

bool diff_is_material(const struct diff *diff, const struct change *change)
{
	return change->is_step || change->is_regression ||
	       fabs(change_impact(change)) >= least_impact(diff);
}

static bool is_small(const struct diff *diff, const struct change *change)
{
	return !(change->new.ns * change->weight >= least_impact(diff));
}

/* Steps go by name alone: an inferred one keeps its category. */
static struct op_key pairing_key(const struct run_op *op)
{
	return op->is_step ? (struct op_key){ op->key.name, UINT32_MAX } : op->key;
}

static void pair_ops(struct diff *diff)
{
	struct table places = TABLE_OF(struct op_key, size_t);

	vec_for_each(op, &diff->base.ops) {
		struct op_key key = pairing_key(op);

		vec_push(&diff->changes, (struct change){ op->key, op->is_step, .base.op = op });
		*(size_t *)table_put(&places, &op->key) = diff->changes.count - 1;
		*(size_t *)table_put(&places, &key) = diff->changes.count - 1;
	}
	vec_for_each(op, &diff->new.ops) {
		struct op_key key = pairing_key(op);
		const size_t *place = table_get(&places, &op->key) ?: table_get(&places, &key);

		if (place && !diff->changes.items[*place].new.op)
			diff->changes.items[*place].new.op = op;
		else
			vec_push(&diff->changes,
				 (struct change){ op->key, op->is_step, .new.op = op });
	}
	table_free(&places);
}

/* What runs in few of the slices, such as loading or a checkpoint, is better judged by the call. */
static bool is_in_most_steps(const struct measured_run *run, const struct run_op *op)
{
	size_t with_steps = 0, with_calls = 0;

	for (size_t i = 0; op && i < SLICES; i++) {
		with_steps += run->main_step->slices->by_step.at[i].count > 0;
		with_calls += op->slices->by_step.at[i].count > 0;
	}
	return 2 * with_calls > with_steps;
}

static bool goes_per_step(const struct diff *diff, const struct change *change)
{
	const struct run_op *base = change->base.op, *new = change->new.op;

	if (change->has_baseline)
		return true;
	if (!diff_shares_steps(diff))
		return false;
	if (change->is_step)
		return base == diff->base.main_step && new == diff->new.main_step;
	if (diff->base.lost_spans || diff->new.lost_spans || (base && !base->slices) ||
	    (new && !new->slices))
		return false;
	return is_in_most_steps(&diff->base, base) || is_in_most_steps(&diff->new, new);
}

static void describe_side(struct change_side *side, const struct measured_run *run, bool per_step)
{
	struct slices slices = run_op_slices(run, side->op, per_step);
	struct slice total = slices_total(&slices);

	side->ns = total.ns / total.count;
	side->calls = side->op ? total.count : NAN;
	side->calls_per_step = NAN;
	if (side->op && per_step) {
		side->calls = slices_total(&side->op->slices->by_step).count;
		side->calls_per_step = side->calls / total.count;
	}
	side->call_ns = total.ns / side->calls;
}

static void describe(const struct diff *diff, struct change *change)
{
	change->per_step = goes_per_step(diff, change);
	change->noise_ns = NAN;
	describe_side(&change->base, &diff->base, change->per_step);
	describe_side(&change->new, &diff->new, change->per_step);
	if (change->has_baseline)
		change->base.ns = (double)diff->baseline_ns;
	change->mean_growth = change_growth(change);

	const struct measured_run *run = change->new.op ? &diff->new : &diff->base;

	if (change->per_step) {
		struct slices steps = run_op_slices(run, run->main_step, true);

		change->weight = 1 / fmax(estimate_trimmed(&steps).ns, 1);
	} else {
		change->weight = (change->new.op ? change->new.calls : change->base.calls) /
				 fmax(run->work_ns, 1);
	}
}

/* As fractions of the op's time. */
struct sleep_shares {
	double idle, on_call;
};

static struct sleep_shares sleep_shares(const struct run_op *op)
{
	if (op->is_wait || !op->slices)
		return (struct sleep_shares){ op->is_wait, op->is_wait };

	double ns = fmax(slices_total(&op->slices->by_call).ns, 1);

	return (struct sleep_shares){ (double)op->slices->asleep.idle_ns / ns,
				      (double)op->slices->asleep.on_call_ns / ns };
}

/*
 * A thread waits longer for input when its own work gets faster, so more sleep counts only if the
 * step took it on. With no step to tell, it counts unless the op does little but wait for work.
 */
static bool only_waits_longer(const struct diff *diff, const struct change *change,
			      const struct change *step)
{
	struct sleep_shares base = sleep_shares(change->base.op);
	struct sleep_shares new = sleep_shares(change->new.op);

	if (change->new.op->is_wait)
		return true;
	if (!change->per_step || !step)
		return base.on_call > 0.9 && new.on_call > 0.9;

	double more_work = change->new.ns *(1 - new.idle) - change->base.ns *(1 - base.idle);

	return 100 * more_work <= diff->threshold_pct * change->base.ns &&
	       step->new.ns - step->base.ns < (change->new.ns - change->base.ns) / 2;
}

/* A step that never ends is in no mean. */
static bool has_stalled(const struct diff *diff, const struct change *step)
{
	const struct run_op *base = step->base.op, *new = step->new.op;
	uint64_t before =
		base ? MAX(base->longest_ns, base->longest_unfinished_ns) : diff->baseline_ns;
	double usual = (double)MAX(before, new->longest_ns);

	return (!base || base->finished) &&
	       (double)new->longest_unfinished_ns > fmax(STALL_FACTOR * usual, NS_PER_S / 2.0);
}

static enum change_remark why_not_compared(const struct diff *diff, const struct change *change)
{
	const struct run_op *base = change->base.op, *new = change->new.op;

	if (!new->finished || (base && !base->finished))
		return REMARK_UNFINISHED;
	if (!change->is_step && base && (base->lasts_as_run || new->lasts_as_run))
		return REMARK_HOLDS_STEPS;
	return REMARK_NONE;
}

/* `step` is the main one, which was judged before. */
static void judge(const struct diff *diff, struct change *change, const struct change *step,
		  const struct confidence *confidence)
{
	if (!change->new.op || (!change->base.op && !change->has_baseline)) {
		change->status = change->new.op ? CHANGE_CAME : CHANGE_WENT;
		return;
	}
	change->remark = why_not_compared(diff, change);
	if (change->remark)
		change->status = CHANGE_NOT_COMPARED;
	else
		change_compare(diff, change, confidence);
	if (change->is_step && has_stalled(diff, change)) {
		change->status = CHANGE_GREW;
		change->remark = REMARK_STALLED;
	} else if (change->status == CHANGE_GREW && !change->is_step) {
		if (only_waits_longer(diff, change, step))
			change->remark = REMARK_WAITING;
		else if (is_small(diff, change) && !change->is_plain)
			change->remark = REMARK_SMALL;
	}
	change->is_regression = change->status == CHANGE_GREW &&
				(!change->remark || change->remark == REMARK_STALLED);
}

static bool is_steady(const struct run_op *op)
{
	return !op || !op->finished || op->finished_ns / op->finished == op->longest_ns;
}

/* One call shows no noise by itself, but the other ops can show that there is none. */
static bool is_exact(const struct diff *diff)
{
	bool has_witness = false;

	vec_for_each(change, &diff->changes) {
		if (!is_steady(change->base.op) || !is_steady(change->new.op))
			return false;
		if (change->weight * change->base.ns >= LEAST_WITNESS && change->new.op)
			has_witness |= change->base.ns == change->new.ns ||
				       fmin(change->base.calls, change->new.calls) > 2;
	}
	return has_witness;
}

/* The more ops there are that could fail the check, the surer each must be. */
static void judge_all(struct diff *diff)
{
	const struct change *step = NULL;
	double steps = 0, candidates = 0;

	vec_for_each(change, &diff->changes) {
		describe(diff, change);
		steps += change->is_step;
		candidates += !change->is_step && !is_small(diff, change);
		if (change->is_step && change->per_step && !change->has_baseline)
			step = change;
	}
	diff->is_exact = is_exact(diff);

	struct confidence for_steps = confidence_of(FALSE_ALARM_CHANCE / fmax(steps, 1));
	struct confidence for_ops = confidence_of(FALSE_ALARM_CHANCE / fmax(candidates, 1));
	struct confidence for_small =
		confidence_of(FALSE_ALARM_CHANCE / fmax((double)diff->changes.count, 1));

	vec_for_each(change, &diff->changes)
		if (change->is_step)
			judge(diff, change, change, &for_steps);
	vec_for_each(change, &diff->changes)
		if (!change->is_step)
			judge(diff, change, step, is_small(diff, change) ? &for_small : &for_ops);
}

static int listing_order(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	if (a->is_step != b->is_step)
		return COMPARE(b->is_step, a->is_step);
	if (a->is_regression != b->is_regression)
		return COMPARE(b->is_regression, a->is_regression);
	if (a->status != b->status)
		return COMPARE(a->status, b->status);
	return COMPARE(fabs(change_impact(b)), fabs(change_impact(a)))
		       ?: COMPARE(a->key.name, b->key.name)
		       ?: COMPARE(a->key.category, b->key.category) ?: COMPARE(a->has_baseline, b->has_baseline);
}

static bool is_compared_work(const struct change *change)
{
	return change->is_regression || (!isnan(change->noise_ns) && !change->new.op->is_wait);
}

/* Whether a regression may be hiding in it. */
static bool leaves_doubt(const struct diff *diff, const struct change *change)
{
	if (!is_compared_work(change))
		return change->is_step && change->status == CHANGE_NOT_COMPARED;
	if (change->remark == REMARK_WAITING)
		return !diff_shares_steps(diff) && diff_is_material(diff, change);
	return change->status == CHANGE_UNCLEAR && diff_is_material(diff, change) &&
	       fmax(change->mean_growth, change_growth(change)) > 0;
}

static void conclude(struct diff *diff)
{
	const struct change *lead = NULL;
	bool doubt = false;

	vec_for_each(change, &diff->changes) {
		diff->regressions += change->is_regression;
		doubt |= leaves_doubt(diff, change);
		if (is_compared_work(change) &&
		    (!lead || (change->is_step == lead->is_step &&
			       change->new.ns * change->weight > lead->new.ns * lead->weight)))
			lead = change;
	}
	/* A small change shows nothing, if a large one would have been missed too. */
	doubt |= lead && lead->status != CHANGE_SHRANK &&
		 100 * change_noise(lead) > diff->threshold_pct &&
		 100 * (change_growth(lead) + change_noise(lead)) > diff->threshold_pct;
	diff->result = diff->regressions ? DIFF_REGRESSION : doubt ? DIFF_INCONCLUSIVE : DIFF_PASS;
}

static bool has_work(const struct measured_run *run)
{
	vec_for_each(op, &run->ops)
		if (op->finished && !op->is_wait)
			return true;
	return false;
}

static int refuse(const struct diff *diff, struct error *error)
{
	const struct measured_run *empty = diff_has_base(diff) && !has_work(&diff->base)
						   ? &diff->base
					   : !has_work(&diff->new) ? &diff->new
								   : NULL;

	if (empty)
		return error_set(error, ENODATA,
				 "nothing to compare: '%s' has no finished step or operation; "
				 "record for longer, or time the program's functions with --func",
				 empty->input.path);
	return error_set(error, ENODATA,
			 "nothing to compare: '%s' and '%s' have no finished step or operation in "
			 "common; record the same program with the same options ('ebprof report' "
			 "with both shows what each has)",
			 diff->base.input.path, diff->new.input.path);
}

int diff_judge(struct diff *diff, struct error *error)
{
	const struct run_op *step = diff->new.main_step;
	bool compared = false;

	if (diff->baseline_ns && !step)
		return error_set(error, ENODATA,
				 "'%s' has no finished step to hold against --baseline; name a "
				 "span with --step NAME, or record for longer",
				 diff->new.input.path);
	if (diff_has_base(diff))
		pair_ops(diff);
	if (diff->baseline_ns)
		vec_push(&diff->changes,
			 (struct change){ step->key, true, .has_baseline = true, .new.op = step });
	judge_all(diff);
	vec_for_each(change, &diff->changes)
		compared |= is_compared_work(change) && change->has_baseline != diff_has_base(diff);
	if (!compared)
		return refuse(diff, error);
	vec_sort(&diff->changes, listing_order);
	conclude(diff);
	diff_add_notes(diff);
	return 0;
}
