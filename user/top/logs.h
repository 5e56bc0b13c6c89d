/*
 * Text that must wait while the screen is up: ebprof's messages, and what a command writes to the
 * terminal. Each goes to a file, so that no writer ever waits for the terminal or loses its reader.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct log {
	int fd;           /* -1 for none */
	char *path;       /* NULL if it is in memory */
	uint64_t relayed; /* up to this offset */
	bool skipped;     /* some was dropped before it was relayed */
};

int log_open_in_memory(struct log *log, struct error *error);
/* In $TMPDIR, where it outlasts an ebprof that is killed. */
int log_open_on_disk(struct log *log, struct error *error);
/* Removes its file, unless `keep`. */
void log_close(struct log *log, bool keep);

/* Frees the space of all but its last 16 MiB. */
void log_trim(const struct log *log);
uint64_t log_size(const struct log *log);
/* Its last lines, for the caller to free. */
char *log_tail(const struct log *log);
/* Writes what has not been relayed yet. */
void log_relay(struct log *log, int fd);
