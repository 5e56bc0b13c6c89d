/* Why a step took longer than the median one. */
#pragma once

#include "analysis/path/account.h"

/* The mean of the steps around the median. Its total is 0 if no step finished. */
struct shares median_step(const struct account *account);
/* A sentence, to be freed. NULL if the step is not much slower, or there are too few to tell. */
char *slow_step_explain(const struct account *account, const struct step_account *step);
