/* The collectives by which an input can be aligned: one rank's, of those that all ranks wait in. */
#pragma once

#include "timeline/timeline.h"

/* Fewer show nothing. */
#define SHORTEST_SEQUENCE 3

/*
 * Concurrent collectives may begin in another order on each rank. So the ends are sorted by
 * themselves: when n have ended on one rank, n have begun on every other.
 */
struct beat {
	uint64_t start, end;
	uint32_t operation; /* a hash of its name */
	uint32_t bytes;     /* a hash too; 0 if not known */
	uint32_t step;      /* 1 more than the program's own number; 0 if it gives none */
	bool is_of_world;   /* known to be among all ranks */
	bool is_on_gpu;
};

typedef VEC(struct beat) beat_list;

struct sequence {
	uint64_t place; /* in the spill */
	uint32_t count;
	bool has_rank;
	bool is_of_world;          /* as all its beats are */
	uint32_t rank, world_size; /* the latter is 0 if it is not known */
	double mean_duration;
};

/* An unnamed file, so that only the two that are being compared are in memory. Zero is empty. */
struct sequence_spill {
	int fd;
	bool is_open;
	uint64_t size;
};

int sequence_save(struct sequence_spill *spill, struct timeline *timeline,
		  struct sequence *sequence, struct error *error);
/* In place of what `beats` had. */
int sequence_load(const struct sequence_spill *spill, const struct sequence *sequence,
		  beat_list *beats, struct error *error);
void sequence_spill_close(struct sequence_spill *spill);
