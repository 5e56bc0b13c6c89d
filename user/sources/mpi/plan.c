#include "sources/mpi/plan.h"

#include <stdio.h>
#include <string.h>

#include "sources/mpi/collectives.h"

/* A build for debugging has more before a type's size. */
#define FARTHEST_TYPE_SIZE 64

struct planning {
	struct mpi_plan *plan;
	const struct elf_file *file;
	struct planner *planner;
	struct mpi_function shared; /* what is the same for all of the library's */
	uint64_t world, world_slot;
};

/* The program may have its own copy of the object, so only the loader's pointer to it is right. */
static void find_world_slot(void *context, uint64_t place, uint64_t address)
{
	struct planning *planning = context;

	if (address == planning->world && !planning->world_slot)
		planning->world_slot = place;
}

static bool type_has_size(const struct elf_file *file, const char *name, size_t offset,
			  uint64_t size)
{
	uint64_t type = elf_file_find_export(file, name), found;

	return type && elf_file_read(file, type + offset, &found, sizeof(found)) == sizeof(found) &&
	       found == size;
}

/* The first word that is right in types whose sizes are known. */
static uint8_t find_type_size(const struct elf_file *file)
{
	for (size_t offset = 8; offset <= FARTHEST_TYPE_SIZE; offset += 8)
		if (type_has_size(file, "ompi_mpi_double", offset, 8) &&
		    type_has_size(file, "ompi_mpi_float", offset, 4) &&
		    type_has_size(file, "ompi_mpi_byte", offset, 1))
			return (uint8_t)offset;
	return 0;
}

static void find_handles(struct planning *planning, const struct symbols *symbols)
{
	planning->world = elf_file_find_export(planning->file, "ompi_mpi_comm_world");
	if (planning->world) {
		planning->shared.handles = MPI_HANDLES_OPEN_MPI;
		planning->shared.type_size_offset = find_type_size(planning->file);
		symbols_visit_pointers(symbols, find_world_slot, planning);
	} else if (elf_file_find_export(planning->file, "MPIR_Dup_fn")) {
		planning->shared.handles = MPI_HANDLES_MPICH;
	}
}

/* Fortran's bindings, and tools that wrap MPI, end up at the name that starts with P. */
static void plan_function(struct planning *planning, uint8_t place, bool has_wide_count)
{
	const struct mpi_collective *collective = &mpi_collectives[place];
	struct mpi_plan *plan = planning->plan;
	struct mpi_function function = planning->shared;
	probe_site_list *entries = &plan->probes.entries;
	uint32_t number = plan->first_number + (uint32_t)plan->functions.count;
	uint64_t probe;
	char symbol[64];

	snprintf(symbol, sizeof(symbol), "P%s%s", collective->name, has_wide_count ? "_c" : "");

	uint64_t address = elf_file_find_export(planning->file, symbol);

	if (!address)
		return;

	const char *problem = number >= MPI_MOST_FUNCTIONS
				      ? "the targets have too many MPI libraries"
				      : exit_probes_add(&plan->probes, planning->planner,
							planning->file, address, number);

	if (problem) {
		plan->shortfall = plan->shortfall ?: xasprintf("%s: %s", symbol + 1, problem);
		return;
	}
	if (planning->world_slot &&
	    elf_file_address_of(planning->file, entries->items[entries->count - 1].offset, &probe))
		function.world_slot = (int64_t)(planning->world_slot - probe);
	function.collective = place;
	function.communicator = collective->communicator;
	function.count = collective->count;
	function.has_wide_count = has_wide_count;
	vec_push(&plan->functions, function);
}

struct mpi_plan *mpi_plan_new(const struct mapped_file *file, uint32_t first_number)
{
	if (!strstr(file->name, "mpi") || !elf_file_find_export(file->elf, "PMPI_Allreduce"))
		return NULL;

	struct symbols *symbols = symbols_load_exports(file->elf);
	struct mpi_plan *plan = xcalloc(1, sizeof(*plan));
	struct planning planning = { plan, file->elf, planner_new(file->elf, symbols) };

	plan->first_number = first_number;
	find_handles(&planning, symbols);
	for (size_t place = 0; place < mpi_collective_count; place++) {
		plan_function(&planning, (uint8_t)place, false);
		plan_function(&planning, (uint8_t)place, true);
	}
	planner_free(planning.planner);
	symbols_free(symbols);
	return plan;
}

void mpi_plan_free(struct mpi_plan *plan)
{
	exit_probes_free(&plan->probes);
	vec_free(&plan->functions);
	free(plan->shortfall);
	free(plan);
}
