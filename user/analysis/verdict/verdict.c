#include "analysis/verdict/verdict.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "analysis/path/leaders.h"
#include "analysis/ranks/judge.h"
#include "analysis/verdict/doubts.h"
#include "analysis/verdict/gpu/gpu.h"
#include "analysis/verdict/host.h"
#include "analysis/verdict/network/network.h"
#include "analysis/verdict/pcie.h"
#include "analysis/verdict/ranking.h"
#include "analysis/verdict/words.h"

static const struct judge *const judges[] = { &gpu_judge, &ranks_judge, &network_judge, &host_judge,
					      &pcie_judge };

struct panel {
	void *selves[ARRAY_SIZE(judges)];
};

static char *sentence(const char *format, va_list args) __attribute__((format(printf, 1, 0)));
static char *sentence(const char *format, va_list args)
{
	char text[2048];

	vsnprintf(text, sizeof(text), format, args);
	return xstrdup(text);
}

#define SENTENCE_OF(format)                            \
	({                                             \
		va_list args_;                         \
		va_start(args_, format);               \
		char *text_ = sentence(format, args_); \
		va_end(args_);                         \
		text_;                                 \
	})

void finding_headline(struct finding *finding, const char *format, ...)
{
	finding->headline = finding->headline ?: SENTENCE_OF(format);
}

void finding_extend_headline(struct finding *finding, const char *format, ...)
{
	char *clause = SENTENCE_OF(format), *start = finding->headline;

	finding->headline = xasprintf("%s%s", start ?: "", clause);
	free(start);
	free(clause);
}

void finding_evidence(struct finding *finding, const char *format, ...)
{
	vec_push(&finding->evidence, SENTENCE_OF(format));
}

void finding_recommend(struct finding *finding, const char *format, ...)
{
	vec_push(&finding->recommendations, SENTENCE_OF(format));
}

static char *describe_basis(const struct summary *summary, const struct account *account)
{
	if (account->by_steps)
		return xstrdup(account->counts_gaps ? "the time in and between steps"
						    : "each step");
	if (account->leaders.count == 1)
		return xasprintf("the time of %s",
				 phrase_thread(summary, account->leaders.items[0]).text);
	return xasprintf("the time of the %zu %s", account->leaders.count,
			 leaders_lack_whole_step(summary) ? "stepping threads" : "busiest threads");
}

static void settle(void *context, struct stretch *stretch)
{
	struct panel *panel = context;

	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		if (panel->selves[i] && judges[i]->settle)
			judges[i]->settle(panel->selves[i], stretch);
	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		if (panel->selves[i] && judges[i]->review)
			judges[i]->review(panel->selves[i], stretch);
	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		if (panel->selves[i] && judges[i]->count)
			judges[i]->count(panel->selves[i], stretch);
}

static void explain(struct panel *panel, const struct summary *summary,
		    const struct verdict *verdict, struct finding *finding)
{
	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		if (panel->selves[i] && judges[i]->explain)
			judges[i]->explain(panel->selves[i], verdict, finding);
	if (finding->kind == VERDICT_UNKNOWN && !finding->headline)
		doubts_explain_unknown(summary, verdict, finding);
}

static void conclude(struct panel *panel, const struct summary *summary, struct verdict *verdict)
{
	const struct shares *path = &verdict->account.path;
	struct finding *primary = &verdict->primary;
	enum verdict_kind kinds[VERDICT_KINDS];
	size_t count = shares_order(path, kinds);
	bool is_refused = doubts_refuse(summary, verdict, primary);

	primary->kind = is_refused ? VERDICT_UNKNOWN : ranking_choose(path);
	for (size_t i = 0; i < count; i++) {
		double share = shares_fraction(path, kinds[i]);

		if (kinds[i] == primary->kind)
			primary->share = share;
		else
			vec_push(&verdict->others, (struct finding){ kinds[i], share });
	}
	if (!is_refused)
		explain(panel, summary, verdict, primary);
	vec_for_each(finding, &verdict->others)
		explain(panel, summary, verdict, finding);
	if (!is_refused)
		ranks_name_late(summary, primary);
	host_name_hang(summary, primary);
	ranking_explain(verdict);
	doubts_add(summary, verdict);
}

static int hold_trial(struct verdict *verdict, struct summary *summary, bool counts_gaps,
		      struct error *error)
{
	struct panel panel = { 0 };

	*verdict = (struct verdict){ .primary = { VERDICT_UNKNOWN, NAN },
				     .compute_to_comm_ratio = NAN,
				     .memory_transfer_pct = NAN,
				     .collective_comm_pct = NAN,
				     .overlap_pct = NAN };
	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		panel.selves[i] = judges[i]->create ? judges[i]->create(summary) : summary;
	account_init(&verdict->account, summary, counts_gaps);

	int failure = path_walk(summary, settle, &panel, &verdict->account, error);

	verdict->basis = describe_basis(summary, &verdict->account);
	for (size_t i = 0; !failure && i < ARRAY_SIZE(judges); i++)
		if (panel.selves[i] && judges[i]->finish)
			failure = judges[i]->finish(panel.selves[i], verdict, error);
	if (!failure)
		conclude(&panel, summary, verdict);
	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		if (panel.selves[i] && judges[i]->destroy)
			judges[i]->destroy(panel.selves[i]);
	return failure;
}

int verdict_compute(struct verdict *verdict, struct summary *summary, struct error *error)
{
	int failure = hold_trial(verdict, summary, false, error);

	if (!failure && lineup_acquit(summary->lineup)) {
		verdict_free(verdict);
		failure = hold_trial(verdict, summary, false, error);
	}
	if (failure || !ranking_needs_gaps(&verdict->account))
		return failure;
	verdict_free(verdict);
	return hold_trial(verdict, summary, true, error);
}

static void free_sentences(sentence_list *list)
{
	vec_for_each(text, list)
		free(*text);
	vec_free(list);
}

static void free_finding(struct finding *finding)
{
	free(finding->headline);
	free_sentences(&finding->evidence);
	free_sentences(&finding->recommendations);
}

void verdict_free(struct verdict *verdict)
{
	free_finding(&verdict->primary);
	vec_for_each(finding, &verdict->others)
		free_finding(finding);
	vec_free(&verdict->others);
	free(verdict->basis);
	account_free(&verdict->account);
}
