/* --scope: spans from another library's begin and end functions. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "scope_calls.skel.h"
#include "sources/scope_calls/decoder.h"
#include "sources/scope_calls/open_spans.h"
#include "sources/scope_calls/plan.h"

struct scope_file {
	struct scope_plan plan;
	uint32_t first_site; /* the number of its first call's site, once they are announced */
	bool announced;
};

struct scope_calls {
	struct recorder *recorder;
	struct scope_calls_bpf *bpf;
	const struct bpf_program *programs[ROLE_COUNT];
	scope_rules rules;
	file_list inspected;
	VEC(struct scope_file *) files;
	uint32_t site_count;
};

static bool requested(const struct record_options *options)
{
	return options->scope_calls.count > 0;
}

static int validate(const struct record_options *options, struct error *error)
{
	vec_for_each(text, &options->scope_calls) {
		struct scope_rule rule;
		int result = scope_rule_parse(*text, &rule, error);

		scope_rule_free(&rule);
		if (result)
			return result;
	}
	return 0;
}

static int load(struct scope_calls *self, struct error *error)
{
	bool may_sleep = recorder_features(self->recorder)->sleepable_uprobes;
	struct scope_calls_bpf *bpf = self->bpf =
		scope_calls_bpf__open_opts(recorder_open_options(self->recorder));

	if (!bpf)
		return error_set(error, errno, "cannot open the programs for --scope: %m");
	bpf_program__set_autoload(bpf->progs.scope_begin, may_sleep);
	bpf_program__set_autoload(bpf->progs.scope_begin_awake, !may_sleep);
	self->programs[ROLE_BEGIN] =
		may_sleep ? bpf->progs.scope_begin : bpf->progs.scope_begin_awake;
	self->programs[ROLE_END] = bpf->progs.scope_end;
	return recorder_load(self->recorder, bpf->obj, error);
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **context,
		   struct error *error)
{
	struct scope_calls *self = *context = xcalloc(1, sizeof(*self));

	self->recorder = recorder;
	vec_for_each(text, &options->scope_calls) {
		struct scope_rule rule;
		int result = scope_rule_parse(*text, &rule, error);

		rule.pairing = (uint32_t)self->rules.count;
		vec_push(&self->rules, rule);
		for (int role = 0; role < ROLE_COUNT && !result; role++)
			result = probe_search_expect(recorder, rule.patterns[role].library, error);
		if (result)
			return result;
	}
	return load(self, error);
}

static void *inspect(void *context, const struct mapped_file *mapped)
{
	struct scope_calls *self = context;
	struct scope_file *file = xcalloc(1, sizeof(*file));

	vec_push(&self->inspected, mapped);
	vec_push(&self->files, file);
	scope_plan_file(&self->rules, mapped, &file->plan);
	return file->plan.calls.count || file->plan.remarks.list.count ? file : NULL;
}

static int check(void *context, struct error *error)
{
	struct scope_calls *self = context;

	vec_for_each(rule, &self->rules) {
		for (int role = 0; role < ROLE_COUNT; role++)
			rule->awaited |=
				probe_search_awaits(&self->inspected, rule->patterns[role].library);

		int result = rule->awaited ? 0 : scope_rule_check(rule, &self->inspected, error);

		if (result)
			return result;
	}
	return 0;
}

static int announce_call(struct scope_calls *self, const struct mapped_file *mapped,
			 const struct planned_call *call, struct error *error)
{
	struct scope_begin_record record = {
		.header = { SOURCE_ID_SCOPE_CALLS, SCOPE_CALL_BEGIN_SITE, .time = clock_now() },
		.site = self->site_count++,
		.name_length = (uint16_t)strnlen(call->name, UINT16_MAX / 2),
		.name_arg = call->site.name.arg,
	};
	char naming[32] = "";

	if (call->role == ROLE_BEGIN)
		recorder_write(self->recorder, &record.header, sizeof(record), call->name,
			       record.name_length);
	if (call->site.name.layout != TEXT_NONE)
		snprintf(naming, sizeof(naming), " named by arg%u", record.name_arg);
	recorder_describe(self->recorder, "%s in %s %s a span%s%s", call->signature, mapped->name,
			  call->role == ROLE_BEGIN ? "begins" : "ends", naming,
			  call->stepped ? " (single-stepped)" : "");
	if (bpf_map__update_elem(self->bpf->maps.sites, &record.site, sizeof(record.site),
				 &call->site, sizeof(call->site), BPF_ANY))
		return error_set(error, errno, "cannot pass %s to the kernel: %m", call->name);
	return 0;
}

/* Tells the user, the capture and the BPF programs about a file's functions. */
static int announce(struct scope_calls *self, const struct mapped_file *mapped,
		    struct scope_file *file, struct error *error)
{
	int result = 0;

	if (file->plan.calls.count > SCOPE_SITE_LIMIT - self->site_count)
		return error_set(error, E2BIG, "--scope matches more than %d functions; narrow it",
				 SCOPE_SITE_LIMIT);
	file->first_site = self->site_count;
	for (size_t i = 0; i < file->plan.calls.count && !result; i++)
		result = announce_call(self, mapped, &file->plan.calls.items[i], error);
	remarks_report(&file->plan.remarks, self->recorder, SOURCE_ID_SCOPE_CALLS);
	file->announced = !result;
	return result;
}

/* The ENDs go first, so that no span is opened whose end would be missed. */
static int attach(void *context, struct target_process *process, const struct mapped_file *mapped,
		  void *plan, struct error *error)
{
	static const char *const purposes[] = { [ROLE_END] = "the END functions of --scope",
						[ROLE_BEGIN] = "the BEGIN functions of --scope" };
	struct scope_calls *self = context;
	struct scope_file *file = plan;
	int result = file->announced ? 0 : announce(self, mapped, file, error);

	for (enum scope_role role = ROLE_END; role < ROLE_COUNT && !result; role++) {
		VEC(struct probe_site) sites = { 0 };

		for (size_t i = 0; i < file->plan.calls.count; i++) {
			const struct planned_call *call = &file->plan.calls.items[i];

			if (call->role == role)
				vec_push(&sites, (struct probe_site){ call->offset, 0,
								      file->first_site + i });
		}

		struct probe_request request = { self->programs[role], false, sites.items,
						 sites.count, purposes[role] };

		if (sites.count)
			result = recorder_attach(self->recorder, process, mapped, &request, error);
		vec_free(&sites);
	}
	return result;
}

static void write_span(struct recorder *recorder, record_writer *write, const void *value)
{
	const struct open_span *span = value;

	write(recorder, &span->record.header, sizeof(span->record), span->name,
	      MIN(span->record.name_length, USER_TEXT_LIMIT));
}

static void save_spans(struct scope_calls *self, bool all)
{
	struct open_spans open = { SOURCE_ID_SCOPE_CALLS, self->bpf->maps.open_spans,
				   self->bpf->maps.stacks, write_span };

	open_spans_save(self->recorder, &open, all);
}

static void poll_spans(void *context, uint64_t now)
{
	save_spans(context, false);
}

static void stop(void *context, uint64_t end)
{
	struct scope_calls *self = context;
	struct error error;

	vec_for_each(rule, &self->rules)
		if (rule->awaited && scope_rule_check(rule, &self->inspected, &error))
			recorder_partial(self->recorder, SOURCE_ID_SCOPE_CALLS, "%s", error.text);
	save_spans(self, true);
}

static void destroy(void *context)
{
	struct scope_calls *self = context;

	if (!self)
		return;
	vec_for_each(rule, &self->rules)
		scope_rule_free(rule);
	vec_for_each(file, &self->files) {
		scope_plan_free(&(*file)->plan);
		free(*file);
	}
	vec_free(&self->rules);
	vec_free(&self->files);
	vec_free(&self->inspected);
	scope_calls_bpf__destroy(self->bpf);
	free(self);
}

const struct source scope_calls_source = {
	.name = "funcs",
	.id = SOURCE_ID_SCOPE_CALLS,
	.decoder = &scope_calls_decoder,
	.requested = requested,
	.validate = validate,
	.prepare = prepare,
	.inspect = inspect,
	.check = check,
	.attach = attach,
	.poll = poll_spans,
	.stop = stop,
	.destroy = destroy,
};
