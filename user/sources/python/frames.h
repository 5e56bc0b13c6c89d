/* Adds Python frames to the samples, and to every other stack that the stack worker gets. */
#pragma once

#include "record/source.h"
#include "sources/python/catalog.h"

struct python_frames;

/* The source `samples` must be on. The caller frees *made, after a failure too. */
int python_frames_new(struct recorder *recorder, int processes_fd, struct code_catalog *catalog,
		      struct python_frames **made, struct error *error);
void python_frames_free(struct python_frames *frames);
