/*
 * Names batches of addresses, once the target is released. An address never gets a neighbour's
 * name. Nothing is kept between batches, so give each file's addresses all at once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"
#include "target/mappings.h"

struct symbol_options {
	string_list debug_dirs; /* --debug-dir */
	bool debuginfod;
};

/* The texts are untrusted, and last until the visitor returns. */
struct address_name {
	const char *function; /* demangled, and shorter than LONGEST_SYMBOL_TEXT */
	const char *module;   /* in the kernel only: its module or "bpf"; else NULL */
};

#define LONGEST_SYMBOL_TEXT 2048

/* Addresses may come in any order, and repeat. `visit` is called once for each that has a name. */
struct address_batch {
	const uint64_t *addresses;
	size_t count;
	void (*visit)(void *context, size_t index, const struct address_name *name);
	void *context;
};

struct symbolizer;
/* What is held of one process, so that its files can be found after it has gone. */
struct symbol_process;

/* Refuses a --debug-dir that is no folder, and a --debuginfod that cannot work. */
int symbol_options_check(const struct symbol_options *options, struct error *error);

/* It is cheap. `options` must outlive it. */
struct symbolizer *symbolizer_new(const struct symbol_options *options);
void symbolizer_free(struct symbolizer *symbolizer);

/*
 * While the process lives, and again after each exec. The result belongs to the symbolizer, and is
 * NULL if the process has gone. Every function here takes a NULL process.
 */
struct symbol_process *symbolizer_hold_process(struct symbolizer *symbolizer, pid_t pid);
/* As it ends or runs exec: opens its perf map, before its container's files are removed. */
void symbolizer_process_ended(struct symbol_process *process);

/* The file's own addresses. `process` is one that mapped it: debug files may be under its root. */
void symbolizer_name_file(struct symbolizer *symbolizer, const struct mapped_file *file,
			  const struct symbol_process *process, const struct address_batch *batch);
/* Offsets from the start of a 64-bit process's [vdso]. */
void symbolizer_name_vdso(struct symbolizer *symbolizer, const struct address_batch *batch);
/* Call it before unloading BPF programs. It fails if the kernel hides its addresses. */
int symbolizer_name_kernel(const struct address_batch *batch, struct error *error);
/* The process's addresses that are in no file. It fails if the perf map is not a safe one. */
int symbolizer_name_generated(struct symbol_process *process, const struct address_batch *batch,
			      struct error *error);

/* A descriptor of a file that holds the [vdso], or -1. */
int symbolizer_copy_vdso(void);
/* In hex, for the caller to free, or NULL. */
char *symbolizer_build_id(const struct elf_file *file);
