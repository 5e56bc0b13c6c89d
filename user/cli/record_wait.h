/*
 * Stays until `-- COMMAND` has ended, because sudo, mpirun and container runtimes all end what is
 * left when their own child exits, and the command may be saving its work.
 */
#pragma once

#include <sys/types.h>

#include "record/signals.h"

/* From now on, a Ctrl-C that the recorder does not take ends ebprof only if the command is gone. */
void leave_ctrl_c_to_command(const pid_t *command);
/* The same for each signal that a launcher sends to all of a job, and wait_for_command always
 * waits. */
void leave_all_signals_to_command(const pid_t *command);
/* Reports a command that failed, and returns its status as a shell gives it, or a negative errno.
 */
int wait_for_status(const char *name, pid_t pid, struct interruption interruption);
/* The same, but it leaves the command running if a signal was meant for ebprof alone. */
void wait_for_command(const char *name, pid_t pid, struct interruption interruption);
