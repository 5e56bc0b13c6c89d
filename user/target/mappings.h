/* The programs and libraries that processes have mapped, each opened once and held open. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "base/error.h"
#include "base/vec.h"
#include "target/elf_file.h"

struct mapped_file {
	uint32_t id;      /* dense, from 0 */
	char *path;       /* as the first process to map it saw it; for display and matching only */
	const char *name; /* the last part of the path */
	int fd;
	struct elf_file *elf;
	struct timespec modified; /* as it was when it was opened */
};

/* A file that is held open can still be written, as cp does. */
bool mapped_file_has_changed(const struct mapped_file *file);

struct mapping {
	struct mapped_file *file;
	bool loaded;        /* false for a file that the process is only expected to load */
	uint64_t load_bias; /* if loaded: added to the file's addresses to give the process's */
};

typedef VEC(struct mapping) mapping_list;

struct file_cache;

struct file_cache *file_cache_new(void);
void file_cache_free(struct file_cache *cache);
/* NULL if the path cannot be opened or is not a program or library. */
struct mapped_file *file_cache_open(struct file_cache *cache, const char *path);
/*
 * `handle` is an O_PATH descriptor: to open a device or a pipe could block, or act on it. *file is
 * NULL if it is no program or library. Fails with -EMFILE rather than hold more than `most`.
 */
int file_cache_find(struct file_cache *cache, int handle, const char *path, size_t most,
		    struct mapped_file **file);

struct code_area {
	uint64_t start, end, offset;
	uint64_t inode;   /* 0 if it is in no file */
	const char *path; /* or a name such as "[vdso]"; it may be empty */
	bool is_shared;
};

/* Visits all that is executable, in order. A path lasts until the visitor returns. */
typedef void code_area_visitor(void *context, const struct code_area *area);
void mappings_visit_code(pid_t tid, code_area_visitor *visit, void *context);
/* Cuts off the kernel's remark that the file was deleted, and returns `path`. */
char *mapped_path_trim(char *path);

/*
 * Appends the ELF files that the process has mapped as code, the main program first. A file that
 * is loaded twice is listed twice.
 */
int mappings_read(struct file_cache *cache, pid_t pid, mapping_list *mappings, struct error *error);

struct code_span {
	uint64_t start, end; /* in memory */
	uint64_t offset;     /* in its file */
};

typedef VEC(struct code_span) code_span_list;

/* Appends the stretches of code that are mapped from files. */
void mappings_read_spans(pid_t tid, code_span_list *spans);
