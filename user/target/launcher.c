#include "target/launcher.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/io.h"
#include "base/strings.h"
#include "base/units.h"
#include "target/process.h"

#define USUAL_ENVIRONMENT (16 * KIB)
#define LARGEST_ENVIRONMENT (4 * MIB)
#define MOST_ANCESTORS 8

struct environment {
	const char *text;
	size_t size;
};

/* Those that are started by another come before it. */
static const struct convention {
	enum launcher launcher;
	const char *rank, *sizes[2];
	const char *job[5]; /* what is the same in all ranks, and tells jobs apart */
} conventions[] = {
#define SLURM_SIZES "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"
#define SLURM_JOB "SLURM_JOB_ID", "SLURM_STEP_ID"
	/* Not MASTER_ADDR, which rank 0 may have as localhost. */
	{ LAUNCHER_TORCH,
	  "RANK",
	  { "WORLD_SIZE" },
	  { "TORCHELASTIC_RUN_ID", "MASTER_PORT", "SLURM_JOB_ID" } },
	{ LAUNCHER_JAX,
	  "JAX_PROCESS_ID",
	  { "JAX_NUM_PROCESSES", "JAX_PROCESS_COUNT" },
	  { "SLURM_JOB_ID" } },
	{ LAUNCHER_OPEN_MPI,
	  "OMPI_COMM_WORLD_RANK",
	  { "OMPI_COMM_WORLD_SIZE" },
	  { "PMIX_NAMESPACE" } },
	{ LAUNCHER_MVAPICH, "MV2_COMM_WORLD_RANK", { "MV2_COMM_WORLD_SIZE" }, { "MPIRUN_ID" } },
	{ LAUNCHER_PMI, "PMI_RANK", { "PMI_SIZE" }, { "PMI_JOBID" } },
	{ LAUNCHER_PMIX, "PMIX_RANK", { SLURM_SIZES }, { "PMIX_NAMESPACE" } },
	{ LAUNCHER_SLURM, "SLURM_PROCID", { SLURM_SIZES }, { SLURM_JOB } },
	{ LAUNCHER_KUBERNETES, "JOB_COMPLETION_INDEX" },
};

static const char *value_of(struct environment environment, const char *name)
{
	size_t length = name ? strlen(name) : 0;
	const char *end = environment.text + environment.size;

	for (const char *at = environment.text, *next;
	     name && at < end && (next = memchr(at, '\0', end - at)); at = next + 1)
		if (strncmp(at, name, length) == 0 && at[length] == '=')
			return at + length + 1;
	return NULL;
}

static bool number_of(struct environment environment, const char *name, uint32_t *number)
{
	return parse_digits(value_of(environment, name) ?: "", number);
}

/* A batch script and the shell of salloc have SLURM_PROCID=0 too, and no step that srun made. */
static bool is_slurm_task(struct environment environment)
{
	uint32_t step;

	if (value_of(environment, "SLURM_STEP_ID"))
		return number_of(environment, "SLURM_STEP_ID", &step);
	return strcmp(value_of(environment, "ENVIRONMENT") ?: "", "BATCH") != 0;
}

static bool follows(struct environment environment, const struct convention *convention,
		    struct job_place *place)
{
	*place = (struct job_place){ convention->launcher };
	if (!number_of(environment, convention->rank, &place->rank) ||
	    (convention->launcher == LAUNCHER_SLURM && !is_slurm_task(environment)))
		return false;
	if (!number_of(environment, convention->sizes[0], &place->world_size))
		number_of(environment, convention->sizes[1], &place->world_size);
	if (place->rank >= place->world_size)
		place->world_size = 0;
	place->job = (uint64_t)place->launcher << 32 | place->world_size;
	for (const char *const *name = convention->job; *name; name++) {
		const char *value = value_of(environment, *name) ?: "";

		place->job = XXH3_64bits_withSeed(value, strlen(value), place->job);
	}
	return true;
}

bool job_place_in(const char *text, size_t size, struct job_place *place)
{
	struct job_place other;

	*place = (struct job_place){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(conventions); i++) {
		if (!follows((struct environment){ text, size }, &conventions[i], &other))
			continue;
		/* Kubeflow gives RANK to a pod, in which mpirun may then start more. */
		if (!place->launcher ||
		    (place->world_size && other.world_size > place->world_size &&
		     other.launcher != LAUNCHER_SLURM && other.launcher != LAUNCHER_PMIX))
			*place = other;
	}
	return place->launcher;
}

bool job_place_of(pid_t pid, struct job_place *place)
{
	pid_t tid = process_live_thread(pid);

	for (size_t room = USUAL_ENVIRONMENT;; room *= 16) {
		char *text = xreallocarray(NULL, room, 1);
		ssize_t size = io_read_text(text, room, "/proc/%d/environ", tid);
		bool is_whole = size < (ssize_t)room - 1 || room >= LARGEST_ENVIRONMENT;

		size = size < 0 ? 0 : size;
		if (is_whole)
			job_place_in(text, size, place);
		/* The rest of it may be secret. */
		explicit_bzero(text, size);
		free(text);
		if (is_whole)
			return place->launcher;
	}
}

bool job_place_own(struct job_place *place)
{
	struct task_status status = { .parent = getpid() };

	for (int ancestors = 0; !job_place_of(status.parent, place); ancestors++)
		if (ancestors == MOST_ANCESTORS || task_read_status(status.parent, &status) != 0 ||
		    !status.parent)
			return false;
	return true;
}

bool job_place_is_outside(const struct job_place *outer, const struct job_place *inner)
{
	if (!outer->launcher || !inner->launcher)
		return false;
	if (outer->world_size != inner->world_size)
		return outer->world_size < inner->world_size;
	return outer->launcher != inner->launcher && outer->rank != inner->rank;
}
