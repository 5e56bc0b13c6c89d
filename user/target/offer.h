/*
 * A file that a variable tells a command to load. The command and its children keep the path for
 * life, so it is in a folder where nobody but root can put another file in its place.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct offer {
	char *variable;   /* NAME=PATH, or NULL if nothing was offered */
	const char *path; /* within it */
	int fd;           /* locked for as long as its code is to wait for ebprof */
	bool open;
};

struct offered {
	const char *variable;
	const char *prefix, *infix, *suffix; /* of its name; leftovers are known by the first */
	const void *bytes;
	size_t size;
};

int offer_make(struct offer *offer, const struct offered *file, struct error *error);
/* Whether the process started with the variable. */
bool offer_reached(const struct offer *offer, pid_t pid);
/* Removes the file. */
void offer_withdraw(struct offer *offer);
void offer_free(struct offer *offer);
