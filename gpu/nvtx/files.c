#include "gpu/nvtx/files.h"

#include <string.h>

#include "gpu/nvtx/library.h"
#include "target/live_code.h"

bool nvtx_file_is(const struct mapped_file *mapped, const char *prefix)
{
	return strncmp(mapped->name, prefix, strlen(prefix)) == 0;
}

static bool find_exports(struct nvtx_file *file)
{
	const struct elf_file *elf = file->mapped->elf;
	bool found = false;

	if (!nvtx_file_is(file->mapped, "libnvToolsExt") &&
	    !nvtx_file_is(file->mapped, "libnvtx3interop"))
		return false;
	for_each_nvtx_call(call) {
		uint64_t function = elf_file_find_export(elf, call->name);
		uint64_t site = function ? landings_find_site(elf, function) : 0;

		if (function && !site)
			file->problem = "its NVTX functions cannot be probed";
		file->landings.sites[call - nvtx_calls] = site;
		found |= function != 0;
	}
	return found;
}

static bool find_library(struct nvtx_file *file)
{
	const struct elf_file *elf = file->mapped->elf;

	return nvtx_file_is(file->mapped, LIBRARY_FILE_PREFIX) &&
	       (file->probe = elf_file_find_export(elf, LIBRARY_PROBE)) &&
	       (file->root = elf_file_find_export(elf, LIBRARY_ROOT));
}

struct nvtx_file *nvtx_file_inspect(const struct mapped_file *mapped)
{
	struct nvtx_file file = { mapped };

	if (find_library(&file))
		file.role = FILE_LIBRARY;
	else if (find_exports(&file))
		file.role = FILE_EXPORTS;
	else if (!nvtx_table_find(mapped->elf, &file.table))
		return NULL;
	return memcpy(xcalloc(1, sizeof(file)), &file, sizeof(file));
}

const char *nvtx_file_plan(struct nvtx_file *file)
{
	if (file->role == FILE_TABLE && !file->planned)
		file->problem = landings_plan(file->mapped->elf, &file->table, &file->landings);
	file->planned = true;
	return file->problem;
}

/* One that stays loaded for life. Of two, either may be dlmopen's, which can go. */
static const struct mapping *find_c_library(const mapping_list *mappings)
{
	const struct mapping *found = NULL;

	vec_for_each(mapping, mappings) {
		if (!mapping->loaded || (!nvtx_file_is(mapping->file, "libc.so.") &&
					 !nvtx_file_is(mapping->file, "libc-2.") &&
					 !nvtx_file_is(mapping->file, "ld-musl-")))
			continue;
		if (found)
			return NULL;
		found = mapping;
	}
	return found ?: mappings->count == 1 ? mappings->items : NULL;
}

struct echoes nvtx_process_echoes(pid_t pid, const mapping_list *mappings, struct table *known)
{
	const struct mapping *libc = find_c_library(mappings);

	if (!libc)
		return (struct echoes){ 0 };
	if (!table_get(known, &libc->file->id))
		*(struct echoes *)table_put(known, &libc->file->id) =
			landings_find_echoes(libc->file->elf);

	struct echoes echoes = *(struct echoes *)table_get(known, &libc->file->id);
	struct live_code code = { pid, mappings, libc->file };

	for (size_t i = 0; i < ARRAY_SIZE(echoes.of_argument); i++) {
		uint64_t *echo = &echoes.of_argument[i], offset;
		bool intact = *echo && elf_file_offset_of(libc->file->elf, *echo, &offset) &&
			      !live_code_problem(&code, offset);

		*echo = intact ? *echo + libc->load_bias : 0;
	}
	live_code_close(&code);
	return echoes;
}
