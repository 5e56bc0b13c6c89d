/* A process's place in a distributed job, from the few variables that its launcher gave it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Captures hold these numbers. */
enum launcher {
	LAUNCHER_NONE = 0,
	LAUNCHER_TORCH = 1,
	LAUNCHER_JAX = 2,
	LAUNCHER_OPEN_MPI = 3,
	LAUNCHER_MVAPICH = 4,
	LAUNCHER_PMI = 5,
	LAUNCHER_PMIX = 6,
	LAUNCHER_SLURM = 7,
	LAUNCHER_KUBERNETES = 8,
};

struct job_place {
	enum launcher launcher;
	uint32_t rank;
	uint32_t world_size; /* 0 if it is not known */
	uint64_t job;        /* a hash that all its ranks share, and other jobs seldom */
};

/* Each returns false, and zeroes `place`, if there is no rank. */
bool job_place_in(const char *environment, size_t size, struct job_place *place);
bool job_place_of(pid_t pid, struct job_place *place);
/* ebprof's own or, since sudo drops variables, that of its nearest ancestor that has one. */
bool job_place_own(struct job_place *place);

/* Whether `outer` only counts the launchers of `inner`'s job, as srun counts those of torchrun. */
bool job_place_is_outside(const struct job_place *outer, const struct job_place *inner);
