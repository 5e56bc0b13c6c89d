/* Chooses the threads whose time the verdict accounts for. */
#pragma once

#include "analysis/path/account.h"

/* Whether a step began that is more than a span which happens to repeat. */
bool leaders_have_steps(const struct summary *summary);
/*
 * A window of a job with steps that holds no whole one: they are too long, or have stopped. All the
 * time of their threads is judged then, and not a step's first moments or some thread that is
 * busier.
 */
bool leaders_lack_whole_step(const struct summary *summary);
/* Fills `leaders` and `by_steps`. */
void leaders_choose(const struct summary *summary, struct account *account);
