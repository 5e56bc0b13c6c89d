/* Whether one step or operation changed by more than the threshold and the noise. */
#include <math.h>

#include "analysis/compare/diff.h"

/*
 * Two runs of one program differ by more than either shows, through the layout of memory, the
 * clock rate and neighbours. This is allowed for the whole, and more for a part, as if parts were
 * independent. It is more again for what ran too seldom to warm up.
 */
#define BETWEEN_RUNS 0.03
#define BETWEEN_COLD_RUNS 0.15
/* Of the whole. Any one call may meet a page fault, a collection or a timer. */
#define ONE_MISHAP 0.05
/* Many traces are rounded to this, so calls that look alike may differ by as much. */
#define GRAIN_NS 1000

struct trial {
	enum method method;
	struct estimate base, new;
	double noise_ns;
	double scatter_ns; /* a change past this would show in any one call or step */
	int direction;     /* 1 or -1 past the threshold, and else 0 */
	bool beyond_noise; /* and past the threshold */
};

static int direction_of(const struct diff *diff, double base_ns, double new_ns)
{
	return 100 * fabs(new_ns - base_ns) > diff->threshold_pct * base_ns
		       ? COMPARE(new_ns, base_ns)
		       : 0;
}

static double scatter_of(const struct diff *diff, const struct change *change,
			 const struct trial *trial, const struct confidence *confidence)
{
	double grain = GRAIN_NS * fmax(change->base.calls_per_step, 1);

	if (diff->is_exact)
		return grain;
	return fmax(scatter_between(&trial->base, &trial->new, confidence), grain);
}

static struct trial try_estimates(const struct diff *diff, const struct change *change,
				  enum method method, const struct confidence *confidence)
{
	struct slices base = run_op_slices(&diff->base, change->base.op, change->per_step);
	struct slices new = run_op_slices(&diff->new, change->new.op, change->per_step);
	double between_runs = 0;

	if (method == METHOD_UNCONTENDED) {
		slices_remove_queueing(&base);
		slices_remove_queueing(&new);
	}

	struct trial trial = { method, (method ? estimate_trimmed : estimate_mean)(&base),
			       (method ? estimate_trimmed : estimate_mean)(&new) };

	if (change->has_baseline) {
		trial.base = (struct estimate){ .ns = (double)diff->baseline_ns, .slices = 2 };
	} else {
		bool cold = !change->is_step && (trial.base.assumed > 0 || trial.new.assumed > 0);
		double whole = change->is_step ? 0 : 1 / change->weight;

		if (method == METHOD_MEAN)
			estimates_pair(&base, &new, &trial.base, &trial.new);
		between_runs = (cold ? BETWEEN_COLD_RUNS : BETWEEN_RUNS) *
			       sqrt(trial.base.ns * fmax(whole, trial.base.ns));
		between_runs = fmax(between_runs, cold ? ONE_MISHAP * whole : 0);
	}
	trial.scatter_ns = scatter_of(diff, change, &trial, confidence);
	/* Allowances are guesses, and steady runs show that they are too wide. */
	trial.noise_ns =
		fmin(hypot(noise_between(&trial.base, &trial.new, confidence), between_runs),
		     trial.scatter_ns);
	trial.direction = direction_of(diff, trial.base.ns, trial.new.ns);
	trial.beyond_noise = trial.direction && fabs(trial.new.ns - trial.base.ns) > trial.noise_ns;
	return trial;
}

/*
 * Trimming takes a rare slow step out of short slices but not out of long ones, so where their
 * lengths differ it needs the mean's agreement.
 */
static bool is_better(const struct trial *trial, const struct trial *best, int mean_direction)
{
	double sizes = trial->new.slice_size / trial->base.slice_size;

	if (trial->direction && trial->direction != mean_direction &&
	    (sizes < 0.66 || sizes > 1.5) && trial->base.slice_size > 0)
		return false;
	return !best->beyond_noise && (trial->beyond_noise || trial->noise_ns < best->noise_ns / 2);
}

static double queued_ns(const struct measured_run *run, const struct run_op *op, bool per_step)
{
	struct slices slices = run_op_slices(run, op, per_step);
	struct slice total = slices_total(&slices);

	return total.queued_ns / total.count;
}

/*
 * Work that runs until a set time does less when it must queue, so a busy base would look fast.
 * Fixed work is told by getting steadier without the waits.
 */
static bool may_be_by_the_clock(const struct trial *uncontended, const struct trial *mean)
{
	return uncontended->direction > 0 && mean->direction <= 0 &&
	       uncontended->base.error > mean->base.error / 2;
}

/*
 * The mean sees a fault in every tenth step. The trimmed mean sees past a warm-up or a stall, and
 * the uncontended one past a busy machine.
 */
void change_compare(const struct diff *diff, struct change *change,
		    const struct confidence *confidence)
{
	struct trial mean = try_estimates(diff, change, METHOD_MEAN, confidence), best = mean;
	struct trial other = try_estimates(diff, change, METHOD_TRIMMED, confidence);

	if (is_better(&other, &best, mean.direction))
		best = other;
	if (!change->has_baseline && diff->base.has_states && diff->new.has_states) {
		double base = queued_ns(&diff->base, change->base.op, change->per_step);
		double new = queued_ns(&diff->new, change->new.op, change->per_step);

		change->more_queued_ns = new - base;
		other = try_estimates(diff, change, METHOD_UNCONTENDED, confidence);
		/* The mean would agree, but for the waits. */
		if (!may_be_by_the_clock(&other, &mean) &&
		    is_better(&other, &best,
			      direction_of(diff, mean.base.ns - base, mean.new.ns - new)))
			best = other;
	}
	change->method = best.method;
	change->base.ns = best.base.ns;
	change->new.ns = best.new.ns;
	change->noise_ns = best.noise_ns;
	change->noise_assumed =
		(best.base.assumed > 0 || best.new.assumed > 0) && best.noise_ns < best.scatter_ns;
	change->is_plain = best.new.ns - best.base.ns > best.scatter_ns;
	if (best.beyond_noise && (best.direction > 0 || mean.direction <= 0))
		change->status = best.direction > 0 ? CHANGE_GREW : CHANGE_SHRANK;
	else if (best.direction || mean.direction > 0)
		change->status = CHANGE_UNCLEAR;
	else
		change->status = CHANGE_SAME;
}
