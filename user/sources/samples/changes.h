/*
 * The kernel's log of what changes a process's code: new executable mappings, forks and execs. It
 * has every process on the host. Nothing else shows a library that came and went between two looks.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "target/mappings.h"

enum change_kind {
	CHANGE_MAPPING,
	CHANGE_FORK,
	CHANGE_EXEC,
	CHANGE_EXIT, /* of the main thread */
};

struct change {
	enum change_kind kind;
	uint64_t time;
	pid_t pid;
	pid_t other; /* the thread that mapped, or the parent */
	struct code_area area;
};

struct change_log;

/* Free *log after a failure too. */
int change_log_open(struct change_log **log, struct error *error);
void change_log_free(struct change_log *log);

typedef void change_visitor(void *context, const struct change *change);
/* Visits the changes up to `until`, in order. False if some were lost, and then it visits none. */
bool change_log_read(struct change_log *log, uint64_t until, change_visitor *visit, void *context);
