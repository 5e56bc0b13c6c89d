/*
 * How a source runs its part of the agent, an agent/feature.h, inside a target. What that sends
 * goes into the capture as the source's records. All calls are for the main thread.
 */
#pragma once

#include "record/source.h"

/*
 * Returns at once, and does nothing if it was asked already for this source and program. Before the
 * window opens, the recorder waits until the feature has started. A target that cannot be entered
 * safely is left alone, and the source's status says why; so it does under --read-only. With
 * --dry-run it only describes the change. The feature is flushed before the source's `stop`.
 */
void recorder_use_agent(struct recorder *recorder, enum source_id source, pid_t pid,
			const void *settings, size_t size);
/* The same, but if it was asked already, the feature's `extend` gets these further settings. */
void recorder_extend_agent(struct recorder *recorder, enum source_id source, pid_t pid,
			   const void *settings, size_t size);

/* For the recorder. */

/* Returns when each feature has started or failed, after a minute, or when the user interrupts. */
void agents_wait_until_ready(struct recorder *recorder);
/* Moves what the agents have sent into the capture. */
void agents_tend(struct recorder *recorder);
/* The process has ended, or has replaced its program. */
void agents_forget(struct recorder *recorder, pid_t pid);
void agents_ask_to_stop(struct recorder *recorder);
/* Takes their last records, and says how each source fared. */
void agents_finish(struct recorder *recorder);
void agents_free(struct recorder *recorder);
