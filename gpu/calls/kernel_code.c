/*
 * A program names a kernel by the address of a host stub, and pairs each stub with the kernel's
 * name in its start-up code, which stripping leaves in place. From CUDA 13, `<<<>>>` swaps the stub
 * for an opaque handle once, and keeps that in a variable of its own:
 *
 *   __cudaRegisterFunction(module, stub, name, name, ...);
 *   __cudaGetKernel(&handle, stub);
 *   __cudaLaunchKernel(handle, ...);
 */
#include "gpu/calls/kernel_code.h"

#include <string.h>

#include "base/table.h"
#include "bpf/gpu_calls.h"
#include "gpu/calls/call_sites.h"

#define MOST_INITIALIZERS 65536

struct kernel_code {
	const struct elf_file *file;
	struct symbols *symbols;
	struct code *code;
	bool registrations_read;
	struct table registered; /* a stub's address: its name's address */
	struct table pointers;   /* where the loader stores an address of this file: that address */
	struct table callees;    /* a call's target: const char * */
	VEC(char *) names;
};

struct kernel_code *kernel_code_new(const struct elf_file *file)
{
	struct kernel_code *kernels = xcalloc(1, sizeof(*kernels));

	*kernels = (struct kernel_code){ file, symbols_load(file),
					 .registered = TABLE_OF(uint64_t, uint64_t),
					 .pointers = TABLE_OF(uint64_t, uint64_t),
					 .callees = TABLE_OF(uint64_t, const char *) };
	kernels->code = code_new(file, kernels->symbols);
	return kernels;
}

void kernel_code_free(struct kernel_code *kernels)
{
	vec_for_each(name, &kernels->names)
		free(*name);
	vec_free(&kernels->names);
	table_free(&kernels->registered);
	table_free(&kernels->pointers);
	table_free(&kernels->callees);
	code_free(kernels->code);
	symbols_free(kernels->symbols);
	free(kernels);
}

bool kernel_code_has_all_symbols(const struct kernel_code *kernels)
{
	return symbols_complete(kernels->symbols);
}

static const char *callee_of(struct kernel_code *kernels, const struct instruction *call)
{
	const char **known = table_get(&kernels->callees, &call->target);

	if (known && call->target)
		return *known;

	const struct symbol *symbol = symbols_around(kernels->symbols, call->target);
	const char *name = symbol ? symbol->name : code_import(kernels->code, call) ?: "";

	return *(const char **)table_put(&kernels->callees, &call->target) = name;
}

static bool calls(struct kernel_code *kernels, const struct call_site *site, const char *function)
{
	return strcmp(callee_of(kernels, &site->call), function) == 0;
}

/* 0 if it is not known. */
static uint64_t address_in(const struct kernel_code *kernels, struct known_argument argument)
{
	const uint64_t *pointer = table_get(&kernels->pointers, &argument.address);

	if (argument.kind == ARGUMENT_CONTENT)
		return pointer ? *pointer : 0;
	return argument.kind == ARGUMENT_ADDRESS ? argument.address : 0;
}

/* Returns whether it registers device code, or may have another function do so. */
static bool search_function(struct kernel_code *kernels, uint64_t function)
{
	call_site_list sites = { 0 };
	bool is_registrar = false;

	call_sites_find(kernels->code, function, &sites);
	vec_for_each(site, &sites) {
		const char *callee = callee_of(kernels, &site->call);
		uint64_t stub = address_in(kernels, site->arguments[1]);

		is_registrar |= !strncmp(callee, "__cudaRegister", strlen("__cudaRegister")) ||
				!strncmp(callee, "__hipRegister", strlen("__hipRegister"));
		if (stub && (!strcmp(callee, "__cudaRegisterFunction") ||
			     !strcmp(callee, "__hipRegisterFunction")))
			*(uint64_t *)table_put(&kernels->registered, &stub) =
				address_in(kernels, site->arguments[3]);
	}
	vec_free(&sites);
	return is_registrar;
}

static bool find_function(struct kernel_code *kernels, uint64_t address, struct extent *extent)
{
	return address && code_extent(kernels->code, address, extent) && extent->start == address;
}

/* Unless it was inlined, the work is in a function that the initializer calls or passes on. */
static void search_initializer(struct kernel_code *kernels, uint64_t initializer)
{
	instruction_list instructions = { 0 };
	size_t known = kernels->registered.count;
	struct extent extent;

	if (!find_function(kernels, initializer, &extent) ||
	    !search_function(kernels, initializer) || kernels->registered.count > known)
		return;
	code_decode(kernels->code, &extent, &instructions);
	vec_for_each(is, &instructions) {
		uint64_t function = is->takes_address ? is->reference : is->target;

		if (function != initializer && find_function(kernels, function, &extent))
			search_function(kernels, function);
	}
	vec_free(&instructions);
}

static void note_pointer(void *context, uint64_t place, uint64_t address)
{
	struct kernel_code *kernels = context;

	*(uint64_t *)table_put(&kernels->pointers, &place) = address;
}

static void read_registrations(struct kernel_code *kernels)
{
	Elf *elf = elf_file_handle(kernels->file);
	GElf_Shdr header;

	kernels->registrations_read = true;
	symbols_visit_pointers(kernels->symbols, note_pointer, kernels);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_INIT_ARRAY)
			continue;
		for (size_t i = 0; i < header.sh_size / sizeof(uint64_t) && i < MOST_INITIALIZERS;
		     i++) {
			uint64_t place = header.sh_addr + i * sizeof(uint64_t);
			uint64_t function = address_in(
				kernels, (struct known_argument){ ARGUMENT_CONTENT, place });

			if (!function)
				elf_file_read(kernels->file, place, &function, sizeof(function));
			search_initializer(kernels, function);
		}
		break;
	}
}

static const char *registered_name(struct kernel_code *kernels, uint64_t stub)
{
	if (!kernels->registrations_read)
		read_registrations(kernels);

	const uint64_t *address = table_get(&kernels->registered, &stub);
	char name[GPU_LONGEST_NAME];
	size_t size = address && *address
			      ? elf_file_read(kernels->file, *address, name, sizeof(name))
			      : 0;

	if (!size || !memchr(name, 0, size))
		return NULL;
	vec_push(&kernels->names, xstrdup(name));
	return kernels->names.items[kernels->names.count - 1];
}

const char *kernel_code_name_at(struct kernel_code *kernels, uint64_t address)
{
	const struct symbol *symbol = symbols_around(kernels->symbols, address);

	return symbol && symbol->address == address ? symbol->name
						    : registered_name(kernels, address);
}

static const char *name_of_stub(struct kernel_code *kernels, struct known_argument stub)
{
	if (stub.kind == ARGUMENT_CONTENT)
		return symbols_slot_name(kernels->symbols, stub.address);
	return stub.kind ? kernel_code_name_at(kernels, stub.address) : NULL;
}

/* The call that returns to the address. It is valid until `sites` changes. */
static const struct call_site *find_call(struct kernel_code *kernels, uint64_t return_address,
					 call_site_list *sites)
{
	sites->count = 0;
	call_sites_find(kernels->code, return_address - 1, sites);
	vec_for_each(site, sites)
		if (site->call.address + site->call.length == return_address)
			return site;
	return NULL;
}

/* Adds the calls of the function's cold parts, where the first launch may have been moved to. */
static void add_cold_calls(struct kernel_code *kernels, call_site_list *sites)
{
	for (size_t i = 0, count = sites->count; i < count; i++)
		if (sites->items[i].call.control == CONTROL_BRANCH)
			call_sites_find(kernels->code, sites->items[i].call.target, sites);
}

static const char *name_cached_in(struct kernel_code *kernels, const call_site_list *sites,
				  uint64_t variable)
{
	vec_for_each(site, sites)
		if (site->arguments[0].kind == ARGUMENT_ADDRESS &&
		    site->arguments[0].address == variable &&
		    calls(kernels, site, "__cudaGetKernel"))
			return name_of_stub(kernels, site->arguments[1]);
	return NULL;
}

static bool is_cached_launch(struct kernel_code *kernels, const struct call_site *site)
{
	return site && (calls(kernels, site, "__cudaLaunchKernel") ||
			calls(kernels, site, "__cudaLaunchKernel_ptsz"));
}

const char *kernel_code_name_launched(struct kernel_code *kernels, uint64_t caller,
				      uint64_t outer_caller)
{
	call_site_list sites = { 0 };
	const struct call_site *launch = find_call(kernels, caller, &sites);
	const char *name = NULL;
	struct extent helper;

	if (!is_cached_launch(kernels, launch)) {
		launch = NULL;
	} else if (!launch->arguments[0].kind && code_extent(kernels->code, caller - 1, &helper)) {
		launch = find_call(kernels, outer_caller, &sites);
		if (launch && launch->call.target != helper.start)
			launch = NULL;
	}
	if (launch && launch->arguments[0].kind == ARGUMENT_CONTENT) {
		uint64_t variable = launch->arguments[0].address;

		name = name_cached_in(kernels, &sites, variable);
		if (!name) {
			add_cold_calls(kernels, &sites);
			name = name_cached_in(kernels, &sites, variable);
		}
	}
	vec_free(&sites);
	return name;
}
