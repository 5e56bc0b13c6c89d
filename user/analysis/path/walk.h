/* Follows each leading thread's waits to whatever ended them, in one pass through time. */
#pragma once

#include "analysis/path/account.h"

/*
 * Sees every stretch before it is counted, in order of start over all leaders. It may change the
 * blame, and move the end earlier, though not to the start; the rest then comes as a new stretch.
 * A sleep on a socket comes as VERDICT_UNKNOWN, and no stretch comes as the GPU's.
 */
typedef void stretch_judge(void *context, struct stretch *stretch);

/* `account` comes from account_init. */
int path_walk(struct summary *summary, stretch_judge *judge, void *context, struct account *account,
	      struct error *error);
