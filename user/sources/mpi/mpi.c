/* The mpi source. It loads nothing until a target has the library. */
#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "mpi.skel.h"
#include "sources/dormant.h"
#include "sources/mpi/decoder.h"
#include "sources/mpi/plan.h"

/* A younger call is likely to end before a capture could be cut off. */
#define AGE_TO_SAVE (100 * NS_PER_MS)

struct mpi {
	struct recorder *recorder;
	struct dormant dormant;
	VEC(struct mpi_plan *) plans;
	uint32_t function_count;
	struct mpi_bpf *bpf;
};

static int load(void *self, struct error *error)
{
	struct mpi *mpi = self;

	mpi->bpf = mpi_bpf__open_opts(recorder_open_options(mpi->recorder));
	if (!mpi->bpf)
		return error_set(error, errno, "cannot open the BPF programs for MPI: %s",
				 strerror(errno));
	return recorder_load(mpi->recorder, mpi->bpf->obj, error);
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **self,
		   struct error *error)
{
	struct mpi *mpi = *self = xcalloc(1, sizeof(*mpi));

	mpi->recorder = recorder;
	mpi->dormant = (struct dormant){ recorder, options, SOURCE_ID_MPI, load, mpi };
	return dormant_prepare(&mpi->dormant, error);
}

static void *inspect(void *self, const struct mapped_file *file)
{
	struct mpi *mpi = self;
	struct mpi_plan *plan = mpi_plan_new(file, mpi->function_count);

	if (plan) {
		mpi->function_count += plan->functions.count;
		vec_push(&mpi->plans, plan);
	}
	return plan;
}

static int attach(void *self, struct target_process *process, const struct mapped_file *file,
		  void *context, struct error *error)
{
	struct mpi *mpi = self;
	const struct mpi_plan *plan = context;
	const char *problem = plan->functions.count
				      ? exit_probes_problem(&plan->probes, process, file)
				      : plan->shortfall;
	uint32_t number = plan->first_number;

	if (!dormant_admit(&mpi->dormant, file, problem))
		return 0;
	if (plan->shortfall)
		recorder_partial(mpi->recorder, SOURCE_ID_MPI,
				 "some collectives of %s are not probed, such as %s", file->name,
				 plan->shortfall);
	vec_for_each(function, &plan->functions) {
		bpf_map_update_elem(bpf_map__fd(mpi->bpf->maps.functions), &number, function, 0);
		number++;
	}
	return exit_probes_attach(&plan->probes,
				  (struct exit_programs){ mpi->bpf->progs.on_entry,
							  mpi->bpf->progs.on_exit,
							  "MPI's collectives" },
				  mpi->recorder, process, file, error);
}

/*
 * No exit sees an error handler throw or jump, but the stack is soon written over. A return probe
 * does that too, with the address of a page.
 */
static bool is_overwritten(const struct mpi_frame *frame)
{
	uint64_t word;

	return process_read_memory((pid_t)frame->call.header.tid, frame->address, &word,
				   sizeof(word)) == 0 &&
	       word != frame->return_address && (!word || word % getpagesize());
}

static void write_open_call(struct mpi *mpi, struct mpi_frame *frame)
{
	struct record_header *header = &frame->call.header;
	struct mpi_frame again;

	if (is_overwritten(frame)) {
		if (bpf_map_lookup_elem(bpf_map__fd(mpi->bpf->maps.frames), &header->tid, &again) ||
		    again.call.header.time != header->time)
			return; /* it has just returned */
		header->kind = MPI_CALL_END_UNSEEN;
	}
	recorder_write(mpi->recorder, header, sizeof(frame->call), NULL, 0);
}

static void write_open_calls(struct mpi *mpi, uint64_t begun_by)
{
	int map = bpf_map__fd(mpi->bpf->maps.frames);
	/* A walk starts again when the thread that it is at leaves its call. */
	size_t steps = 4 * (size_t)MPI_MOST_THREADS;
	struct mpi_frame frame;
	uint32_t tid;

	for (void *at = NULL; steps-- && bpf_map_get_next_key(map, at, &tid) == 0; at = &tid)
		if (bpf_map_lookup_elem(map, &tid, &frame) == 0 && frame.call.header.tid == tid &&
		    frame.call.header.time <= begun_by)
			write_open_call(mpi, &frame);
}

static void poll_calls(void *self, uint64_t now)
{
	if (((struct mpi *)self)->dormant.has_admitted)
		write_open_calls(self, now - AGE_TO_SAVE);
}

static void stop(void *self, uint64_t end)
{
	struct mpi *mpi = self;

	dormant_explain(&mpi->dormant);
	if (!mpi->dormant.has_admitted)
		return;
	write_open_calls(mpi, end);
	if (!mpi->bpf->bss->saw_a_call && !mpi->dormant.options->command)
		recorder_note(mpi->recorder, SOURCE_ID_MPI,
			      "no collective began during the recording, and one that hangs from "
			      "before it would not be shown");
}

static void destroy(void *self)
{
	struct mpi *mpi = self;

	mpi_bpf__destroy(mpi->bpf);
	vec_for_each(plan, &mpi->plans)
		mpi_plan_free(*plan);
	vec_free(&mpi->plans);
	free(mpi);
}

const struct source mpi_source = {
	.name = "mpi",
	.id = SOURCE_ID_MPI,
	.decoder = &mpi_decoder,
	.dormant = true,
	.prepare = prepare,
	.inspect = inspect,
	.attach = attach,
	.poll = poll_calls,
	.stop = stop,
	.destroy = destroy,
};
