/* The source behind --func, which times the functions of a program that was not built for it. */
#include <errno.h>
#include <string.h>

#include "funcs.skel.h"
#include "record/groups.h"
#include "sources/funcs/decode.h"
#include "sources/funcs/open_calls.h"
#include "sources/funcs/probes.h"

struct funcs {
	struct probes probes;
	struct funcs_bpf *bpf;
	VEC(const struct file_plan *)
	unnamed; /* whose functions' names are not in the capture yet */
	VEC(const struct file_plan *) undescribed; /* likewise, their traits */
	bool started;
};

static bool requested(const struct record_options *options)
{
	return options->funcs.count;
}

static int validate(const struct record_options *options, struct error *error)
{
	struct selection *selection;
	int failure = selection_new(&options->funcs, &selection, error);

	selection_free(selection);
	return failure;
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct funcs *funcs = *self = xcalloc(1, sizeof(*funcs));
	struct probes *probes = &funcs->probes;

	funcs->bpf = funcs_bpf__open_opts(recorder_open_options(recorder));
	if (!funcs->bpf)
		return error_set(error, errno, "cannot open the BPF programs for --func: %s",
				 strerror(errno));
	*probes = (struct probes){ .recorder = recorder,
				   .on_site = funcs->bpf->progs.on_site,
				   .on_return = funcs->bpf->progs.on_return,
				   .return_filtering = hazards_test_return_filtering(),
				   .any_process = options->all || target_is_group(options) };
	return selection_new(&options->funcs, &probes->selection, error) ?:
	       selection_expect_files(probes->selection, recorder, error) ?:
	       recorder_load(recorder, funcs->bpf->obj, error);
}

static void write_names(struct funcs *funcs)
{
	vec_for_each(plan, &funcs->unnamed) {
		vec_for_each(function, &(*plan)->functions) {
			struct funcs_name name = { { SOURCE_ID_FUNCS, FUNCS_NAME },
						   function->id,
						   strnlen(function->name, FUNCS_LONGEST_NAME) };

			if (!function->problem)
				recorder_write(funcs->probes.recorder, &name.header, sizeof(name),
					       function->name, name.length);
		}
	}
	funcs->unnamed.count = 0;
}

static void write_traits(struct funcs *funcs)
{
	vec_for_each(plan, &funcs->undescribed) {
		vec_for_each(function, &(*plan)->functions) {
			struct funcs_traits record = { { SOURCE_ID_FUNCS, FUNCS_TRAITS },
						       function->id,
						       (*plan)->go ? FUNCS_IN_GO : 0 };

			if (function->problem)
				continue;
			if (function->steps_inside)
				record.traits |= FUNCS_STEPS_INSIDE;
			recorder_write(funcs->probes.recorder, &record.header, sizeof(record), NULL,
				       0);
		}
	}
	funcs->undescribed.count = 0;
}

static void *inspect(void *self, const struct mapped_file *file)
{
	struct funcs *funcs = self;
	struct file_plan *plan = selection_plan(funcs->probes.selection, file);

	vec_push(&funcs->unnamed, plan);
	if (funcs->started)
		write_names(funcs);
	return plan->functions.count || plan->landmarks.count ? plan : NULL;
}

static int check(void *self, struct error *error)
{
	struct funcs *funcs = self;

	return selection_check(funcs->probes.selection, error);
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	struct funcs *funcs = self;
	struct file_plan *file_plan = plan;
	int failure = probes_attach(&funcs->probes, process, file_plan, error);

	if (!file_plan->attached)
		vec_push(&funcs->undescribed, file_plan);
	file_plan->attached = true;
	if (funcs->started)
		write_traits(funcs);
	return failure;
}

static void forget(void *self, pid_t pid)
{
	struct funcs *funcs = self;

	if (funcs->started && funcs->bpf->bss->ever_parked)
		open_calls_drain_parked(funcs->probes.recorder, funcs->bpf->maps.parked, pid);
}

static void start(void *self, uint64_t now)
{
	struct funcs *funcs = self;

	funcs->started = true;
	write_names(funcs);
	write_traits(funcs);
}

static void poll_calls(void *self, uint64_t now)
{
	struct funcs *funcs = self;

	if (recorder_wants_open_spans(funcs->probes.recorder))
		open_calls_write_stacks(funcs->probes.recorder, funcs->bpf->maps.threads,
					recorder_write_open);
}

static void stop(void *self, uint64_t end)
{
	struct funcs *funcs = self;

	open_calls_write_stacks(funcs->probes.recorder, funcs->bpf->maps.threads, recorder_write);
	open_calls_drain_parked(funcs->probes.recorder, funcs->bpf->maps.parked, 0);
	selection_report_unmatched(funcs->probes.selection, funcs->probes.recorder);
	funcs->started = false;
}

static void destroy(void *self)
{
	struct funcs *funcs = self;

	if (!funcs)
		return;
	funcs_bpf__destroy(funcs->bpf);
	selection_free(funcs->probes.selection);
	vec_free(&funcs->unnamed);
	vec_free(&funcs->undescribed);
	free(funcs);
}

const struct source funcs_source = {
	.name = "funcs",
	.id = SOURCE_ID_FUNCS,
	.decoder = &funcs_decoder,
	.requested = requested,
	.validate = validate,
	.prepare = prepare,
	.inspect = inspect,
	.check = check,
	.attach = attach,
	.forget = forget,
	.start = start,
	.poll = poll_calls,
	.stop = stop,
	.destroy = destroy,
};
