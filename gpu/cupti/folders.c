/*
 * Nothing is opened on the target's behalf here: a link such as /usr/local/cuda means something
 * only in its own mount namespace, so the agent tries the folders, with the target's rights.
 */
#include "gpu/cupti/folders.h"

#include <dirent.h>
#include <elf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/strings.h"
#include "target/symbols.h"

#define MAX_ENVIRONMENT (256 * 1024)

/* Adds the first `length` bytes of `base` with `rest` after them, if that is new and fits. */
static void add(struct cupti_search *search, const char *base, size_t length, const char *rest)
{
	char folder[CUPTI_PATH_SIZE], *at = search->folders;
	size_t size = snprintf(folder, sizeof(folder), "%.*s%s", (int)length, base, rest) + 1;

	if (folder[0] != '/' || size > sizeof(folder))
		return;
	for (; *at; at += strlen(at) + 1)
		if (!strcmp(at, folder))
			return;
	if (at + size < search->folders + sizeof(search->folders))
		memcpy(at, folder, size);
}

static void add_wheels(struct cupti_search *search, const char *path)
{
	const char *packages = strstr(path, "/site-packages/") ?: strstr(path, "/dist-packages/");

	if (!packages)
		return;

	size_t length = packages - path + strlen("/site-packages");

	add(search, path, length, "/nvidia/cu13/lib");
	add(search, path, length, "/nvidia/cuda_cupti/lib");
}

static void add_toolkit(struct cupti_search *search, const char *root)
{
	add(search, root, strlen(root), "/extras/CUPTI/lib64");
	add(search, root, strlen(root), "/lib64");
	add(search, root, strlen(root), "/lib");
}

/* A toolkit has its runtime in lib64, or in targets/x86_64-linux/lib. */
static void add_beside(struct cupti_search *search, const struct mapped_file *file)
{
	size_t length = file->name - file->path;
	const char *targets = strstr(file->path, "/targets/");

	add(search, file->path, length, "");
	if (targets)
		add(search, file->path, targets - file->path, "/extras/CUPTI/lib64");
	else
		add(search, file->path, length, "../extras/CUPTI/lib64");
}

/* Whoever started a setuid program chose its environment, and must not choose its code. */
static bool may_trust_environment(pid_t tid)
{
	Elf64_auxv_t entries[64];
	ssize_t size = io_read_text((char *)entries, sizeof(entries), "/proc/%d/auxv", tid);

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*entries); i++)
		if (entries[i].a_type == AT_SECURE)
			return !entries[i].a_un.a_val;
	return false;
}

static void add_from_environment(struct cupti_search *search, pid_t tid)
{
	char *text = xcalloc(1, MAX_ENVIRONMENT);
	ssize_t size = io_read_text(text, MAX_ENVIRONMENT, "/proc/%d/environ", tid);

	for (const char *at = text; at < text + size; at += strlen(at) + 1) {
		const char *value = strchrnul(at, '=');

		if (starts_with(at, "CUDA_HOME=") || starts_with(at, "CUDA_PATH=") ||
		    starts_with(at, "CONDA_PREFIX="))
			add_toolkit(search, value + 1);
		else if (starts_with(at, "LD_LIBRARY_PATH="))
			for (; *value; value = strchrnul(value + 1, ':'))
				add(search, value + 1, strcspn(value + 1, ":"), "");
	}
	free(text);
}

static int is_versioned_toolkit(const struct dirent *entry)
{
	return starts_with(entry->d_name, "cuda-");
}

static void add_installed(struct cupti_search *search, pid_t tid)
{
	struct dirent **entries = NULL;
	char path[CUPTI_PATH_SIZE];

	add_toolkit(search, "/usr/local/cuda");
	snprintf(path, sizeof(path), "/proc/%d/root/usr/local", tid);
	for (int i = scandir(path, &entries, is_versioned_toolkit, versionsort) - 1; i >= 0; i--) {
		snprintf(path, sizeof(path), "/usr/local/%s", entries[i]->d_name);
		add_toolkit(search, path);
		free(entries[i]);
	}
	free(entries);
	add_toolkit(search, "/opt/cuda");
	add(search, "", 0, "/usr/lib/x86_64-linux-gnu");
}

static bool defines_cupti(const struct mapped_file *file)
{
	struct symbols *symbols = symbols_load(file->elf);
	bool defines = symbols_named(symbols, "cuptiActivityRegisterCallbacks");

	symbols_free(symbols);
	return defines;
}

/* PyTorch for CUDA loads the shared CUPTI with itself. If none is there, its copy is static. */
static const struct mapped_file *find_built_in(const mapping_list *mappings)
{
	vec_for_each(mapping, mappings)
		if (mapping->loaded && !starts_with(mapping->file->name, "libcupti") &&
		    elf_file_find_export(mapping->file->elf, "cuptiActivityRegisterCallbacks"))
			return mapping->file;
	vec_for_each(mapping, mappings)
		if (mapping->loaded && starts_with(mapping->file->name, "libtorch_cuda.so"))
			return mapping->file;
	return mappings->count && defines_cupti(mappings->items[0].file) ? mappings->items[0].file
									 : NULL;
}

static void set_named(struct cupti_search *search, const char *named)
{
	char *here = named[0] == '/' ? NULL : get_current_dir_name();

	snprintf(search->named, sizeof(search->named), "%s%s%s", here ?: "", here ? "/" : "",
		 named);
	free(here);
}

void cupti_plan_search(const struct target_process *process, const char *named,
		       struct cupti_search *search)
{
	const struct mapped_file *built_in = find_built_in(&process->mappings);
	pid_t tid = process_live_thread(process->pid);

	*search = (struct cupti_search){ 0 };
	if (named)
		set_named(search, named);
	if (built_in)
		snprintf(search->built_in, sizeof(search->built_in), "%s", built_in->path);
	/* A later `import torch` takes what is loaded under that name, so its own comes first. */
	vec_for_each(mapping, &process->mappings)
		add_wheels(search, mapping->file->path);
	vec_for_each(mapping, &process->mappings)
		if (starts_with(mapping->file->name, "libcudart"))
			add_beside(search, mapping->file);
	if (may_trust_environment(tid))
		add_from_environment(search, tid);
	add_installed(search, tid);
}
