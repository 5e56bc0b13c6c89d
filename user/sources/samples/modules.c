#include "sources/samples/modules.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/units.h"
#include "symbols/symbolizer.h"
#include "timeline/names.h"

#define MAX_FILES 8192
#define MAX_UNREADABLE 65536

struct modules {
	VEC(struct module *) all;
	struct file_cache *files;
	struct table by_file; /* a mapped_file's id to its module */
	struct names paths;
	struct table unreadable; /* a path's name_id to its module */
	struct module *vdso;
	size_t most_files;
};

struct module *modules_add(struct modules *modules, enum module_kind kind)
{
	struct module *module = xcalloc(1, sizeof(*module));

	vec_push(&modules->all, module);
	*module = (struct module){ kind, (uint32_t)modules->all.count };
	return module;
}

static void add_vdso(struct modules *modules)
{
	struct module *vdso = modules->vdso = modules_add(modules, MODULE_VDSO);
	int copy = symbolizer_copy_vdso();

	vdso->path = xstrdup("[vdso]");
	if (copy < 0)
		return;
	file_cache_find(modules->files, copy, vdso->path, SIZE_MAX, &vdso->file);
	close(copy);
}

struct modules *modules_new(void)
{
	struct modules *modules = xcalloc(1, sizeof(*modules));
	struct rlimit limit = { 0 };

	modules->files = file_cache_new();
	modules->by_file = TABLE_OF(uint32_t, struct module *);
	modules->unreadable = TABLE_OF(name_id, struct module *);
	names_init(&modules->paths);
	add_vdso(modules);
	/* The probes of the other sources need descriptors too. */
	getrlimit(RLIMIT_NOFILE, &limit);
	modules->most_files = limit.rlim_cur / 4 < MAX_FILES ? limit.rlim_cur / 4 : MAX_FILES;
	return modules;
}

void modules_free(struct modules *modules)
{
	vec_for_each(module, &modules->all) {
		eh_frame_free((*module)->frames);
		free((*module)->path);
		free(*module);
	}
	vec_free(&modules->all);
	file_cache_free(modules->files);
	table_free(&modules->by_file);
	table_free(&modules->unreadable);
	names_free(&modules->paths);
	free(modules);
}

struct module *modules_at(const struct modules *modules, uint32_t id)
{
	return modules->all.items[id - 1];
}

/* Old kernels give the inode of an overlay's lower file, so the same path will do as well. */
static int open_mapped(pid_t tid, const struct code_area *area)
{
	char link[80], path[PATH_MAX] = "";
	struct stat status;

	snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, area->start,
		 area->end);

	int handle = open(link, O_PATH | O_CLOEXEC);

	if (handle < 0 || (fstat(handle, &status) == 0 && status.st_ino == area->inode) ||
	    (readlink(link, path, sizeof(path) - 1) > 0 &&
	     strcmp(mapped_path_trim(path), area->path) == 0))
		return handle;
	close(handle);
	return -1;
}

/* A file that has changed since it was mapped may be another with the same inode. */
static int open_by_path(const char *root, const struct code_area *area, uint64_t time)
{
	struct clock_snapshot now = clock_take_snapshot();
	char *path = xasprintf("%s%s", root, area->path);
	int handle = open(path, O_PATH | O_CLOEXEC);
	struct stat status;

	free(path);
	if (handle < 0 || (fstat(handle, &status) == 0 && status.st_ino == area->inode &&
			   status.st_ctim.tv_sec * NS_PER_S + status.st_ctim.tv_nsec <=
				   now.unix_ns - (now.boot_ns - time)))
		return handle;
	close(handle);
	return -1;
}

static int open_under_root(pid_t tid, const struct code_area *area, uint64_t time)
{
	char root[32];

	snprintf(root, sizeof(root), "/proc/%d/root", tid);
	return open_by_path(root, area, time);
}

static int open_area(const struct lineage *owner, const struct code_area *area, uint64_t time)
{
	int handle = open_mapped(owner->thread, area);

	if (handle < 0 && owner->thread != owner->ids[0])
		handle = open_mapped(owner->ids[0], area);
	if (handle < 0 && owner->thread != owner->ids[0])
		handle = open_under_root(owner->thread, area, time);
	for (size_t i = 0; handle < 0 && i < ARRAY_SIZE(owner->ids) && owner->ids[i]; i++)
		handle = open_under_root(owner->ids[i], area, time);
	return handle < 0 ? open_by_path("", area, time) : handle;
}

static struct module *find_in(struct modules *modules, struct table *table, uint32_t key,
			      enum module_kind kind, const char *path)
{
	struct module **known = table_put(table, &key);

	if (!*known) {
		*known = modules_add(modules, kind);
		(*known)->path = xstrdup(path);
	}
	return *known;
}

static struct module *find_unreadable(struct modules *modules, const char *path)
{
	if (modules->unreadable.count >= MAX_UNREADABLE)
		path = "[unknown]";
	return find_in(modules, &modules->unreadable,
		       names_intern(&modules->paths, path, strlen(path)), MODULE_UNREADABLE, path);
}

static struct module *find_file(struct modules *modules, int handle, const struct code_area *area,
				uint64_t *bias)
{
	const char *path = area->path;
	struct mapped_file *file = NULL;
	struct module *module = NULL;

	if (handle < 0 ||
	    file_cache_find(modules->files, handle, path, modules->most_files, &file) != 0) {
		module = find_unreadable(modules, path);
	} else if (file && elf_file_load_bias(file->elf, area->start, area->offset, bias)) {
		module = find_in(modules, &modules->by_file, file->id, MODULE_FILE, path);
		module->file = file;
	}
	return module;
}

struct module *modules_find(struct modules *modules, const struct lineage *owner,
			    const struct code_area *area, uint64_t time, uint64_t *bias)
{
	*bias = area->start;
	if (strcmp(area->path, "[vdso]") == 0)
		return modules->vdso;
	/* The kernel's pages for uprobes, and the like. */
	if (strncmp(area->path, "[uprobes", strlen("[uprobes")) == 0 ||
	    strcmp(area->path, "[vsyscall]") == 0)
		return find_unreadable(modules, area->path);
	if (!area->inode || area->path[0] != '/')
		return NULL;
	*bias = area->start - area->offset;

	int handle = open_area(owner, area, time);
	struct module *module = find_file(modules, handle, area, bias);

	if (handle >= 0)
		close(handle);
	return module;
}

void module_study(struct module *module)
{
	const struct elf_file *elf = module->file->elf;
	GElf_Ehdr header;

	if (module->frames)
		return;
	module->frames = eh_frame_new(elf);
	module->entry = gelf_getehdr(elf_file_handle(elf), &header) ? header.e_entry : 0;
	module->is_go = elf_file_has_section(elf, ".go.buildinfo");
}
