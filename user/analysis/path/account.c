#include "analysis/path/account.h"

#include <math.h>
#include <sys/param.h>

#include "analysis/summary.h"

#define CULPRITS_WITH_DETAIL 16384UL

double shares_fraction(const struct shares *shares, enum verdict_kind kind)
{
	return shares->total_ns ? (double)shares->ns[kind] / (double)shares->total_ns : NAN;
}

void shares_add(struct shares *shares, enum verdict_kind kind, uint64_t ns)
{
	add_saturating(&shares->total_ns, ns);
	add_saturating(&shares->ns[kind], ns);
}

static void add_to_group(struct step_group *group, const struct step_account *step)
{
	if (!group->count++)
		group->start = step->start;
	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++)
		if (step->shares.ns[kind])
			shares_add(&group->shares, kind, step->shares.ns[kind]);
}

void account_init(struct account *account, struct summary *summary, bool counts_gaps)
{
	*account = (struct account){ .counts_gaps = counts_gaps,
				     .culprit_places = TABLE_OF(struct blame, uint32_t) };
	vec_for_each(op, &summary->totals.spans.ops) {
		if (!op->has_steps || !op->finished.count)
			continue;
		account->step_name = op->name;
		account->steps_per_group = howmany(op->finished.count, STEP_GROUPS);
		if (!distribution_percentile(&op->finished, 40, &account->median_from) ||
		    !distribution_percentile(&op->finished, 60, &account->median_to))
			account->median_to = UINT64_MAX;
		/* The percentiles of many steps are only that close. */
		if (op->finished.count > DISTRIBUTION_EXACT_COUNT) {
			account->median_from -= account->median_from / 200;
			add_saturating(&account->median_to, account->median_to / 200);
		}
		break;
	}
}

static struct culprit *find_or_add_culprit(struct account *account, struct blame blame)
{
	const uint32_t *known = table_get(&account->culprit_places, &blame);

	if (known)
		return &account->culprits.items[*known - 1];
	if (account->culprits.count >= CULPRITS_WITH_DETAIL)
		blame = (struct blame){ blame.kind, blame.activity,
					.makes_input = blame.makes_input,
					.subject =
						account->culprits.count < 2 * CULPRITS_WITH_DETAIL
							? blame.subject
							: 0 };

	uint32_t *place = table_put(&account->culprit_places, &blame);

	if (!*place) {
		vec_push(&account->culprits, (struct culprit){ blame });
		*place = (uint32_t)account->culprits.count;
	}
	return &account->culprits.items[*place - 1];
}

void account_add_stretch(struct account *account, const struct stretch *stretch)
{
	uint64_t ns = stretch->end - stretch->start;

	if (account->by_steps && !stretch->in_step)
		shares_add(&account->between_steps, stretch->blame.kind, ns);
	if (!stretch->is_counted)
		return;
	shares_add(&account->path, stretch->blame.kind, ns);
	if (stretch->is_handover && stretch->blame.kind == VERDICT_CPU_CONTENTION)
		add_saturating(&account->path.handover_ns, ns);
	add_saturating(&find_or_add_culprit(account, stretch->blame)->ns, ns);
}

static int slowest_first(const void *left, const void *right)
{
	const struct step_account *a = left, *b = right;

	return COMPARE(b->shares.total_ns, a->shares.total_ns) ?: COMPARE(a->start, b->start);
}

/* The ranks of a job are slow together, and would fill the list with one step. */
static struct step_account *find_twin(struct account *account, const struct step_account *step)
{
	vec_for_each(other, &account->slowest)
		if (step->is_numbered && other->is_numbered && step->number == other->number &&
		    step->thread.pid != other->thread.pid &&
		    step->start < other->start + other->shares.total_ns &&
		    other->start < step->start + step->shares.total_ns)
			return other;
	return NULL;
}

void account_add_step(struct account *account, name_id name, const struct step_account *step)
{
	uint64_t length = step->shares.total_ns;
	size_t groups = account->groups.count;

	if (name != account->step_name)
		return;
	if (length >= account->median_from && length <= account->median_to)
		add_to_group(&account->median, step);
	if (!groups || account->groups.items[groups - 1].count >= account->steps_per_group)
		vec_push(&account->groups, (struct step_group){ 0 });
	add_to_group(&account->groups.items[account->groups.count - 1], step);
	if (account->slowest.count == SLOWEST_STEPS &&
	    length <= account->slowest.items[SLOWEST_STEPS - 1].shares.total_ns)
		return;

	struct step_account *twin = find_twin(account, step);

	if (!twin)
		vec_push(&account->slowest, *step);
	else if (length > twin->shares.total_ns)
		*twin = *step;
	vec_sort(&account->slowest, slowest_first);
	account->slowest.count = MIN(account->slowest.count, SLOWEST_STEPS);
}

static int largest_first(const void *left, const void *right)
{
	const struct culprit *a = left, *b = right;

	return COMPARE(b->ns, a->ns) ?: memcmp(&a->blame, &b->blame, sizeof(a->blame));
}

void account_finish(struct account *account)
{
	table_free(&account->culprit_places);
	vec_sort(&account->culprits, largest_first);
}

void account_free(struct account *account)
{
	table_free(&account->culprit_places);
	vec_free(&account->leaders);
	vec_free(&account->culprits);
	vec_free(&account->slowest);
	vec_free(&account->groups);
}
