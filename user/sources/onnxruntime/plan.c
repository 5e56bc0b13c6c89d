#include "sources/onnxruntime/plan.h"

#include <string.h>

#include "bpf/funcs.h"
#include "bpf/onnxruntime.h"
#include "sources/onnxruntime/functions.h"
#include "target/planner.h"

/* Two ways out can share a branch, and then share its probe. */
static void add_site(ort_site_list *sites, const struct elf_file *file, uint64_t address,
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

static const char *plan_function(struct ort_plan *plan, struct planner *planner,
				 const struct elf_file *file, uint64_t function, enum ort_kind kind)
{
	struct function_plan timing = { 0 };
	struct entry_site entry;
	const char *problem = planner_entry(planner, function, KEEP_ARGUMENTS, &entry) ?:
			      planner_function(planner, function, &timing) ?: timing.no_exits;

	if (!problem && (entry.repeats || !timing.exits.count))
		problem = "it is not an ordinary function";
	if (!problem) {
		add_site(
			&plan->entries, file, entry.address,
			(union funcs_site){ .function = kind, .stack_offset = entry.stack_offset });
		plan->stepped += !entry.emulated;
		plan->probes_call |= timing.probes_call;
	}
	vec_for_each(exit, &timing.exits) {
		add_site(&plan->exits, file, exit->address,
			 (union funcs_site){ .stack_offset = exit->stack_offset,
					     .from_frame_pointer = exit->from_frame_pointer,
					     .exit_if_taken = exit->if_taken,
					     .exit_if_not_taken = exit->if_not_taken,
					     .condition = exit->condition });
		plan->stepped += !exit->emulated;
	}
	vec_free(&timing.exits);
	return problem;
}

static void plan_probes(struct ort_plan *plan, const struct elf_file *file, struct symbols *symbols,
			const struct ort_functions *functions)
{
	struct planner *planner = planner_new(file, symbols);
	const char *problem =
		plan_function(plan, planner, file, functions->node, ORT_NODE)
			?: plan_function(plan, planner, file, functions->run, ORT_RUN);

	if (problem)
		plan->problem = xasprintf("one of its functions cannot be probed: %s", problem);
	planner_free(planner);
}

struct ort_plan *ort_plan_new(const struct mapped_file *file)
{
	/* The providers' libraries are huge, and have no executor. */
	if (!strstr(file->name, "onnxruntime") || strstr(file->name, "onnxruntime_providers"))
		return NULL;

	struct symbols *symbols = symbols_load_exports(file->elf);
	struct ort_functions functions;
	enum ort_search result = ort_find_functions(file->elf, symbols, &functions);
	struct ort_plan *plan = result == ORT_ABSENT ? NULL : xcalloc(1, sizeof(*plan));

	if (result == ORT_FOUND)
		plan_probes(plan, file->elf, symbols, &functions);
	else if (plan)
		plan->problem = xasprintf(
			"the function that runs %s was not found; ebprof knows the full builds of "
			"1.17 to 1.32",
			result == ORT_NO_NODE_FUNCTION ? "a node" : "a model");
	symbols_free(symbols);
	return plan;
}

void ort_plan_free(struct ort_plan *plan)
{
	if (!plan)
		return;
	free(plan->problem);
	vec_free(&plan->entries);
	vec_free(&plan->exits);
	free(plan);
}
