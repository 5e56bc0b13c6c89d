/*
 * What code each target had at an address at a given moment. A stack is unwound some time after it
 * was taken, when its process may have unloaded a library, run exec or ended.
 */
#pragma once

#include "sources/samples/modules.h"
#include "symbols/symbolizer.h"

struct recorder;
struct spaces;
struct space;

/* Free *spaces after a failure too. */
int spaces_new(const struct recorder *recorder, struct modules *modules,
	       struct symbolizer *symbolizer, struct spaces **spaces, struct error *error);
void spaces_free(struct spaces *spaces);

/* Reads the kernel's log. It must be called often enough to keep that from filling. */
void spaces_catch_up(struct spaces *spaces);
/* Drops what only a stack from before `time` would need. */
void spaces_forget_before(struct spaces *spaces, uint64_t time);
/* How often the log was full. */
uint64_t spaces_lapses(const struct spaces *spaces);

/* The process, known up to `time`. It is valid until the next call of any function above. */
struct space *spaces_find(struct spaces *spaces, pid_t pid, uint64_t time);
/* NULL if it had no code there. Otherwise *address gets the module's own. */
struct module *space_locate(struct spaces *spaces, struct space *space, uint64_t time, uint64_t ip,
			    uint64_t *address);
