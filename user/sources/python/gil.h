/* Runs the program that times waits for the GIL, and saves its totals. */
#pragma once

#include "record/source.h"

struct python_gil_bpf;

/* The source `sched` must be on. The caller frees *loaded, after a failure too. */
int gil_load(struct recorder *recorder, int processes_fd, struct python_gil_bpf **loaded,
	     struct error *error);
void gil_save(struct recorder *recorder, const struct python_gil_bpf *bpf, uint64_t now);
void gil_free(struct python_gil_bpf *bpf);
