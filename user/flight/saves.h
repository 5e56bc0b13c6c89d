/* The saves of one run, each a folder: writes them, has them exported, and keeps them few. */
#pragma once

#include "flight/cause.h"
#include "flight/exporter.h"

struct saves;

/* Creates the folder `path`. Call it before any thread starts, and saves_free even if it fails. */
int saves_open(const char *path, uint32_t most, save_finisher *finish, void *context,
	       struct saves **saves, struct error *error);
void saves_free(struct saves *saves);
struct exporter *saves_exporter(struct saves *saves);

/* Copies the capture in `fd` to a new folder. Its formats follow. */
int saves_add(struct saves *saves, const struct cause *cause, int fd, struct error *error);
/* When the exporter's descriptor is readable. */
void saves_tend(struct saves *saves);
/* Waits for all the formats. Fails if any that it waited for did. */
int saves_finish(struct saves *saves, struct error *error);
