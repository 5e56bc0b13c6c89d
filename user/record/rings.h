/* The ring buffers, one for each group of CPUs, and the threads that move them to the capture. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "capture/writer.h"

struct rings;

struct ring_plan {
	uint32_t count, cpus_per_ring;
	uint64_t size; /* of each */
};

/* `total_size` and `count` are the user's wishes, or 0. */
struct ring_plan rings_plan(uint32_t cpus, uint64_t total_size, uint32_t count);

int rings_new(struct ring_plan plan, struct rings **rings, struct error *error);
/* The map of rings that BPF programs index. */
int rings_map_fd(const struct rings *rings);
int rings_start(struct rings *rings, struct capture_writer *writer, struct error *error);
/* Whether all that the rings held at the mark has been written. Both accept NULL. */
void rings_mark(struct rings *rings);
bool rings_have_passed_mark(const struct rings *rings);
/* Writes what is left in them first, if they were started. */
void rings_free(struct rings *rings);
