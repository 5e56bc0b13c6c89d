/* Says which sources reached a process or a library only after it had begun to run. */
#pragma once

#include "record/state.h"

/* The source has just placed probes there, in the window. */
void late_starts_add(struct recorder *recorder, struct active_source *active,
		     const struct followed *followed);

/* For the windows that are saved before the end. It gives no figures, and so is said once. */
void late_starts_report_so_far(struct recorder *recorder);
void late_starts_report(struct recorder *recorder);
