/* The program that a process runs now: its files, its glibc, and its memory until it execs. */
#pragma once

#include "inject/stub_x86_64.h"
#include "target/mappings.h"
#include "unwind/eh_frame.h"

/* What it takes to follow a stack through a file. */
struct study {
	struct eh_frame *frames;
	bool has_malloc;
	bool done;
};

struct program {
	pid_t pid;
	int memory;
	struct file_cache *cache;
	mapping_list files;
	struct mapping libc, loader;
	struct mapping libpthread, libdl; /* `file` may be NULL */
	struct stub_imports imports;
	uint64_t syscall_function;
	bool is_before_2_34;
	VEC(struct study) studies; /* by the file's id */
};

struct program *program_new(pid_t pid);
void program_free(struct program *program);
/* Reads it anew. -EAGAIN: it is still starting. Any other failure is a reason to refuse it. */
int program_read(struct program *program, struct error *error);
/* False after an exec. */
bool program_is_run_by(const struct program *program, pid_t tid);
/* Slow for a large file. */
void program_study(struct program *program, const struct mapping *mapping);
/* NULL until program_study has read the file. */
const struct study *program_studied(const struct program *program, const struct mapping *mapping);
/* The file whose code holds the address, or NULL. */
const struct mapping *program_code_at(const struct program *program, uint64_t address);
/* For libc and the libraries that were later merged into it. */
bool program_is_libc(const struct program *program, const struct mapping *mapping);

/* These never reach a later program. They ignore page protections. */
bool program_peek(const struct program *program, uint64_t address, void *data, size_t size);
bool program_poke(const struct program *program, uint64_t address, const void *data, size_t size);
