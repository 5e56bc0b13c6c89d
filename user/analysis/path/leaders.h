/* Chooses the threads whose time the verdict accounts for. */
#pragma once

#include "analysis/path/account.h"

/* Fills `leaders` and `by_steps`. */
void leaders_choose(const struct summary *summary, struct account *account);
