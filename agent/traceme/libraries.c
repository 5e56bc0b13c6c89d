#include "agent/traceme/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <string.h>

struct search {
	const char *name; /* or NULL, to go by the bias */
	uint64_t load_bias, dynamic_section;
	char path[PATH_MAX];
};

static int match(struct dl_phdr_info *library, size_t size, void *context)
{
	struct search *search = context;
	const char *slash = strrchr(library->dlpi_name, '/');
	size_t length = strlen(library->dlpi_name);

	if (!slash || length >= sizeof(search->path))
		return 0;
	if (search->name ? strcmp(slash + 1, search->name) != 0
			 : library->dlpi_addr != search->load_bias)
		return 0;
	memcpy(search->path, library->dlpi_name, length + 1);
	search->load_bias = library->dlpi_addr;
	return 1;
}

static void *hold(struct search *search)
{
	struct link_map *library = NULL;

	if (!dl_iterate_phdr(match, search))
		return NULL;

	void *handle = dlopen(search->path, RTLD_LAZY | RTLD_NOLOAD);

	if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, (void *)&library) != 0)
		return NULL;
	if (!search->name &&
	    (uintptr_t)library->l_ld != search->load_bias + search->dynamic_section)
		return NULL;
	return library->l_addr == search->load_bias ? handle : NULL;
}

void *hold_library_at(uint64_t load_bias, uint64_t dynamic_section)
{
	/* A library is mapped before it is listed. This waits for whoever is loading one. */
	dlopen(NULL, RTLD_LAZY);
	return hold(&(struct search){ NULL, load_bias, dynamic_section });
}

void *hold_library_named(const char *name)
{
	return hold(&(struct search){ name });
}
