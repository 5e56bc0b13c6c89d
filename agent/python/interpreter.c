#include "agent/python/interpreter.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/python/releases.h"

static struct {
	void *library;
	int minor;
	int (*is_initialized)(void);
	int (*is_finalizing)(void);
} python;

static int match_libpython(struct dl_phdr_info *info, size_t size, void *path)
{
	return strstr(info->dlpi_name, "libpython3") &&
	       snprintf(path, PATH_MAX, "%s", info->dlpi_name);
}

/* The handle is never closed, so the interpreter cannot be unloaded under a job. */
static void *open_interpreter(void)
{
	char path[PATH_MAX];
	void *program = dlopen(NULL, RTLD_LAZY);

	if (program && dlsym(program, "Py_GetVersion"))
		return program;
	return dl_iterate_phdr(match_libpython, path) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD)
						      : NULL;
}

static const char *check_build(void)
{
	const char *(*get_version)(void) = python.library ? python_symbol("Py_GetVersion") : NULL;

	if (!get_version)
		return "its Python does not export the C API; use a build that can load extensions";

	const char *version = get_version();

	python.minor = strncmp(version, "3.", 2) == 0 ? (int)strtol(version + 2, NULL, 10) : 0;
	if (python.minor < PYTHON_OLDEST_MINOR || python.minor > PYTHON_NEWEST_MINOR)
		return "its Python is not one of CPython 3.10 to 3.14, which ebprof knows";
	if (python_symbol("_Py_DecRefShared"))
		return "its Python is a free-threaded build; ebprof knows only those with a GIL";
	if (python.minor < 13 && python_symbol("_Py_ForgetReference"))
		return "its Python was built with --with-trace-refs; use a plain build";
	python.is_initialized = python_symbol("Py_IsInitialized");
	python.is_finalizing =
		python_symbol("Py_IsFinalizing") ?: python_symbol("_Py_IsFinalizing");
	if (!python.is_initialized || !python.is_finalizing)
		return "its Python exports only part of the C API; use a plain build";
	/* Before 3.14, finalizing ends a thread that waits for the GIL with pthread_exit. */
	if (python.minor < 14 && !dlopen("libgcc_s.so.1", RTLD_NOW))
		return "it lacks libgcc_s.so.1, without which Python could abort as it exits; "
		       "install that";
	return NULL;
}

bool python_find(enum source_id source)
{
	python.library = python.library ?: open_interpreter();

	const char *problem = check_build();

	if (problem)
		agent_say(source, AGENT_FAILED, "%s", problem);
	return !problem;
}

int python_minor(void)
{
	return python.minor;
}

void *python_symbol(const char *name)
{
	return dlsym(python.library, name);
}

bool python_is_running(void)
{
	return python.is_initialized() && !python.is_finalizing();
}
