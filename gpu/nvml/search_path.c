#include "gpu/nvml/search_path.h"

#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "gpu/nvml/monitor/monitor.h"

bool started_through_loader(void)
{
	return getauxval(AT_BASE) == 0;
}

/* Above it, a folder like /tmp will do: nobody can replace what somebody else owns there. */
static bool is_guarded(const char *real_path)
{
	char path[PATH_MAX];
	struct stat status;

	strcpy(path, real_path);
	for (bool above = false;; above = true) {
		if (stat(*path ? path : "/", &status) != 0 ||
		    (status.st_uid && status.st_uid != geteuid()))
			return false;

		bool others_write =
			status.st_mode & S_IWOTH || (status.st_mode & S_IWGRP && status.st_gid);

		if (others_write && !(above && status.st_mode & S_ISVTX))
			return false;
		if (!*path)
			return true;
		*strrchr(path, '/') = '\0';
	}
}

static void append(char **list, const char *folder, size_t length)
{
	char *longer = xasprintf("%s%s%.*s", *list, **list ? ":" : "", (int)length, folder);

	free(*list);
	*list = longer;
}

static void consider(struct search_path *path, const char *entry)
{
	char folder[PATH_MAX], file[PATH_MAX];

	if (!realpath(*entry ? entry : ".", folder))
		return;

	char *name = xasprintf("%s/%s", folder, NVML_LIBRARY);
	bool has_nvml = realpath(name, file);

	/* The loader would read these characters as its own. */
	if (entry[0] == '/' && !strpbrk(folder, ":;$") && is_guarded(folder) &&
	    (!has_nvml || is_guarded(file)))
		append(&path->trusted, folder, strlen(folder));
	else if (has_nvml && !path->refused)
		path->refused = xstrdup(name);
	free(name);
}

/* ebprof cannot start without its own libraries, and already runs their code. */
static int add_own_folder(struct dl_phdr_info *library, size_t size, void *context)
{
	const char *slash = strrchr(library->dlpi_name, '/');
	const char *given = getenv("LD_LIBRARY_PATH") ?: "";
	struct search_path *path = context;

	if (!slash)
		return 0;

	size_t length = slash - library->dlpi_name;

	if (started_through_loader() || memmem(given, strlen(given), library->dlpi_name, length))
		append(&path->trusted, library->dlpi_name, length);
	return 0;
}

struct search_path search_path_find(void)
{
	struct search_path path = { xstrdup("") };
	char *given = xstrdup(getenv("LD_LIBRARY_PATH") ?: "");

	/* A loader that came with ebprof works only with the libc that came with it. */
	if (started_through_loader())
		dl_iterate_phdr(add_own_folder, &path);
	for (char *rest = *given ? given : NULL; rest;)
		consider(&path, strsep(&rest, ":;"));
	free(given);
	if (!started_through_loader())
		dl_iterate_phdr(add_own_folder, &path);
	return path;
}

void search_path_free(struct search_path *path)
{
	free(path->trusted);
	free(path->refused);
}
