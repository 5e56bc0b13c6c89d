/* The verdict, and the steps' time by what held them back. */
#include "analysis/html/budget.h"
#include "analysis/html/parts.h"
#include "analysis/verdict/slow_steps.h"

/* Of each list of a finding that is not the primary one. */
#define LESSER_BUDGET (3 * KB)

void html_write_sentences(struct writer *out, const char *key, const sentence_list *sentences,
			  size_t budget)
{
	struct data_list list = data_list_open(out, key, NULL, budget);

	vec_for_each(sentence, sentences) {
		data_text(out, NULL, *sentence);
		if (!data_list_keep(&list))
			break;
	}
	data_list_close(&list, sentences->count);
}

static void write_finding(struct writer *out, const char *key, const struct finding *finding,
			  size_t budget)
{
	data_open(out, key, '{');
	data_text(out, "kind", verdict_kind_name(finding->kind));
	data_double(out, "share", finding->share);
	data_text(out, "headline", finding->headline);
	html_write_sentences(out, "evidence", &finding->evidence, budget);
	html_write_sentences(out, "recommendations", &finding->recommendations, budget);
	data_close(out, '}');
}

static void write_shares(struct writer *out, const char *key, const struct shares *shares)
{
	data_open(out, key, '[');
	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++)
		data_uint(out, NULL, shares->ns[kind]);
	data_close(out, ']');
}

static void write_group(const struct summary *summary, struct writer *out, const char *key,
			const struct step_group *group)
{
	data_open(out, key, '[');
	data_uint(out, NULL, page_time(summary, group->start));
	data_uint(out, NULL, group->count);
	write_shares(out, NULL, &group->shares);
	data_close(out, ']');
}

static void write_account(const struct summary *summary, struct writer *out)
{
	const struct account *account = &summary->verdict.account;

	data_open(out, "account", '{');
	data_open(out, "kinds", '[');
	for (enum verdict_kind kind = 0; kind < VERDICT_KINDS; kind++)
		data_text(out, NULL, verdict_kind_name(kind));
	data_close(out, ']');
	data_bool(out, "by_steps", account->by_steps);
	data_bool(out, "counts_gaps", account->counts_gaps);
	data_uint(out, "step_origin", summary->info->step_origin);
	data_name(out, "step_name", text_or_null(summary, account->step_name), TITLE_WIDTH);
	write_shares(out, "path", &account->path);
	write_shares(out, "between_steps", &account->between_steps);
	write_group(summary, out, "median", &account->median);
	data_open(out, "slowest", '[');
	vec_for_each(step, &account->slowest) {
		char *explanation = slow_step_explain(account, step);

		data_open(out, NULL, '{');
		if (step->is_numbered)
			data_int(out, "number", step->number);
		data_uint(out, "start", page_time(summary, step->start));
		write_shares(out, "ns", &step->shares);
		data_text(out, "explanation", explanation);
		free(explanation);
		data_close(out, '}');
	}
	data_close(out, ']');

	struct data_list list = data_list_open(out, "groups", "start count ns", BUDGET_STEPS);

	vec_for_each(group, &account->groups) {
		write_group(summary, out, NULL, group);
		if (!data_list_keep(&list))
			break;
	}
	data_list_close(&list, account->groups.count);
	data_close(out, '}');
}

void html_write_verdict(struct summary *summary, struct writer *out)
{
	const struct verdict *verdict = &summary->verdict;

	data_open(out, "verdict", '{');
	write_finding(out, "primary", &verdict->primary, BUDGET_PRIMARY);

	struct data_list list = data_list_open(out, "others", NULL, BUDGET_OTHERS);

	vec_for_each(finding, &verdict->others) {
		write_finding(out, NULL, finding, LESSER_BUDGET);
		if (!data_list_keep(&list))
			break;
	}
	data_list_close(&list, verdict->others.count);
	data_double(out, "compute_to_comm_ratio", verdict->compute_to_comm_ratio);
	data_double(out, "memory_transfer_pct", verdict->memory_transfer_pct);
	data_double(out, "collective_comm_pct", verdict->collective_comm_pct);
	data_double(out, "overlap_pct", verdict->overlap_pct);
	if (verdict->gpu_idle_measured)
		write_shares(out, "gpu_idle", &verdict->gpu_idle);
	data_close(out, '}');
	write_account(summary, out);
}
