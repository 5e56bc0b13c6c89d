/* The files and other bodies of code that stacks pass through. */
#pragma once

#include "sources/samples/changes.h"
#include "target/mappings.h"
#include "unwind/eh_frame.h"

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
	struct mapped_file *file;       /* of the first two kinds */
	struct symbol_process *process; /* one that has it; may be NULL */
	uint64_t naming_due;
	uint32_t defined_in; /* the numbering of definitions.c that has it; 0 for none */

	/* Set by module_study. */
	struct eh_frame *frames;
	uint64_t entry;
	bool is_go;
};

struct modules;

struct modules *modules_new(void);
void modules_free(struct modules *modules);
struct module *modules_at(const struct modules *modules, uint32_t id);
struct module *modules_add(struct modules *modules, enum module_kind kind);

/* A process, then its nearest forebears, whose root folder may outlast its own. 0 ends them. */
struct lineage {
	pid_t ids[4];
	pid_t thread; /* it may outlive the main thread, or have ended long before */
};

/*
 * What the thread's process had mapped there at `time`, and what is added to its addresses. NULL if
 * the code is in no file, or in one that is no program or library.
 */
struct module *modules_find(struct modules *modules, const struct lineage *owner,
			    const struct code_area *area, uint64_t time, uint64_t *bias);

/* For one that has a file. It does nothing the second time. */
void module_study(struct module *module);
