/* Where a process's own installation is likely to have CUPTI. */
#pragma once

#include "gpu/cupti/search.h"
#include "record/source.h"

/* `named` is from the command line, or NULL. */
void cupti_plan_search(const struct target_process *process, const char *named,
		       struct cupti_search *search);
