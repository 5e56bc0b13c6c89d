/* The BPF side of the nvtx source: its program, where it is placed, and what its maps hold. */
#include <errno.h>
#include <sys/param.h>

#include "gpu/nvtx/state.h"
#include "nvtx.skel.h"
#include "sources/scope_calls/open_spans.h"

int nvtx_load(struct nvtx *self, struct error *error)
{
	bool may_sleep = recorder_features(self->recorder)->sleepable_uprobes;
	struct nvtx_bpf *bpf = self->bpf =
		nvtx_bpf__open_opts(recorder_open_options(self->recorder));

	if (!bpf)
		return error_set(error, errno, "cannot open the program for NVTX: %m");
	bpf->rodata->scopes_are_recorded = recorder_source(self->recorder, SOURCE_ID_SCOPES);
	bpf_program__set_autoload(bpf->progs.nvtx_call, may_sleep);
	bpf_program__set_autoload(bpf->progs.nvtx_call_awake, !may_sleep);

	int failure = recorder_load(self->recorder, bpf->obj, error);

	if (!failure)
		self->program = may_sleep ? bpf->progs.nvtx_call : bpf->progs.nvtx_call_awake;
	return failure;
}

typedef VEC(struct probe_site) site_list;

static void add_site(site_list *sites, const struct nvtx_file *file, uint64_t address,
		     union nvtx_site site)
{
	uint64_t offset;

	if (address && elf_file_offset_of(file->mapped->elf, address, &offset))
		vec_push(sites, (struct probe_site){ offset, 0, site.cookie });
}

static void list_sites(const struct nvtx_file *file, const struct patch *patch, site_list *sites)
{
	if (file->role == FILE_LIBRARY) {
		add_site(sites, file, file->probe,
			 (union nvtx_site){ { .has_domain = true, .origin = NVTX_FROM_LIBRARY } });
		return;
	}
	for_each_nvtx_call(call) {
		uint64_t address = file->landings.sites[call - nvtx_calls];
		union nvtx_site site = call->site;

		if (!patch)
			landings_describe_export(file->mapped->elf, address, &site);
		site.origin = patch ? NVTX_FROM_TABLE : NVTX_FROM_EXPORT;
		site.id_is_argument = patch && patch_echoes(patch, &file->landings, call);
		if (call != file->landings.spared)
			add_site(sites, file, address, site);
	}
}

bool nvtx_probe(struct nvtx *self, struct target_process *target, const struct nvtx_file *file,
		const struct patch *patch)
{
	site_list sites = { 0 };
	struct error error;
	int failure = self->bpf ? 0 : nvtx_load(self, &error);

	if (self->program) {
		list_sites(file, patch, &sites);

		struct probe_request request = { self->program, false, sites.items, sites.count,
						 "NVTX calls" };

		failure = recorder_attach(self->recorder, target, file->mapped, &request, &error);
		vec_free(&sites);
	}
	if (failure && failure != -ESRCH)
		recorder_partial(self->recorder, SOURCE_ID_NVTX, "%s", error.text);
	return self->program && !failure;
}

static void write_range(struct recorder *recorder, record_writer *write, const void *value)
{
	const struct nvtx_event *event = value;
	const struct nvtx_event_record *record = &event->record;
	size_t length = record->name_length + record->domain_length + record->category_length;

	/* A thread that was killed in the middle of a call leaves something else. */
	if (record->header.source == SOURCE_ID_NVTX && record->header.kind == NVTX_PUSH)
		write(recorder, &record->header, sizeof(*record), event->text,
		      MIN(length, sizeof(event->text)));
}

void nvtx_save_open_ranges(struct nvtx *self, bool all)
{
	if (!self->program)
		return;

	struct open_spans open = { SOURCE_ID_NVTX, self->bpf->maps.open_ranges,
				   self->bpf->maps.stacks, write_range };

	open_spans_save(self->recorder, &open, all);
}

void nvtx_save_gaps(struct nvtx *self)
{
	if (!self->program || !self->bpf->bss->last_lost_half)
		return;

	struct nvtx_gap_record record = {
		{ SOURCE_ID_NVTX, NVTX_LOST_HALVES, .time = self->bpf->bss->last_lost_half },
		self->bpf->bss->first_lost_half,
	};

	recorder_write(self->recorder, &record.header, sizeof(record), NULL, 0);
}

void nvtx_unload(struct nvtx *self)
{
	nvtx_bpf__destroy(self->bpf);
}
