/* Chooses how the end of each call is seen, and places the probes of one file in one process. */
#pragma once

#include "gpu/calls/catalog.h"
#include "record/source.h"
#include "sources/funcs/hazards.h"

struct call_probes {
	struct recorder *recorder;
	enum source_id source;
	const struct bpf_program *on_entry, *on_end;
	enum return_filtering return_filtering;
	uint32_t function_count;
	size_t probe_count; /* in all processes, with those that have ended */
};

int call_probes_attach(struct call_probes *probes, struct target_process *process,
		       struct catalog *catalog, struct error *error);
