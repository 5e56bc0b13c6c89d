/* The files and other bodies of code that stacks pass through. */
#pragma once

#include <elfutils/libdw.h>

#include "sources/samples/changes.h"
#include "target/mappings.h"

enum module_kind {
	MODULE_FILE,
	MODULE_VDSO,
	MODULE_UNREADABLE, /* only its path is known, and its addresses are offsets in the file */
	MODULE_GENERATED,  /* all that one program made as it ran */
	MODULE_KERNEL,
};

struct module {
	enum module_kind kind;
	uint32_t id;                    /* dense, from 1 */
	char *path;                     /* NULL for the last two kinds */
	struct mapped_file *file;       /* of a MODULE_FILE */
	struct symbol_process *process; /* one that has it; may be NULL */
	bool in_capture;

	/* Set by module_study. */
	bool is_studied;
	bool is_go;
	uint64_t entry;
	Elf *elf;
	Dwarf_CFI *frames; /* may be NULL */
};

struct modules;

struct modules *modules_new(void);
void modules_free(struct modules *modules);
struct module *modules_at(const struct modules *modules, uint32_t id);
struct module *modules_add(struct modules *modules, enum module_kind kind);

/*
 * What the thread's process had mapped there at `time`, and what is added to its addresses. NULL if
 * the code is in no file, or in one that is no program or library.
 */
struct module *modules_find(struct modules *modules, pid_t tid, const struct code_area *area,
			    uint64_t time, uint64_t *bias);

/* Reads its call frame information, unless that is done. It may drop that of all the others. */
void module_study(struct modules *modules, struct module *module);
void modules_drop_studies(struct modules *modules);
