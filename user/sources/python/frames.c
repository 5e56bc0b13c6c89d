#include "sources/python/frames.h"

#include <errno.h>
#include <string.h>

#include "python.skel.h"
#include "sources/python/interleave.h"

struct python_frames {
	struct python_bpf *bpf;
	struct ring_buffer *code_ring;
	struct code_catalog *catalog;
};

static int add_code(void *catalog, void *part, size_t size)
{
	code_catalog_add(catalog, part, size);
	return 0;
}

static void splice_frames(void *context, const struct raw_stack *raw, unwound_list *unwound)
{
	struct python_frames *frames = context;
	const struct python_stack *stack = (const void *)raw->script;

	if (!stack || raw->script_size < PYTHON_STACK_SIZE(0) || stack->count > PYTHON_MAX_FRAMES ||
	    raw->script_size < PYTHON_STACK_SIZE(stack->count))
		return;
	ring_buffer__consume(frames->code_ring);
	python_interleave(stack, frames->catalog, unwound);
}

int python_frames_new(struct recorder *recorder, int processes_fd, struct code_catalog *catalog,
		      struct python_frames **made, struct error *error)
{
	struct stack_worker *worker = stack_worker_of(recorder);
	struct python_frames *frames = *made = xcalloc(1, sizeof(*frames));
	struct python_bpf *bpf = frames->bpf =
		python_bpf__open_opts(recorder_open_options(recorder));

	if (!bpf || bpf_map__reuse_fd(bpf->maps.python_processes, processes_fd) ||
	    stack_worker_share_ring(worker, bpf->obj))
		return error_set(error, errno, "cannot open its BPF programs: %s", strerror(errno));
	bpf_program__set_autoattach(bpf->progs.python_sample, false);

	int failure = recorder_load(recorder, bpf->obj, error);

	if (failure)
		return failure;
	frames->catalog = catalog;
	frames->code_ring =
		ring_buffer__new(bpf_map__fd(bpf->maps.python_code), add_code, catalog, NULL);
	if (frames->code_ring)
		stack_worker_set_splicer(worker, splice_frames, frames);
	if (!frames->code_ring || samples_hand_over(recorder, bpf->progs.python_sample))
		return error_set(error, errno, "cannot join the sampler: %s; --verbose shows more",
				 strerror(errno));
	return 0;
}

void python_frames_free(struct python_frames *frames)
{
	if (!frames)
		return;
	ring_buffer__free(frames->code_ring);
	python_bpf__destroy(frames->bpf);
	free(frames);
}
