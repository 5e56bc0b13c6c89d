#include "importers/merged_job.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/temporary.h"

/* More in a row are one entry, as when only one node's disk is read. */
#define MOST_LISTED 8

int merged_job_read(const char *path, struct job_folder *job, struct error *error)
{
	job_folder_read(path, job);
	if (!job->parts.count)
		return error_set(error, EINVAL,
				 "no rank in '%s' can be read (rank %u: %s); record again, or wait "
				 "until the job's recording has begun",
				 path, job->gaps.count ? job->gaps.items[0].first : 0,
				 job->gaps.count ? job->gaps.items[0].reason : "it has gone");
	if (job->is_mixed)
		warn_user("the ranks in '%s' seem to be of different jobs; give each job a folder "
			  "of its own",
			  path);
	return 0;
}

void merged_job_add_gaps(const struct job_folder *job, struct merge_plan *plan)
{
	vec_for_each(gap, &job->gaps) {
		struct missing_part missing = { .reason = gap->reason };
		char name[48];

		if (gap->last - gap->first >= MOST_LISTED) {
			snprintf(name, sizeof(name), "each of ranks %u to %u", gap->first,
				 gap->last);
			missing.name = name;
			merge_plan_add_missing(plan, &missing);
			continue;
		}
		missing.has_rank = true;
		for (missing.rank = gap->first; missing.rank <= gap->last; missing.rank++)
			merge_plan_add_missing(plan, &missing);
	}
}

static int write_merge(const struct job_folder *job, int fd, struct error *error)
{
	struct merge_input *inputs = xcalloc(job->parts.count, sizeof(*inputs));
	struct merge_plan *plan = NULL;

	for (size_t i = 0; i < job->parts.count; i++)
		inputs[i].path = job->parts.items[i];

	int failure = merge_plan_open(inputs, job->parts.count, &plan, error);

	if (!failure)
		merged_job_add_gaps(job, plan);
	failure = failure ?: merge_plan_align(plan, error);
	if (!failure) {
		failure = merge_plan_write(plan, fd, "a temporary file", error);
		if (failure == -ENOSPC)
			temporary_failed(failure, error);
	}
	merge_plan_free(plan);
	free(inputs);
	return failure;
}

int merged_job_open(const char *path, struct error *error)
{
	struct job_folder job;
	int fd = merged_job_read(path, &job, error) ?: temporary_open(error);
	int failure = fd < 0 ? fd : write_merge(&job, fd, error);

	job_folder_free(&job);
	if (fd >= 0 && failure)
		close(fd);
	if (failure)
		return failure;
	lseek(fd, 0, SEEK_SET);
	return fd;
}
