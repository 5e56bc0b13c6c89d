/*
 * The thread that goes through the targets' threads: all of them at the start and the end, and
 * between those, the ones that have fallen asleep. A read of a target's memory can block, so this
 * is not left to the main thread.
 */
#pragma once

#include "sources/sleepers/reader.h"

struct lookout;

int lookout_new(struct sleepers_bpf *bpf, struct sleeper_reader *reader, struct lookout **lookout,
		struct error *error);
/* It accepts NULL. False if the thread is stuck, and still needs the programs and the reader. */
bool lookout_free(struct lookout *lookout);

/* Copies the list. NULL stands for whatever the host has. */
void lookout_set_processes(struct lookout *lookout, const pid_list *pids);
/* A count that rises when a long sleep went unseen. */
void lookout_set_missed(struct lookout *lookout, uint64_t missed);
/* Sets it going, unless it is already. Waits up to `patience` ns for the stacks at the start. */
void lookout_start(struct lookout *lookout, bool with_stacks, uint64_t patience);
/* Takes the stacks at the end, and stops. False if that took too long, or failed. */
bool lookout_finish(struct lookout *lookout);
