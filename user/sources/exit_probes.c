#include "sources/exit_probes.h"

#include <stdio.h>

#include "bpf/funcs.h"
#include "sources/funcs/hazards.h"
#include "target/live_code.h"

/* Two ways out can share a branch, and then share its probe. */
static void add_site(probe_site_list *sites, const struct elf_file *file, uint64_t address,
		     union funcs_site site)
{
	struct probe_site probe = { .cookie = site.cookie };

	elf_file_offset_of(file, address, &probe.offset);
	vec_for_each(other, sites) {
		if (other->offset == probe.offset) {
			other->cookie |= probe.cookie;
			return;
		}
	}
	vec_push(sites, probe);
}

static void add_exit(struct exit_probes *probes, const struct elf_file *file,
		     const struct exit_site *exit)
{
	enum funcs_kind kind = exit->tail_call ? FUNCS_TAIL_CALLED : FUNCS_RETURNED;

	add_site(&probes->exits, file, exit->address,
		 (union funcs_site){ .stack_offset = exit->stack_offset,
				     .from_frame_pointer = exit->from_frame_pointer,
				     .exit_if_taken = exit->if_taken ? kind : 0,
				     .exit_if_not_taken = exit->if_not_taken ? kind : 0,
				     .condition = exit->condition });
	probes->stepped += !exit->emulated;
}

const char *exit_probes_add(struct exit_probes *probes, struct planner *planner,
			    const struct elf_file *file, uint64_t function, uint32_t number)
{
	struct function_plan timing = { 0 };
	struct entry_site entry;
	const char *problem = planner_entry(planner, function, KEEP_ARGUMENTS, &entry) ?:
			      planner_function(planner, function, &timing) ?: timing.no_exits;

	if (!problem && (entry.repeats || !timing.exits.count))
		problem = "it is not an ordinary function";
	if (!problem) {
		add_site(&probes->entries, file, entry.address,
			 (union funcs_site){ .function = number,
					     .stack_offset = entry.stack_offset });
		probes->stepped += !entry.emulated;
		probes->probes_call |= timing.probes_call;
		vec_for_each(exit, &timing.exits)
			add_exit(probes, file, exit);
	}
	vec_free(&timing.exits);
	return problem;
}

const char *exit_probes_problem(const struct exit_probes *probes, struct target_process *process,
				const struct mapped_file *file)
{
	struct live_code code = { process->pid, &process->mappings, file };
	const char *problem = NULL;

	vec_for_each(site, &probes->entries)
		problem = problem ?: live_code_problem(&code, site->offset);
	vec_for_each(site, &probes->exits)
		problem = problem ?: live_code_problem(&code, site->offset);
	live_code_close(&code);
	if (!problem && probes->probes_call && hazards_has_shadow_stack(process->pid))
		return "a probe on a call could upset the process's shadow stack";
	return problem;
}

/* The recording may be running, and no entry may be seen before its exit can be. */
int exit_probes_attach(const struct exit_probes *probes, struct exit_programs programs,
		       struct recorder *recorder, struct target_process *process,
		       const struct mapped_file *file, struct error *error)
{
	char exits[96], entries[96];

	snprintf(exits, sizeof(exits), "the exits of %s", programs.subject);
	snprintf(entries, sizeof(entries), "the entries of %s", programs.subject);
	return recorder_attach(recorder, process, file,
			       &(struct probe_request){ programs.on_exit, false,
							probes->exits.items, probes->exits.count,
							exits },
			       error)
		       ?: recorder_attach(recorder, process, file,
					  &(struct probe_request){ programs.on_entry, false,
								   probes->entries.items,
								   probes->entries.count, entries },
					  error);
}

void exit_probes_free(struct exit_probes *probes)
{
	vec_free(&probes->entries);
	vec_free(&probes->exits);
}
