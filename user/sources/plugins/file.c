#include "sources/plugins/file.h"

#include <ebprof/plugin.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/invoker.h"
#include "base/memory.h"
#include "host/search_path.h"
#include "target/elf_file.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
#define FIRST_ABI_SIZE (offsetof(struct ebprof_plugin, close) + sizeof(void *))

/* A shell leaves ~ alone in --plugin=~/x.so, and under sudo it would be the wrong home here. */
static int explain_absence(const char *option, int cause, struct error *error)
{
	return error_set(error, cause, "--plugin: cannot open '%.*s': %s; give the path of a %s",
			 (int)strcspn(option, ":"), option, strerror(cause),
			 *option == '~'        ? "file, without ~"
			 : strchr(option, '/') ? "plugin's .so file"
					       : "file, since library folders are not searched");
}

/* Both parts may hold colons, so FILE is the longest that names a file. */
static int split(const char *option, struct plugin_file *file, struct error *error)
{
	int cause = 0;

	if (!*option || *option == ':')
		return error_usage(error, "--plugin has no file; write it like ./npu.so:ARGS");
	for (const char *end = strchr(option, '\0'); end;
	     end = memrchr(option, ':', end - option)) {
		char *path = xstrndup(option, end - option);
		bool found = realpath(path, file->path);

		cause = errno;
		free(path);
		if (found) {
			file->args = end + (*end == ':');
			return 0;
		}
	}
	return explain_absence(option, cause, error);
}

/* Whoever ran sudo, or owns this program, can run code as its user anyway. */
static int check_writers(const char *path, struct error *error)
{
	struct trusted_writers writers = { .groups[2] = getegid() };
	struct stat own;
	char weak[PATH_MAX];

	invoker_find(&writers.users[0], &writers.groups[0]);
	if (stat("/proc/self/exe", &own) == 0) {
		writers.users[1] = own.st_uid;
		writers.groups[1] = own.st_mode & S_IWGRP ? own.st_gid : 0;
	}
	if (path_is_guarded(path, &writers, weak))
		return 0;
	return error_set(error, EPERM,
			 "--plugin: '%s' would run with ebprof's privileges, and other users can "
			 "change '%s'; mend that with chown and chmod go-w, or copy the plugin to "
			 "a folder that is root's",
			 path, weak);
}

static int check_entry(const struct elf_file *elf, struct plugin_file *file, struct error *error)
{
	uint64_t address = elf_file_find_export(elf, PLUGIN_ENTRY);
	struct ebprof_plugin entry = { 0 };

	if (!address)
		return error_set(
			error, ENOEXEC,
			"--plugin: '%s' is not a plugin, as it does not export " PLUGIN_ENTRY
			"; define that with EBPROF_PLUGIN from <ebprof/plugin.h>",
			file->path);
	elf_file_read(elf, address, &entry, offsetof(struct ebprof_plugin, open));
	if (entry.needs > EBPROF_PLUGIN_ABI)
		return error_set(
			error, ENOTSUP,
			"--plugin: '%s' needs plugin ABI %u, and this ebprof has %d; use a "
			"newer ebprof, or an older build of the plugin",
			file->path, entry.needs, EBPROF_PLUGIN_ABI);

	size_t length = strnlen(entry.name, sizeof(entry.name));

	if (!entry.needs || entry.size < FIRST_ABI_SIZE || !length ||
	    length == sizeof(entry.name) || strspn(entry.name, NAME_CHARACTERS) != length)
		return error_set(error, ENOEXEC,
				 "--plugin: the entry of '%s' is malformed; define it with "
				 "EBPROF_PLUGIN, constants, and a name of up to 31 letters, digits "
				 "and \"_-.\"",
				 file->path);
	memcpy(file->name, entry.name, sizeof(file->name));
	return 0;
}

int plugin_file_find(const char *option, struct plugin_file *file, struct error *error)
{
	int failure = split(option, file, error);
	struct stat status;

	if (failure)
		return failure;
	if (strchr(file->path, '$'))
		return error_set(error, EINVAL,
				 "--plugin: the loader gives the $ in '%s' a meaning; rename it",
				 file->path);

	bool is_file = stat(file->path, &status) == 0 && S_ISREG(status.st_mode);
	int fd = is_file ? open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;

	if (is_file && fd < 0)
		return explain_absence(file->path, errno, error);

	struct elf_file *elf = is_file ? elf_file_open(fd) : NULL;

	if (elf)
		failure = check_entry(elf, file, error) ?: check_writers(file->path, error);
	else
		failure =
			error_set(error, ENOEXEC,
				  "--plugin: '%s' is not a shared library for this machine; build "
				  "the plugin with cc -shared -fPIC",
				  file->path);
	elf_file_close(elf);
	if (fd >= 0)
		close(fd);
	return failure;
}
