#include "gpu/calls/probes.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "target/live_code.h"

#define AT_RETURN_INSTRUCTION 1 /* on_end's cookie */

typedef VEC(struct probe_site) site_list;

/* Functions that fall short in one way. */
struct shortfall {
	size_t count;
	const char *first, *cause;
};

struct placement {
	struct call_probes *probes;
	struct catalog *catalog;
	bool shadow_stack;
	struct live_code code;
	site_list entries, return_probes, return_instructions;
	struct shortfall skipped, untimed;
};

static bool allows_return_probes(const struct call_probes *probes,
				 const struct target_process *process)
{
	return (probes->return_filtering == RETURNS_UNFILTERED ||
		(probes->return_filtering == RETURNS_UNTESTED && !process->seccomp)) &&
	       !hazards_has_shadow_stack(process->pid);
}

/* A return probe acts in every process that is probed there, so the choice is one for a file. */
static bool all_allow_return_probes(const struct call_probes *probes,
				    const struct mapped_file *file)
{
	for (size_t i = 0; i < recorder_process_count(probes->recorder); i++) {
		const struct target_process *process = recorder_process_at(probes->recorder, i);

		vec_for_each(mapping, &process->mappings)
			if (mapping->file == file && !allows_return_probes(probes, process))
				return false;
	}
	return true;
}

static void number_functions(struct call_probes *probes, struct catalog *catalog)
{
	vec_for_each(function, &catalog->functions) {
		struct gpu_function record = { { probes->source, GPU_CALLS_FUNCTION },
					       probes->function_count,
					       catalog->major,
					       strlen(function->symbol) };

		if (probes->function_count > UINT16_MAX) {
			function->problem = "the targets have too many copies of it";
			continue;
		}
		function->site.function = probes->function_count++;
		recorder_write(probes->recorder, &record.header, sizeof(record), function->symbol,
			       record.length);
	}
	catalog->numbered = true;
}

static uint64_t offset_of(const struct placement *placement, uint64_t address)
{
	uint64_t offset = 0;

	elf_file_offset_of(placement->catalog->file->elf, address, &offset);
	return offset;
}

static const char *problem_with(struct placement *placement, const struct traced_function *function)
{
	const struct call_plan *plan = &function->plan;
	const char *problem =
		function->problem
			?: live_code_problem(&placement->code,
					     offset_of(placement, plan->entry.address));

	vec_for_each(address, &plan->returns)
		problem = problem
				  ?: live_code_problem(&placement->code,
						       offset_of(placement, *address));
	if (!problem && placement->shadow_stack && plan->probes_call)
		return "a probe on its first call could upset the process's shadow stack";
	return problem;
}

static void add_shortfall(struct shortfall *shortfall, const char *symbol, const char *cause)
{
	if (!shortfall->count++)
		*shortfall = (struct shortfall){ 1, symbol, cause };
}

static void place_function(struct placement *placement, const struct traced_function *function)
{
	const struct call_plan *plan = &function->plan;
	const char *problem = problem_with(placement, function);
	uint64_t entry = offset_of(placement, plan->entry.address);
	union gpu_site site = function->site;

	if (problem) {
		add_shortfall(&placement->skipped, function->symbol, problem);
		return;
	}
	/* A lazy-binding stub, which goes on to a function that has its own probe. */
	if (plan->entry.repeats && !plan->returns.count)
		return;
	if (site.unregisters) {
		site.untimed = true;
	} else if (placement->catalog->has_return_probes && plan->fit_for_return_probe &&
		   (!function->may_throw || plan->only_forwards)) {
		site.by_return_probe = true;
		vec_push(&placement->return_probes, (struct probe_site){ entry });
	} else if (plan->returns.count) {
		vec_for_each(address, &plan->returns)
			vec_push(&placement->return_instructions,
				 (struct probe_site){ offset_of(placement, *address),
						      .cookie = AT_RETURN_INSTRUCTION });
	} else if (function->may_throw && !plan->only_forwards) {
		/* Mostly a wrapper. Without an end it could not hide the real call, so that is
		 * shown. */
		add_shortfall(&placement->skipped, function->symbol,
			      "it ends with a jump, and a return probe would stop its exceptions");
		return;
	} else {
		site.untimed = true;
		add_shortfall(&placement->untimed, function->symbol,
			      "it ends with a jump, and a return probe is not safe here");
	}
	vec_push(&placement->entries, (struct probe_site){ entry, .cookie = site.cookie });
}

static void report(const struct placement *placement, const struct shortfall *shortfall,
		   const char *consequence)
{
	char others[48] = "";

	if (shortfall->count > 1)
		snprintf(others, sizeof(others), "; so for %zu other function%s",
			 shortfall->count - 1, shortfall->count > 2 ? "s" : "");
	if (shortfall->count)
		recorder_partial(placement->probes->recorder, placement->probes->source,
				 "%s in %s %s, because %s%s", shortfall->first,
				 placement->catalog->file->name, consequence, shortfall->cause,
				 others);
}

/* The recording may be running, and no entry may be seen before its end can be. */
static int attach_all(struct placement *placement, struct target_process *process,
		      struct error *error)
{
	const struct call_probes *probes = placement->probes;
	const struct probe_request requests[] = {
		{ probes->on_end, true, placement->return_probes.items,
		  placement->return_probes.count, "the ends of GPU calls" },
		{ probes->on_end, false, placement->return_instructions.items,
		  placement->return_instructions.count, "the return instructions of GPU calls" },
		{ probes->on_entry, false, placement->entries.items, placement->entries.count,
		  "the entries of GPU calls" },
	};
	int failure = 0;

	for (size_t i = 0; i < ARRAY_SIZE(requests) && !failure; i++)
		if (requests[i].site_count)
			failure = recorder_attach(probes->recorder, process,
						  placement->catalog->file, &requests[i], error);
	return failure;
}

int call_probes_attach(struct call_probes *probes, struct target_process *process,
		       struct catalog *catalog, struct error *error)
{
	struct placement placement = { probes,
				       catalog,
				       hazards_has_shadow_stack(process->pid),
				       { process->pid, &process->mappings, catalog->file } };

	if (!catalog->numbered) {
		number_functions(probes, catalog);
		catalog->has_return_probes = all_allow_return_probes(probes, catalog->file);
	} else if (catalog->has_return_probes && !allows_return_probes(probes, process)) {
		return error_set(error, ENOTSUP,
				 "%s of process %d is not probed, because the return probes of "
				 "another process could harm it; record it alone",
				 catalog->file->name, process->pid);
	}
	vec_for_each(function, &catalog->functions)
		place_function(&placement, function);
	report(&placement, &placement.skipped, "is not traced");
	report(&placement, &placement.untimed, "has no duration or result");

	int failure = attach_all(&placement, process, error);

	if (!failure)
		probes->probe_count += placement.entries.count + placement.return_probes.count +
				       placement.return_instructions.count;
	live_code_close(&placement.code);
	vec_free(&placement.entries);
	vec_free(&placement.return_probes);
	vec_free(&placement.return_instructions);
	return failure;
}
