/* What is held of each process, so that its files can be found after it has gone. */
#pragma once

#include "symbols/identity.h"
#include "symbols/symbolizer.h"

/* Processes that have the same folder share one descriptor for it. */
struct held_folder {
	int fd; /* O_PATH; -1 while it has no users */
	size_t users;
	uint64_t mount, device, inode;
};

struct symbol_process {
	pid_t pid, inner_pid;
	struct identity identity;
	uint64_t born_ticks;
	struct held_folder *root, *tmp; /* either may be NULL */
	int perf_map;                   /* a descriptor, or negative */
	const char *refusal;            /* of a perf map that is there */
};

struct held_processes {
	VEC(struct symbol_process *) processes;
	VEC(struct held_folder *) folders;
};

struct symbol_process *held_processes_add(struct held_processes *held, pid_t pid);
void held_processes_free(struct held_processes *held);

/* The end of `path` that the process itself would use: /proc shows what is above a chroot too. */
const char *held_process_path(const struct symbol_process *process, const char *path);
