/* Which group held when, in a process or on a thread, for spans that are on other tracks. */
#pragma once

#include "analysis/compare/sweep.h"

struct period {
	uint32_t owner, group;
	uint64_t start, end;
};

/* Zero-initialised is empty. */
struct periods {
	VEC(struct period) list;
	bool is_full;
	bool may_extend; /* the last one; clear it between tracks */
};

/* In order of time on each track. A run of one group is one period, with its pauses. */
void periods_add(struct periods *periods, struct period period);
/* Where different groups overlap, as the steps of a server's threads may, none holds. */
void periods_seal(struct periods *periods);
uint32_t periods_find(const struct periods *periods, uint32_t owner, uint64_t time);
