/* What a process of ebprof's does to itself just after it is forked. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Asks for the signal when the thread that forked it ends. False if that cannot be had, or if the
 * parent has gone already. A change of user undoes it.
 */
bool child_follow_parent(pid_t parent, int signal);
/* If the host runs out of memory, the kernel takes this process and not the target. */
void child_offer_to_oom_killer(void);
