/*
 * Times functions of one file by probes on their entries and exits, which an exception can pass.
 * Each cookie is a union funcs_site, and an exit's has FUNCS_RETURNED or FUNCS_TAIL_CALLED.
 */
#pragma once

#include "record/source.h"
#include "target/planner.h"

typedef VEC(struct probe_site) probe_site_list;

struct exit_probes {
	probe_site_list entries, exits;
	unsigned stepped; /* sites that the kernel cannot emulate */
	bool probes_call;
};

/* The entry's cookie gets `number`, and sees the arguments. Returns NULL, or why it added nothing.
 */
const char *exit_probes_add(struct exit_probes *probes, struct planner *planner,
			    const struct elf_file *file, uint64_t function, uint32_t number);
/* NULL, or why they must not be placed in this process. */
const char *exit_probes_problem(const struct exit_probes *probes, struct target_process *process,
				const struct mapped_file *file);

struct exit_programs {
	const struct bpf_program *on_entry, *on_exit;
	const char *subject; /* such as "MPI's collectives" */
};

int exit_probes_attach(const struct exit_probes *probes, struct exit_programs programs,
		       struct recorder *recorder, struct target_process *process,
		       const struct mapped_file *file, struct error *error);
void exit_probes_free(struct exit_probes *probes);
