/* The cuda, hip and nccl sources. Each loads nothing until a target has its library. */
#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/units.h"
#include "gpu/calls/decoder.h"
#include "gpu/calls/kernel_names.h"
#include "gpu/calls/probes.h"
#include "gpu_calls.skel.h"
#include "record/selection.h"
#include "sources/table.h"

/* A younger call is likely to end before a capture could be cut off. */
#define AGE_TO_SAVE (100 * NS_PER_MS)
/* As single links, they take several seconds to close. */
#define MANY_PROBES 100

struct calls {
	const struct record_options *options;
	struct call_probes probes;
	struct kernel_names names;
	VEC(struct catalog *) catalogs;
	struct surveys surveys; /* those of the cuda source serve the others too */
	bool awake, told_of_hidden_runtime, told_of_lost_handles;
	struct gpu_calls_bpf *bpf;
	int load_failure; /* with `load_error` */
	struct error load_error;
};

static int load(struct calls *calls, struct error *error)
{
	struct recorder *recorder = calls->probes.recorder;
	struct gpu_calls_bpf *bpf = gpu_calls_bpf__open_opts(recorder_open_options(recorder));
	bool may_sleep = recorder_features(recorder)->sleepable_uprobes;

	calls->bpf = bpf;
	if (!bpf)
		return error_set(error, errno, "cannot open the BPF programs for GPU calls: %s",
				 strerror(errno));
	bpf->rodata->source = calls->probes.source;
	bpf->rodata->can_find_mappings =
		libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_find_vma, NULL) == 1;
	if (calls->probes.source == SOURCE_ID_NCCL)
		bpf_map__set_max_entries(bpf->maps.kernels, 1);
	bpf_program__set_autoattach(bpf->progs.on_thread_exit, false);
	bpf_program__set_autoattach(bpf->progs.on_exec, false);
	bpf_program__set_autoload(may_sleep ? bpf->progs.on_entry_awake : bpf->progs.on_entry,
				  false);
	bpf_program__set_autoload(may_sleep ? bpf->progs.on_end_awake : bpf->progs.on_end, false);
	calls->probes.on_entry = may_sleep ? bpf->progs.on_entry : bpf->progs.on_entry_awake;
	calls->probes.on_end = may_sleep ? bpf->progs.on_end : bpf->progs.on_end_awake;
	calls->probes.return_filtering = hazards_test_return_filtering();
	return recorder_load(recorder, bpf->obj, error) ?:
	       recorder_attach_in_kernel(recorder, bpf->progs.on_thread_exit, error) ?:
	       recorder_attach_in_kernel(recorder, bpf->progs.on_exec, error);
}

static bool is_loaded(const struct calls *calls)
{
	return calls->bpf && !calls->load_failure;
}

static int prepare(enum source_id source, struct recorder *recorder,
		   const struct record_options *options, void **self, struct error *error)
{
	struct calls *calls = *self = xcalloc(1, sizeof(*calls));

	*calls = (struct calls){ options, { recorder, source }, { recorder, source } };
	/* The doctor asks whether it would work. */
	return options->quiet ? load(calls, error) : 0;
}

static void *inspect(void *self, const struct mapped_file *file)
{
	struct calls *calls = self;
	struct calls *first = recorder_source(calls->probes.recorder, SOURCE_ID_CUDA) ?: calls;
	struct catalog *catalog = call_catalog_new(file, calls->probes.source, &first->surveys);

	kernel_names_add_file(&calls->names, file);
	if (catalog)
		vec_push(&calls->catalogs, catalog);
	return catalog;
}

static void wake(struct calls *calls)
{
	struct recorder *recorder = calls->probes.recorder;

	calls->awake = true;
	recorder_wake(recorder, calls->probes.source);
	if (calls->probes.source == SOURCE_ID_CUDA && !recorder_wants(recorder, SOURCE_ID_CUPTI))
		recorder_note(recorder, SOURCE_ID_CUDA,
			      "these are the host's calls, and --gpu shows the GPU's own work");
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *plan, struct error *error)
{
	struct calls *calls = self;
	struct catalog *catalog = plan;

	if (!calls->awake)
		wake(calls);
	if (catalog->hidden_runtime && !calls->told_of_hidden_runtime) {
		recorder_note(calls->probes.recorder, SOURCE_ID_CUDA,
			      "files with a stripped runtime of their own, such as %s, show only "
			      "their calls to the driver",
			      file->name);
		calls->told_of_hidden_runtime = true;
	}
	if (!catalog->functions.count)
		return 0;
	if (!calls->bpf && !calls->load_failure)
		calls->load_failure = load(calls, &calls->load_error);
	if (calls->load_failure) {
		*error = calls->load_error;
		return calls->load_failure;
	}
	return call_probes_attach(&calls->probes, process, catalog, error);
}

/* False unless the thread is in a call, and was still in it once that had been read. */
static bool read_open_call(int map, uint32_t thread, struct gpu_frame *frame)
{
	struct gpu_frame again;

	return bpf_map_lookup_elem(map, &thread, frame) == 0 && frame->address &&
	       !frame->site.untimed && !frame->site.changes_handles &&
	       bpf_map_lookup_elem(map, &thread, &again) == 0 && again.address &&
	       again.call.header.time == frame->call.header.time;
}

static void write_open_calls(struct calls *calls, uint64_t now, uint64_t least_age)
{
	int map = bpf_map__fd(calls->bpf->maps.frames);
	/* A walk starts again when the thread that it is at exits. */
	size_t steps = 4 * (size_t)bpf_map__max_entries(calls->bpf->maps.frames);
	struct gpu_frame frame;
	struct gpu_call *call = &frame.call;
	uint32_t thread;

	for (void *at = NULL; steps-- && bpf_map_get_next_key(map, at, &thread) == 0;
	     at = &thread) {
		if (!read_open_call(map, thread, &frame) || call->header.time + least_age > now)
			continue;
		call->header.kind = GPU_CALLS_OPEN;
		call->duration = now - call->header.time;
		recorder_write(calls->probes.recorder, &call->header, sizeof(*call), frame.words,
			       (call->arguments + call->fields) * sizeof(uint64_t));
	}
}

static void save(struct calls *calls, uint64_t now, bool is_last)
{
	struct record_header lost = { calls->probes.source, GPU_CALLS_HANDLES_LOST,
				      .time = calls->bpf->bss->handles_lost_at };

	write_open_calls(calls, now, is_last ? 0 : AGE_TO_SAVE);
	if (lost.time && !calls->told_of_lost_handles)
		recorder_write(calls->probes.recorder, &lost, sizeof(lost), NULL, 0);
	calls->told_of_lost_handles = lost.time;
	kernel_names_write(&calls->names, calls->bpf, !is_last);
}

static void poll_calls(void *self, uint64_t now)
{
	if (is_loaded(self))
		save(self, now, false);
}

/* The pid may come back, and its noted kernels must not. */
static void forget(void *self, pid_t pid)
{
	struct calls *calls = self;

	if (is_loaded(calls))
		__atomic_fetch_add(&calls->bpf->bss->generations[pid % GPU_GENERATIONS], 1,
				   __ATOMIC_SEQ_CST);
}

static bool has_heard_from(void *self, pid_t pid)
{
	struct calls *calls = self;

	return calls->bpf->bss->callers[pid % GPU_CALLERS];
}

static void finish(void *self, uint64_t end)
{
	struct calls *calls = self;

	if (is_loaded(calls))
		calls->bpf->bss->ended = true;
	if (calls->probes.probe_count > MANY_PROBES &&
	    !recorder_features(calls->probes.recorder)->multi_uprobes)
		warn_user("%s: this kernel removes probes one at a time, so finishing may take a "
			  "while",
			  source_by_id(calls->probes.source)->name);
}

static void stop(void *self, uint64_t end)
{
	struct calls *calls = self;
	const char *name = source_by_id(calls->probes.source)->name;

	if (is_loaded(calls)) {
		save(calls, end, true);
		if (!calls->bpf->bss->saw_a_call && !calls->options->command)
			recorder_note(calls->probes.recorder, calls->probes.source,
				      "no call began during the recording, and one that hangs from "
				      "before it would not be shown");
	} else if (calls->awake ? !calls->load_failure : selection_mentions(calls->options, name)) {
		recorder_wake(calls->probes.recorder, calls->probes.source);
		recorder_unavailable(calls->probes.recorder, calls->probes.source,
				     "no target has loaded its library");
	}
}

static void destroy(void *self)
{
	struct calls *calls = self;

	gpu_calls_bpf__destroy(calls->bpf);
	kernel_names_free(&calls->names);
	vec_for_each(catalog, &calls->catalogs)
		call_catalog_free(*catalog);
	vec_free(&calls->catalogs);
	free(calls);
}

#define CALLS_SOURCE(api, source_id)                                                              \
	static int prepare_##api(struct recorder *recorder, const struct record_options *options, \
				 void **self, struct error *error)                                \
	{                                                                                         \
		return prepare(source_id, recorder, options, self, error);                        \
	}                                                                                         \
	const struct source api##_source = { .name = #api,                                        \
					     .id = (source_id),                                   \
					     .decoder = &gpu_calls_decoder,                       \
					     .dormant = true,                                     \
					     .prepare = prepare_##api,                            \
					     .inspect = inspect,                                  \
					     .attach = attach,                                    \
					     .forget = forget,                                    \
					     .has_heard_from = has_heard_from,                    \
					     .poll = poll_calls,                                  \
					     .finish = finish,                                    \
					     .stop = stop,                                        \
					     .destroy = destroy }

CALLS_SOURCE(cuda, SOURCE_ID_CUDA);
CALLS_SOURCE(hip, SOURCE_ID_HIP);
CALLS_SOURCE(nccl, SOURCE_ID_NCCL);
