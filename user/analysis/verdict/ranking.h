/* Which kind is the verdict. */
#pragma once

#include "analysis/verdict/verdict.h"

/* VERDICT_UNKNOWN if the path has no time. */
enum verdict_kind ranking_choose(const struct shares *path);
/* Whether the time between steps holds a cause that the steps alone would hide. */
bool ranking_needs_gaps(const struct account *account);
/* Where the choice is not simply the largest share, adds that to the primary's words. */
void ranking_explain(struct verdict *verdict);
