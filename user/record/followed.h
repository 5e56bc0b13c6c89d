/* The processes that are being recorded, their files, and the probes in each. */
#pragma once

#include "record/state.h"

struct followed *followed_find(const struct recorder *recorder, pid_t pid);
/* Adds the process if it is new, to be scanned at once. */
struct followed *followed_add(struct recorder *recorder, pid_t pid, uint64_t since);
/* Its probes are closed in the background. */
void followed_remove(struct recorder *recorder, struct followed *followed);
/* After an exec. One by another thread than the main one has ended the probes. */
void followed_restart(struct recorder *recorder, struct followed *followed, uint64_t time,
		      bool probes_ended);

/* Single uprobes end with the thread that they were placed through, and are placed again. */
void followed_thread_ended(struct recorder *recorder, struct followed *followed, pid_t tid,
			   uint64_t time);

/* Reads its mappings, and has the sources inspect the files that are new. */
int followed_inspect(struct recorder *recorder, struct followed *followed, struct error *error);
/* Fails only before the window opens, and only for a source that the user asked for. */
int followed_attach(struct recorder *recorder, struct followed *followed, struct error *error);
/* Inspects and attaches those that are due. Returns when the next one is. */
uint64_t followed_scan_due(struct recorder *recorder, uint64_t now);

/* Those that may have files which no scan has seen, whether or not they are due. */
void followed_scan_unsettled(struct recorder *recorder);

/* Has each source save what it holds about them. */
void followed_poll_sources(struct recorder *recorder, uint64_t now);
/* Whether any source looks at the files that targets map. */
bool followed_needs_files(const struct recorder *recorder);
/* Starts to close the probes of all. */
void followed_detach_all(struct recorder *recorder);
void followed_free_all(struct recorder *recorder);
