#include "analysis/verdict/ranking.h"

#include "analysis/verdict/judge.h"
#include "analysis/verdict/words.h"

/* Two threads under the GIL, or a job beside a hog, lose only half of their time. */
#define TELLING_SHARE 0.3

/* The first of the kinds that count together with this one. */
static enum verdict_kind family_of(enum verdict_kind kind)
{
	if (kind == VERDICT_NETWORK_LOSS || kind == VERDICT_NETWORK_PEER)
		return VERDICT_NETWORK_BANDWIDTH;
	return kind == VERDICT_PCIE_LINK ? VERDICT_PCIE_TRANSFER : kind;
}

static bool is_hindrance(enum verdict_kind kind)
{
	return kind != VERDICT_CPU_COMPUTE && kind != VERDICT_GPU_COMPUTE && kind != VERDICT_IDLE &&
	       kind != VERDICT_UNKNOWN;
}

static struct shares by_family(const struct shares *path)
{
	struct shares families = { path->total_ns, .handover_ns = path->handover_ns };

	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++)
		add_saturating(&families.ns[family_of(kind)], path->ns[kind]);
	return families;
}

/* Handing work to a thread on an idle CPU takes time too, and shows no rival. */
static bool is_telling(const struct shares *families, enum verdict_kind kind)
{
	uint64_t excused = kind == VERDICT_CPU_CONTENTION ? families->handover_ns : 0;

	return (double)(families->ns[kind] - excused) / (double)families->total_ns >= TELLING_SHARE;
}

static enum verdict_kind choose_family(const struct shares *families)
{
	enum verdict_kind order[VERDICT_KINDS];
	size_t count = shares_order(families, order);

	for (size_t i = 0; i < count; i++)
		if (is_hindrance(order[i]) && is_telling(families, order[i]))
			return order[i];
	return count ? order[0] : VERDICT_UNKNOWN;
}

enum verdict_kind ranking_choose(const struct shares *path)
{
	struct shares families = by_family(path);
	enum verdict_kind family = choose_family(&families), order[VERDICT_KINDS];
	size_t count = shares_order(path, order);

	for (size_t i = 0; i < count; i++)
		if (family_of(order[i]) == family)
			return order[i];
	return VERDICT_UNKNOWN;
}

bool ranking_needs_gaps(const struct account *account)
{
	struct shares whole = account->path;

	if (account->between_steps.total_ns < whole.total_ns / 3)
		return false;
	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++)
		shares_add(&whole, kind, account->between_steps.ns[kind]);

	enum verdict_kind kind = ranking_choose(&whole);

	return kind != ranking_choose(&account->path) &&
	       (is_hindrance(kind) || kind == VERDICT_GPU_COMPUTE);
}

void ranking_explain(struct verdict *verdict)
{
	struct finding *primary = &verdict->primary;
	const struct finding *largest = verdict->others.items;

	if (!verdict->others.count || primary->kind == VERDICT_UNKNOWN ||
	    largest->share < primary->share + 0.005)
		return;

	struct shares families = by_family(&verdict->account.path);
	enum verdict_kind family = family_of(primary->kind);
	double together = shares_fraction(&families, family);
	const char *rival = verdict_kind_name(largest->kind);

	finding_extend_headline(primary, "; %s has more, %s", rival,
				phrase_percent(largest->share).text);
	if (together >= primary->share + 0.005)
		finding_evidence(primary, "The %s kinds count together here, and have %s.",
				 family == VERDICT_PCIE_TRANSFER ? "PCIe" : "network",
				 phrase_percent(together).text);
	if (together < largest->share)
		finding_evidence(primary,
				 "This goes before %s, as any hindrance does that has %s or more.",
				 rival, phrase_percent(TELLING_SHARE).text);
}
