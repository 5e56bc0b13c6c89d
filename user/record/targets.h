/* Decides which processes are the target, at the start and as they come and go. */
#pragma once

#include "record/state.h"

int targets_check(const struct record_options *options, struct error *error);
/* Starts to follow forks, execs and exits. */
int targets_listen(struct recorder *recorder, struct error *error);
/* The same without BPF. */
void targets_watch_proc(struct recorder *recorder);
/* Adds the processes that the options name. A command's process is made, but not yet let go. */
int targets_find(struct recorder *recorder, bool stdout_is_taken, struct error *error);
/* Readable when targets_update has something urgent to do. */
int targets_fd(const struct recorder *recorder);
/* Takes in what the kernel has reported. `thorough` also checks it against /proc. */
void targets_update(struct recorder *recorder, bool thorough);
bool targets_ended(const struct recorder *recorder);
void targets_free(struct recorder *recorder);

/* These are in target_remarks.c. */

void targets_mention_children(struct recorder *recorder, pid_t pid);
/* True, and says so, if no process matches --pod or --container yet. */
bool targets_mention_absence(const struct recorder *recorder);
void targets_warn_if_none_came(struct recorder *recorder);
/* Once the target has ended: warns of children that outlive it. */
void targets_mention_survivors(struct recorder *recorder);
/* The failure of a target that has ended before its start time. */
int targets_ended_early(struct error *error);
/* For the line that starts with "recording". The caller frees it. */
char *targets_name(const struct recorder *recorder);
