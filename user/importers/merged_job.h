/* Reads the folder that a job's ranks share as a merge of their captures. */
#pragma once

#include "capture/job_folder.h"
#include "importers/merged_plan.h"

/* Like job_folder_read, but fails if no rank can be read. The caller frees `job` either way. */
int merged_job_read(const char *path, struct job_folder *job, struct error *error);
void merged_job_add_gaps(const struct job_folder *job, struct merge_plan *plan);
/* Returns a descriptor of the merge, in a temporary file. */
int merged_job_open(const char *path, struct error *error);
