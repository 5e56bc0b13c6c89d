/* A folder that the ranks of one job share: each has rank-N/ in it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

#define RANK_FOLDER_PREFIX "rank-"
#define RANK_FOLDER_FORMAT "%s/" RANK_FOLDER_PREFIX "%u"

typedef VEC(uint32_t) rank_numbers;

/* The N of each rank-N, in order. */
rank_numbers job_folder_ranks(const char *folder);

/* What the start of a capture says of its job. */
struct job_part {
	const char *problem; /* why it cannot be used; or NULL */
	bool is_known;       /* the next three are */
	uint64_t job;
	uint32_t rank, world_size;
};

/* `folder` has the capture. Appends to `held`, unless it is NULL, the ranks that it records. */
struct job_part job_part_read(const char *folder, rank_numbers *held);

/* Ranks in a row that have no capture to read, for one reason. */
struct job_gap {
	uint32_t first, last;
	const char *reason;
};

struct job_folder {
	VEC(char *) parts; /* the ranks' folders that can be read */
	VEC(struct job_gap) gaps;
	uint32_t world_size; /* 0 if it is not known */
	bool is_mixed;       /* they are not all of one job */
};

/* False if it has a capture of its own, or no rank has one. */
bool job_folder_is_one(const char *path);
void job_folder_read(const char *path, struct job_folder *job);
void job_folder_free(struct job_folder *job);
