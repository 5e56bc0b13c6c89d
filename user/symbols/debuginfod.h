/* Downloads debug files with libdebuginfod, which is loaded only for --debuginfod. */
#pragma once

#include "base/error.h"

struct debuginfod;

/* It contacts no server yet. */
int debuginfod_open(struct debuginfod **debuginfod, struct error *error);
void debuginfod_close(struct debuginfod *debuginfod);
/* A descriptor, or a negative errno. Once the servers fail, it warns and stops asking them. */
int debuginfod_fetch(struct debuginfod *debuginfod, const char *build_id);
