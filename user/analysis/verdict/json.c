#include "analysis/verdict/json.h"

#include "analysis/verdict/slow_steps.h"
#include "analysis/verdict/words.h"

static void print_sentences(struct json_printer *json, const char *key, const sentence_list *list)
{
	json_print_open(json, key, '[');
	vec_for_each(text, list)
		json_print_text(json, NULL, *text);
	json_print_close(json, ']');
}

static void print_finding(struct json_printer *json, const char *name_key,
			  const struct finding *finding)
{
	json_print_text(json, name_key, verdict_kind_name(finding->kind));
	json_print_double(json, "share", finding->share);
	json_print_text(json, "headline", finding->headline);
	print_sentences(json, "evidence", &finding->evidence);
	print_sentences(json, "recommendations", &finding->recommendations);
}

static void print_times(struct json_printer *json, const struct shares *shares)
{
	enum verdict_kind kinds[VERDICT_KINDS];
	size_t count = shares_order(shares, kinds);

	json_print_uint(json, "total_ns", shares->total_ns);
	json_print_open(json, "by_cause_ns", '{');
	for (size_t i = 0; i < count; i++)
		json_print_uint(json, verdict_kind_name(kinds[i]), shares->ns[kinds[i]]);
	json_print_close(json, '}');
}

static void print_shares(struct json_printer *json, const char *key, bool known,
			 const struct shares *shares)
{
	if (!known) {
		json_print_null(json, key);
		return;
	}
	json_print_open(json, key, '{');
	print_times(json, shares);
	json_print_close(json, '}');
}

static void print_leaders(struct json_printer *json, const struct summary *summary)
{
	json_print_open(json, "leading_threads", '[');
	vec_for_each(leader, &summary->verdict.account.leaders) {
		name_id name = timeline_thread(summary->timeline, leader->pid, leader->tid)->name;

		json_print_open(json, NULL, '{');
		json_print_uint(json, "pid", leader->pid);
		json_print_uint(json, "tid", leader->tid);
		json_print_text(json, "name", name ? timeline_text(summary->timeline, name) : NULL);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
}

static void print_slowest(struct json_printer *json, const struct summary *summary)
{
	const struct account *account = &summary->verdict.account;

	json_print_open(json, "slowest_steps", '[');
	vec_for_each(step, &account->slowest) {
		char *explanation = slow_step_explain(account, step);

		json_print_open(json, NULL, '{');
		if (step->is_numbered)
			json_print_int(json, "step_num", step->number);
		else
			json_print_null(json, "step_num");
		json_print_uint(json, "pid", step->thread.pid);
		json_print_uint(json, "tid", step->thread.tid);
		json_print_uint(json, "offset_ns", step->start - summary->info->start);
		print_times(json, &step->shares);
		json_print_text(json, "explanation", explanation);
		json_print_close(json, '}');
		free(explanation);
	}
	json_print_close(json, ']');
}

void verdict_print_json(struct json_printer *json, const char *key, const struct summary *summary)
{
	const struct verdict *verdict = &summary->verdict;
	const struct account *account = &verdict->account;
	const char *basis = account->counts_gaps ? "steps_and_gaps"
			    : account->by_steps  ? "steps"
						 : "threads";
	struct shares median = median_step(account);

	json_print_open(json, key, '{');
	print_finding(json, "primary", &verdict->primary);
	json_print_open(json, "others", '[');
	vec_for_each(other, &verdict->others) {
		json_print_open(json, NULL, '{');
		print_finding(json, "name", other);
		json_print_close(json, '}');
	}
	json_print_close(json, ']');
	json_print_double(json, "compute_to_comm_ratio", verdict->compute_to_comm_ratio);
	json_print_double(json, "memory_transfer_pct", verdict->memory_transfer_pct);
	json_print_double(json, "collective_comm_pct", verdict->collective_comm_pct);
	json_print_double(json, "overlap_pct", verdict->overlap_pct);
	print_shares(json, "gpu_idle", verdict->gpu_idle_measured, &verdict->gpu_idle);
	json_print_text(json, "basis", account->path.total_ns ? basis : NULL);
	print_leaders(json, summary);
	print_shares(json, "path", account->path.total_ns != 0, &account->path);
	print_shares(json, "between_steps", account->by_steps, &account->between_steps);
	print_shares(json, "before_steps", account->by_steps, &account->before_steps);
	print_shares(json, "median_step", median.total_ns != 0, &median);
	print_slowest(json, summary);
	json_print_close(json, '}');
}
