#include "sources/onnxruntime/plan.h"

#include <string.h>

#include "bpf/onnxruntime.h"
#include "sources/onnxruntime/functions.h"

static void plan_probes(struct ort_plan *plan, const struct elf_file *file, struct symbols *symbols,
			const struct ort_functions *functions)
{
	struct planner *planner = planner_new(file, symbols);
	const char *problem =
		exit_probes_add(&plan->probes, planner, file, functions->node, ORT_NODE)
			?: exit_probes_add(&plan->probes, planner, file, functions->run, ORT_RUN);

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
	exit_probes_free(&plan->probes);
	free(plan);
}
