#include "host/search_path.h"

#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

bool started_through_loader(void)
{
	return getauxval(AT_BASE) == 0;
}

static bool others_can_write(const struct stat *status, const struct trusted_writers *writers)
{
	bool trusts_group = !status->st_gid;

	for (size_t i = 0; i < ARRAY_SIZE(writers->groups); i++)
		trusts_group |= status->st_gid == writers->groups[i];
	return status->st_mode & S_IWOTH || (status->st_mode & S_IWGRP && !trusts_group);
}

static bool trusts_owner(uid_t owner, const struct trusted_writers *writers)
{
	return !owner || owner == geteuid() || owner == writers->users[0] ||
	       owner == writers->users[1];
}

/* Above it, a folder like /tmp will do: nobody can replace what somebody else owns there. */
bool path_is_guarded(const char *real_path, const struct trusted_writers *writers, char *weak)
{
	struct stat status;

	strcpy(weak, real_path);
	for (bool above = false;; above = true) {
		if (stat(weak, &status) != 0 || !trusts_owner(status.st_uid, writers) ||
		    (others_can_write(&status, writers) && !(above && status.st_mode & S_ISVTX)))
			return false;
		if (!weak[1])
			return true;

		char *slash = strrchr(weak, '/');

		slash[slash == weak] = '\0';
	}
}

static bool is_guarded(const char *real_path)
{
	char weak[PATH_MAX];

	return path_is_guarded(real_path, &(struct trusted_writers){ 0 }, weak);
}

static void append(char **list, const char *folder, size_t length)
{
	char *longer = xasprintf("%s%s%.*s", *list, **list ? ":" : "", (int)length, folder);

	free(*list);
	*list = longer;
}

static void consider(struct search_path *path, const char *entry, const char *library)
{
	char folder[PATH_MAX], file[PATH_MAX];

	if (!realpath(*entry ? entry : ".", folder))
		return;

	char *name = xasprintf("%s/%s", folder, library ?: "");
	bool has_library = library && realpath(name, file);

	/* The loader would read these characters as its own. */
	if (entry[0] == '/' && !strpbrk(folder, ":;$") && is_guarded(folder) &&
	    (!has_library || is_guarded(file)))
		append(&path->trusted, folder, strlen(folder));
	else if (has_library && !path->refused)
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

struct search_path search_path_find(const char *library)
{
	struct search_path path = { xstrdup("") };
	char *given = xstrdup(getenv("LD_LIBRARY_PATH") ?: "");

	/* A loader that came with ebprof works only with the libc that came with it. */
	if (started_through_loader())
		dl_iterate_phdr(add_own_folder, &path);
	for (char *rest = *given ? given : NULL; rest;)
		consider(&path, strsep(&rest, ":;"), library);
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
