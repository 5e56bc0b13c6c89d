/*
 * ebprof as a task of mpirun, srun or torchrun. A launcher ends the whole job when one task fails
 * or exits early, so there the command's life must not depend on the recording's.
 */
#pragma once

#include "record/recorder.h"
#include "target/launch.h"
#include "target/launcher.h"

bool launched_among_others(const struct job_place *place);
/* Before the recording. `result` must outlast the process, since a signal handler looks at it. */
void launched_prepare(const struct record_result *result, struct inherited *inherited);
/*
 * After a recording that failed with `error`: starts the command if it has not been, and turns the
 * failure into a warning. It still fails if the command cannot or should not run.
 */
int launched_carry_on(char **command, bool stdout_is_taken, const struct inherited *inherited,
		      struct record_result *result, struct error *error);
