/* Where the stub goes in a target. Once there it stays, and later injections use it. */
#pragma once

#include "inject/program.h"

struct placement {
	uint64_t stub; /* 0 if it is not there yet */
	uint64_t boot; /* if not: room for its first part */
};

int placement_find(const struct program *program, struct placement *placement, struct error *error);
/* Both write through a stopped thread. */
int placement_write_boot(pid_t tid, uint64_t address);
int placement_write_stub(const struct program *program, pid_t tid, uint64_t address);

static inline uint64_t stub_label_at(uint64_t base, const uint8_t *label)
{
	return base + ((uintptr_t)label - (uintptr_t)stub_start);
}
