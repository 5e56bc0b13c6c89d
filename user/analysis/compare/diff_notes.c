/* What limits a comparison, in words. */
#include <math.h>

#include "analysis/compare/diff.h"

#define NOTE(diff, ...) vec_push(&(diff)->notes, xasprintf(__VA_ARGS__))

static bool is_between_spans(const struct measured_run *run)
{
	return run->step_origin == STEPS_FROM_CYCLE || run->step_origin == STEPS_FROM_OPTIMIZER;
}

static void note_steps(struct diff *diff)
{
	const struct measured_run *base = &diff->base, *new = &diff->new;
	const char *remedy = "so operations are compared per call, and a rise in the number of "
			     "calls is not judged. --step NAME chooses a step.";

	if (!base->main_step && !new->main_step)
		NOTE(diff, "Neither input has finished steps, %s", remedy);
	else if (!base->main_step || !new->main_step)
		NOTE(diff, "%s has no finished steps, %s", base->main_step ? "NEW" : "BASE",
		     remedy);
	else if (!diff_shares_steps(diff))
		NOTE(diff, "The steps are '%s' in BASE but '%s' in NEW, %s",
		     diff_text(diff, base->main_step->key.name),
		     diff_text(diff, new->main_step->key.name), remedy);
	else if (base->lost_spans || new->lost_spans)
		NOTE(diff, "Spans were lost, so operations are compared per call, and a rise in "
			   "the number of calls is not judged.");
	if (diff_shares_steps(diff) && is_between_spans(base) && is_between_spans(new) &&
	    base->step_span != new->step_span)
		NOTE(diff,
		     "The inferred steps end with '%s' in BASE but '%s' in NEW, and may not be the "
		     "same work. --step NAME chooses a span.",
		     diff_text(diff, base->step_span), diff_text(diff, new->step_span));
}

static void note_baseline(struct diff *diff)
{
	size_t names = 0;

	vec_for_each(op, &diff->new.ops)
		names += op->is_step;
	if (names > 1)
		NOTE(diff,
		     "Steps have %zu names, and only '%s' is held against the baseline. --step "
		     "NAME chooses.",
		     names, diff_text(diff, diff->new.main_step->key.name));
}

static void note_changes(struct diff *diff)
{
	bool assumed = false, trimmed = false, uncontended = false;
	double came = 0;

	vec_for_each(change, &diff->changes) {
		bool shown = diff_is_material(diff, change) &&
			     (change->is_step || change->status != CHANGE_SAME);

		assumed |= change->noise_assumed && (shown || !diff_shares_steps(diff));
		trimmed |= change->method == METHOD_TRIMMED && shown;
		uncontended |= change->method == METHOD_UNCONTENDED && shown;
		if (change->status == CHANGE_CAME && !change->new.op->is_wait)
			came = fmax(came, change_impact(change));
		if (change->remark == REMARK_STALLED)
			NOTE(diff, "A step '%s' of NEW had not ended after %s.",
			     diff_text(diff, change->key.name),
			     format_duration(change->new.op->longest_unfinished_ns).text);
	}
	if (assumed)
		NOTE(diff,
		     "Too few samples: with under %d steps or calls, the noise (marked ~) is "
		     "assumed and not measured. Record more to see smaller changes.",
		     FEWEST_SLICES);
	if (trimmed)
		NOTE(diff, "A trimmed figure leaves out the fastest and the slowest fifth of each "
			   "run, because a warm-up or a stall made the plain mean uncertain.");
	if (uncontended)
		NOTE(diff,
		     "An uncontended figure leaves out the waits for a CPU, and the fastest and "
		     "the slowest fifth of each run, because other load made the plain mean "
		     "uncertain.");
	if (!diff_shares_steps(diff) && 100 * came > diff->threshold_pct) {
		NOTE(diff, "NEW spends much of its time in operations that BASE lacks, and no step "
			   "shows whether that made it slower.");
		diff->result = diff->result == DIFF_PASS ? DIFF_INCONCLUSIVE : diff->result;
	}
}

static void note_contention(struct diff *diff)
{
	vec_for_each(change, &diff->changes) {
		if (!change->is_regression)
			continue;

		double share = change->more_queued_ns / (change->new.ns - change->base.ns);

		if (change->method != METHOD_UNCONTENDED && change->remark != REMARK_STALLED &&
		    share > 0.5)
			NOTE(diff,
			     "Most of the growth of '%s' is waiting for a CPU, so other load on "
			     "the machine may be the cause.",
			     diff_text(diff, change->key.name));
		return;
	}
}

void diff_add_notes(struct diff *diff)
{
	const struct input *base = &diff->base.input, *new = &diff->new.input;

	if (diff->baseline_ns)
		note_baseline(diff);
	if (diff_has_base(diff)) {
		input_add_doubts(base, "BASE", &diff->notes);
		note_steps(diff);
	}
	input_add_doubts(new, "NEW", &diff->notes);
	if (base->host && new->host && strcmp(base->host, new->host) != 0)
		NOTE(diff, "BASE was recorded on %s, and NEW on %s.", base->host, new->host);
	note_changes(diff);
	note_contention(diff);
}
