#include "target/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/table.h"
#include "target/process.h"

#define AGENT_PATH "/memfd:ebprof-agent"

/* With the size and time, because probes planned for a file's old contents would wreck its new. */
struct file_identity {
	uint64_t device, inode, size, modified_s, modified_ns;
};

struct file_cache {
	struct table files; /* struct file_identity to a mapped_file, or to NULL if it is not ELF */
	uint32_t count;
};

struct file_cache *file_cache_new(void)
{
	struct file_cache *cache = xcalloc(1, sizeof(*cache));

	cache->files = TABLE_OF(struct file_identity, struct mapped_file *);
	return cache;
}

void file_cache_free(struct file_cache *cache)
{
	struct mapped_file **file;

	if (!cache)
		return;
	for (size_t at = 0; (file = table_next(&cache->files, &at, NULL));) {
		if (!*file)
			continue;
		elf_file_close((*file)->elf);
		close((*file)->fd);
		free((*file)->path);
		free(*file);
	}
	table_free(&cache->files);
	free(cache);
}

static struct mapped_file *new_file(struct file_cache *cache, int fd, const char *path,
				    struct timespec modified)
{
	struct elf_file *elf = elf_file_open(fd);

	if (!elf) {
		close(fd);
		return NULL;
	}

	struct mapped_file *file = xcalloc(1, sizeof(*file));

	*file = (struct mapped_file){ cache->count++, xstrdup(path), NULL, fd, elf, modified };
	file->name = basename(file->path);
	return file;
}

bool mapped_file_has_changed(const struct mapped_file *file)
{
	struct stat status;

	return fstat(file->fd, &status) == 0 && (status.st_mtim.tv_sec != file->modified.tv_sec ||
						 status.st_mtim.tv_nsec != file->modified.tv_nsec);
}

int file_cache_find(struct file_cache *cache, int handle, const char *path, size_t most,
		    struct mapped_file **file)
{
	struct stat status;
	char link[32];

	*file = NULL;
	if (fstat(handle, &status) != 0 || !S_ISREG(status.st_mode))
		return 0;

	struct file_identity identity = { status.st_dev, status.st_ino, status.st_size,
					  status.st_mtim.tv_sec, status.st_mtim.tv_nsec };
	struct mapped_file **known = table_get(&cache->files, &identity);

	if (!known && cache->count >= most)
		return -EMFILE;
	if (!known) {
		snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);

		int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

		if (fd < 0)
			return -errno;
		known = table_put(&cache->files, &identity);
		*known = new_file(cache, fd, path, status.st_mtim);
	}
	*file = *known;
	return 0;
}

struct mapped_file *file_cache_open(struct file_cache *cache, const char *path)
{
	struct mapped_file *file = NULL;
	int handle = open(path, O_PATH | O_CLOEXEC);

	if (handle < 0)
		return NULL;

	char *real = realpath(path, NULL);

	file_cache_find(cache, handle, real ?: path, SIZE_MAX, &file);
	free(real);
	close(handle);
	return file;
}

char *mapped_path_trim(char *path)
{
	static const char deleted[] = " (deleted)";
	size_t length = strlen(path), suffix = strlen(deleted);

	if (length > suffix && strcmp(path + length - suffix, deleted) == 0)
		path[length - suffix] = '\0';
	return path;
}

static bool parse_code_area(char *line, struct code_area *area)
{
	char *at = line;

	area->start = strtoull(at, &at, 16);
	area->end = strtoull(at + 1, &at, 16);
	if (strlen(at) < 6 || at[3] != 'x')
		return false;
	area->is_shared = at[4] != 'p';
	area->offset = strtoull(at + 5, &at, 16);
	at = strchr(at + 1, ' ');
	if (!at)
		return false;
	area->inode = strtoull(at, &at, 10);
	at[strcspn(at, "\n")] = '\0';
	area->path = mapped_path_trim(at + strspn(at, " "));
	return true;
}

/* Only private mappings can be probed. */
static bool can_be_probed(const struct code_area *area)
{
	return !area->is_shared && area->inode && area->path[0] == '/';
}

/* The path may name another file by now, or in this mount namespace, so it is the last resort. */
static int open_handle(pid_t tid, const struct code_area *range)
{
	char path[PATH_MAX + 32];
	struct stat status;

	snprintf(path, sizeof(path), "/proc/%d/map_files/%lx-%lx", tid, range->start, range->end);

	int handle = open(path, O_PATH | O_CLOEXEC);

	if (handle >= 0 || (errno != EPERM && errno != EACCES))
		return handle < 0 ? -errno : handle;
	snprintf(path, sizeof(path), "/proc/%d/root%s", tid, range->path);
	handle = open(path, O_PATH | O_CLOEXEC);
	if (handle >= 0 && fstat(handle, &status) == 0 && status.st_ino == range->inode)
		return handle;
	if (handle >= 0)
		close(handle);
	return -EACCES;
}

static int add_range(struct file_cache *cache, pid_t tid, const struct code_area *range,
		     mapping_list *mappings)
{
	struct mapping mapping = { .loaded = true };
	int handle = open_handle(tid, range);

	/* It was unmapped, or the process ended, since the line was read. */
	if (handle == -ENOENT || handle == -ESRCH)
		return 0;
	/* Without CAP_SYS_ADMIN a memfd is out of reach, and nothing is sought in the agent's. */
	if (handle < 0)
		return strncmp(range->path, AGENT_PATH, strlen(AGENT_PATH)) ? handle : 0;

	int failure = file_cache_find(cache, handle, range->path, SIZE_MAX, &mapping.file);

	close(handle);
	if (!mapping.file ||
	    !elf_file_load_bias(mapping.file->elf, range->start, range->offset, &mapping.load_bias))
		return failure;
	vec_for_each(known, mappings)
		if (known->file == mapping.file && known->load_bias == mapping.load_bias)
			return 0;
	vec_push(mappings, mapping);
	return 0;
}

static void put_program_first(pid_t tid, struct mapping *mappings, size_t count)
{
	struct stat program, status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", tid);
	if (stat(path, &program) != 0)
		return;
	for (size_t i = 0; i < count; i++) {
		struct mapping mapping = mappings[i];

		if (fstat(mapping.file->fd, &status) == 0 && status.st_dev == program.st_dev &&
		    status.st_ino == program.st_ino) {
			memmove(mappings + 1, mappings, i * sizeof(*mappings));
			mappings[0] = mapping;
			return;
		}
	}
}

int mappings_read(struct file_cache *cache, pid_t pid, mapping_list *mappings, struct error *error)
{
	pid_t tid = process_live_thread(pid);
	size_t first = mappings->count, capacity = 0;
	struct code_area range;
	char path[32], *line = NULL;
	int result = 0;

	snprintf(path, sizeof(path), "/proc/%d/maps", tid);

	FILE *maps = fopen(path, "re");

	if (!maps && (errno == ENOENT || errno == ESRCH))
		return error_set(error, ESRCH, "process %d has ended; give one that is running",
				 pid);
	if (!maps)
		return error_set(error, errno,
				 "cannot read the mappings of process %d: %s; use sudo", pid,
				 strerror(errno));
	while (getline(&line, &capacity, maps) > 0) {
		int failure = parse_code_area(line, &range) && can_be_probed(&range)
				      ? add_range(cache, tid, &range, mappings)
				      : 0;

		if (failure)
			result = error_set(error, failure, "cannot open %s in process %d: %s; %s",
					   range.path, pid, strerror(-failure),
					   failure == -EMFILE ? "raise 'ulimit -n'" : "use sudo");
	}
	free(line);
	fclose(maps);
	if (mappings->count > first)
		put_program_first(tid, mappings->items + first, mappings->count - first);
	return result;
}

void mappings_visit_code(pid_t tid, code_area_visitor *visit, void *context)
{
	struct code_area area;
	char path[32], *line = NULL;
	size_t capacity = 0;

	snprintf(path, sizeof(path), "/proc/%d/maps", tid);

	FILE *maps = fopen(path, "re");

	if (!maps)
		return;
	while (getline(&line, &capacity, maps) > 0)
		if (parse_code_area(line, &area))
			visit(context, &area);
	free(line);
	fclose(maps);
}

static void add_span(void *context, const struct code_area *area)
{
	code_span_list *spans = context;

	if (can_be_probed(area))
		vec_push(spans, (struct code_span){ area->start, area->end, area->offset });
}

void mappings_read_spans(pid_t tid, code_span_list *spans)
{
	mappings_visit_code(tid, add_span, spans);
}
