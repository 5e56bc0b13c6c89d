/* The onnxruntime source. It loads nothing until a target has the library. */
#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "bpf/onnxruntime.h"
#include "onnxruntime.skel.h"
#include "record/tap.h"
#include "sources/dormant.h"
#include "sources/onnxruntime/decoder.h"
#include "sources/onnxruntime/plan.h"

#define UNKNOWN_LAYOUT                                                                             \
	"a build of ONNX Runtime keeps its nodes in a way that ebprof does not know, so they are " \
	"counted as lost; it knows 1.17 to 1.32"
#define SOME_UNKNOWN                                                                              \
	"some nodes are counted as lost: their memory could not be read, or their build of ONNX " \
	"Runtime is not one that ebprof knows"

struct ort {
	struct recorder *recorder;
	struct dormant dormant;
	VEC(struct ort_plan *) plans;
	struct onnxruntime_bpf *bpf;
	struct bpf_program *on_entry;
};

static int load(void *self, struct error *error)
{
	struct ort *ort = self;

	ort->bpf = onnxruntime_bpf__open_opts(recorder_open_options(ort->recorder));
	if (!ort->bpf)
		return error_set(error, errno, "cannot open the BPF programs for ONNX Runtime: %s",
				 strerror(errno));

	struct bpf_program *entries[] = { ort->bpf->progs.on_entry_awake,
					  ort->bpf->progs.on_entry };
	bool may_sleep = recorder_features(ort->recorder)->sleepable_uprobes;

	ort->on_entry = entries[may_sleep];
	bpf_program__set_autoload(entries[!may_sleep], false);
	return recorder_load(ort->recorder, ort->bpf->obj, error);
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct ort *ort = *self = xcalloc(1, sizeof(*ort));

	ort->recorder = recorder;
	ort->dormant = (struct dormant){ recorder, options, SOURCE_ID_ONNXRUNTIME, load, ort };
	return dormant_prepare(&ort->dormant, error);
}

static void *inspect(void *self, const struct mapped_file *file)
{
	struct ort *ort = self;
	struct ort_plan *plan = ort_plan_new(file);

	if (plan)
		vec_push(&ort->plans, plan);
	return plan;
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *context, struct error *error)
{
	struct ort *ort = self;
	const struct ort_plan *plan = context;
	const char *problem = plan->problem ?: exit_probes_problem(&plan->probes, process, file);

	if (!dormant_admit(&ort->dormant, file, problem))
		return 0;
	if (plan->probes.stepped)
		recorder_note(ort->recorder, SOURCE_ID_ONNXRUNTIME,
			      "%u of the probes in %s must be single-stepped, which costs more",
			      plan->probes.stepped, file->name);
	return exit_probes_attach(&plan->probes,
				  (struct exit_programs){ ort->on_entry, ort->bpf->progs.on_exit,
							  "ONNX Runtime's runs and nodes" },
				  ort->recorder, process, file, error);
}

static void write_open_calls(struct ort *ort, record_writer *write)
{
	struct ort_thread *thread = xcalloc(1, sizeof(*thread));
	int map = bpf_map__fd(ort->bpf->maps.threads);
	struct ort_thread_key key;

	for (void *at = NULL; bpf_map_get_next_key(map, at, &key) == 0; at = &key) {
		if (bpf_map_lookup_elem(map, &key, thread) != 0)
			continue;
		for (size_t i = 0; i < thread->depth && i < ORT_MAX_DEPTH; i++) {
			const struct ort_frame *frame = &thread->frames[i];

			if (frame->span.header.kind)
				write(ort->recorder, &frame->span.header, sizeof(frame->span),
				      frame->text, ort_text_size(&frame->span));
		}
	}
	free(thread);
}

static void poll_calls(void *self, uint64_t now)
{
	struct ort *ort = self;

	if (ort->dormant.has_admitted && recorder_wants_open_spans(ort->recorder))
		write_open_calls(ort, recorder_write_open);
}

static void stop(void *self, uint64_t end)
{
	struct ort *ort = self;

	dormant_explain(&ort->dormant);
	if (!ort->dormant.has_admitted)
		return;
	write_open_calls(ort, recorder_write);
	if (ort->bpf->bss->saw_unknown_node && ort->bpf->bss->saw_known_node)
		recorder_partial(ort->recorder, SOURCE_ID_ONNXRUNTIME, SOME_UNKNOWN);
	else if (ort->bpf->bss->saw_unknown_node)
		recorder_unavailable(ort->recorder, SOURCE_ID_ONNXRUNTIME, UNKNOWN_LAYOUT);
}

static void destroy(void *self)
{
	struct ort *ort = self;

	onnxruntime_bpf__destroy(ort->bpf);
	vec_for_each(plan, &ort->plans)
		ort_plan_free(*plan);
	vec_free(&ort->plans);
	free(ort);
}

const struct source onnxruntime_source = {
	.name = "onnxruntime",
	.id = SOURCE_ID_ONNXRUNTIME,
	.decoder = &onnxruntime_decoder,
	.dormant = true,
	.prepare = prepare,
	.inspect = inspect,
	.attach = attach,
	.poll = poll_calls,
	.stop = stop,
	.destroy = destroy,
};
