#include "analysis/verdict/verdict.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "analysis/verdict/judge.h"

static const struct judge *const judges[] = { &(struct judge){ 0 } };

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

void finding_evidence(struct finding *finding, const char *format, ...)
{
	vec_push(&finding->evidence, SENTENCE_OF(format));
}

void finding_recommend(struct finding *finding, const char *format, ...)
{
	vec_push(&finding->recommendations, SENTENCE_OF(format));
}

const char *verdict_basis(const struct verdict *verdict)
{
	return verdict->account.by_steps ? "each step" : "the busiest threads' time";
}

static void settle(void *context, struct stretch *stretch)
{
	struct panel *panel = context;

	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		if (panel->selves[i] && judges[i]->settle)
			judges[i]->settle(panel->selves[i], stretch);
}

static void explain(struct panel *panel, const struct verdict *verdict, struct finding *finding)
{
	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		if (panel->selves[i] && judges[i]->explain)
			judges[i]->explain(panel->selves[i], verdict, finding);
	finding_headline(finding, "%.0f%% of %s", 100 * finding->share, verdict_basis(verdict));
}

static int largest_first(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(b->share, a->share) ?: COMPARE(a->kind, b->kind);
}

static void rank(struct verdict *verdict)
{
	const struct shares *path = &verdict->account.path;

	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++)
		if (path->ns[kind])
			vec_push(&verdict->others,
				 (struct finding){ kind, shares_fraction(path, kind) });
	vec_sort(&verdict->others, largest_first);
	if (!verdict->others.count)
		return;
	verdict->primary = verdict->others.items[0];
	memmove(verdict->others.items, verdict->others.items + 1,
		--verdict->others.count * sizeof(struct finding));
}

int verdict_compute(struct verdict *verdict, struct summary *summary, struct error *error)
{
	struct panel panel = { 0 };

	*verdict = (struct verdict){ .primary = { VERDICT_UNKNOWN, NAN },
				     .compute_to_comm_ratio = NAN,
				     .memory_transfer_pct = NAN,
				     .collective_comm_pct = NAN,
				     .overlap_pct = NAN };
	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		panel.selves[i] = judges[i]->create ? judges[i]->create(summary) : summary;

	int failure = path_walk(summary, settle, &panel, &verdict->account, error);

	for (size_t i = 0; !failure && i < ARRAY_SIZE(judges); i++)
		if (panel.selves[i] && judges[i]->finish)
			failure = judges[i]->finish(panel.selves[i], verdict, error);
	if (!failure) {
		rank(verdict);
		explain(&panel, verdict, &verdict->primary);
		vec_for_each(finding, &verdict->others)
			explain(&panel, verdict, finding);
	}
	for (size_t i = 0; i < ARRAY_SIZE(judges); i++)
		if (panel.selves[i] && judges[i]->destroy)
			judges[i]->destroy(panel.selves[i]);
	return failure;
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
	account_free(&verdict->account);
}
