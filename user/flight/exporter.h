/*
 * Writes the formats of saves, in a process of its own at a low priority. So it holds none of the
 * recorder's locks or probes, and it is the first to go if memory runs out.
 */
#pragma once

#include <sys/types.h>

#include "base/folder.h"

/* Writes the digest and the summary, and the formats unless `lacks_room`. */
typedef int save_finisher(void *context, struct folder *folder, int capture_fd, bool lacks_room,
			  struct error *error);

struct exporter {
	pid_t pid;
	int fd; /* readable when a save is done; -1 once the process has gone */
};

/* Call it before any thread starts. The saves are in the folder `parent`. */
int exporter_start(struct exporter *exporter, const struct folder *parent, save_finisher *finish,
		   void *context, struct error *error);
/* One at a time. */
void exporter_ask(struct exporter *exporter, const char *name, bool lacks_room);
/* Waits for that one. False if it failed, which has been said on standard error. */
bool exporter_wait(struct exporter *exporter);
/* The target has been released, so there is no more reason to give way. */
void exporter_hurry(const struct exporter *exporter);
void exporter_stop(struct exporter *exporter);
