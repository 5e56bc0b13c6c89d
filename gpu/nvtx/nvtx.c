/* NVTX ranges and marks. A target without NVTX gets no probe, and no program is loaded for it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/embed.h"
#include "gpu/nvtx/decoder.h"
#include "gpu/nvtx/library.h"
#include "gpu/nvtx/state.h"
#include "record/selection.h"

EMBED(nvtx_library, "nvtx.so");

static void offer_library(struct nvtx *self)
{
	struct offered library = { LIBRARY_VARIABLE,
				   LIBRARY_FILE_PREFIX,
				   selection_mentions(self->options, "nvtx") ? LIBRARY_CHOSEN : "",
				   ".so",
				   nvtx_library,
				   nvtx_library_end - nvtx_library };

	if (getenv(LIBRARY_VARIABLE))
		error_set(&self->no_offer, EEXIST,
			  LIBRARY_VARIABLE " is set, and was left as it is");
	else
		self->offers = self->options->dry_run ||
			       !offer_make(&self->offer, &library, &self->no_offer);
	if (self->offers)
		recorder_describe(
			self->recorder,
			"the command gets " LIBRARY_VARIABLE " in its environment: its "
			"first NVTX call, if any, loads a library of ebprof's and probes it");
}

static int prepare(struct recorder *recorder, const struct record_options *options, void **context,
		   struct error *error)
{
	struct nvtx *self = *context = xcalloc(1, sizeof(*self));

	*self = (struct nvtx){
		recorder,
		options,
		.files = TABLE_OF(uint32_t, struct nvtx_file *),
		.processes = TABLE_OF(pid_t, struct nvtx_process),
		.echoes = ECHO_CACHE,
	};
	if (options->command && !options->read_only)
		offer_library(self);
	/* The doctor asks whether it would work. */
	return options->quiet ? nvtx_load(self, error) : 0;
}

static const char *variable(void *context)
{
	return ((struct nvtx *)context)->offer.variable;
}

static void *inspect(void *context, const struct mapped_file *mapped)
{
	struct nvtx *self = context;
	struct nvtx_file *file = nvtx_file_inspect(mapped);

	if (!file)
		return NULL;
	*(struct nvtx_file **)table_put(&self->files, &mapped->id) = file;
	recorder_wake(self->recorder, SOURCE_ID_NVTX);
	if (self->no_offer.text[0])
		recorder_note(self->recorder, SOURCE_ID_NVTX, "%s", self->no_offer.text);
	return file;
}

static int attach(void *context, struct target_process *target, const struct mapped_file *mapped,
		  void *file, struct error *error)
{
	nvtx_reset_probes(context, target->pid, file);
	vec_for_each(mapping, &target->mappings)
		if (mapping->file == mapped)
			nvtx_visit(context, target, mapping, file);
	return 0;
}

/* Nothing tells of a table's first call, nor of a file that comes back after dlclose or exec. */
static void revisit(void *context, struct target_process *target)
{
	struct nvtx *self = context;

	if (!self->files.count)
		return;
	vec_for_each(mapping, &target->mappings) {
		struct nvtx_file **file = table_get(&self->files, &mapping->file->id);

		if (file)
			nvtx_visit(self, target, mapping, *file);
	}
}

static void revisit_all(struct nvtx *self)
{
	for (size_t i = 0; i < recorder_process_count(self->recorder); i++)
		revisit(self, recorder_process_at(self->recorder, i));
}

static void tick(void *context)
{
	struct nvtx *self = context;

	if (!self->options->read_only)
		revisit_all(self);
}

static void forget(void *context, pid_t pid)
{
	nvtx_release(context, pid);
}

static void start(void *context, uint64_t now)
{
	((struct nvtx *)context)->started = true;
}

static void poll_ranges(void *context, uint64_t now)
{
	nvtx_save_open_ranges(context, false);
}

/* The last visit finds the tables that were first called too late, and the newest children. */
static void finish(void *context, uint64_t end)
{
	struct nvtx *self = context;

	revisit_all(self);
	offer_withdraw(&self->offer);
	nvtx_release_all(self);
}

static void stop(void *context, uint64_t end)
{
	struct nvtx *self = context;

	nvtx_save_open_ranges(self, true);
	nvtx_save_gaps(self);
	if (!self->files.count && !selection_mentions(self->options, "nvtx"))
		return;
	recorder_wake(self->recorder, SOURCE_ID_NVTX);
	if (!self->explained)
		recorder_unavailable(self->recorder, SOURCE_ID_NVTX,
				     self->files.count ? "no NVTX call was seen"
						       : "the target has no NVTX");
	if (self->ended_fresh)
		recorder_note(self->recorder, SOURCE_ID_NVTX,
			      "a program ended before it was seen to use NVTX, so any calls just "
			      "before its end were missed");
}

static void destroy(void *context)
{
	struct nvtx *self = context;
	struct nvtx_file **file;

	if (!self)
		return;
	offer_free(&self->offer);
	nvtx_release_all(self);
	nvtx_unload(self);
	for (size_t at = 0; (file = table_next(&self->files, &at, NULL));)
		free(*file);
	table_free(&self->files);
	table_free(&self->echoes);
	free(self);
}

const struct source nvtx_source = {
	.name = "nvtx",
	.id = SOURCE_ID_NVTX,
	.decoder = &nvtx_decoder,
	.reports_late_starts = true,
	.dormant = true,
	.prepare = prepare,
	.variable = variable,
	.inspect = inspect,
	.attach = attach,
	.forget = forget,
	.start = start,
	.tick = tick,
	.poll = poll_ranges,
	.finish = finish,
	.stop = stop,
	.destroy = destroy,
};
