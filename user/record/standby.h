/* The time before the window opens: for a start time, a cue, or a pod that is not there yet. */
#pragma once

#include "record/recorder.h"
#include "record/state.h"

/*
 * Before anything is loaded. If the window is not to open at once, it starts a command and makes
 * `options` name that process, and returns when it is time to prepare. Processes that end meanwhile
 * are taken out. The caller frees `options->pids`, which is a copy even after a failure.
 */
int standby_afar(struct record_options *options, int end_fd, bool stdout_is_taken,
		 struct record_result *result, struct error *error);
/* Once all is prepared. Returns a little before `*start_at`, which is 0 for at once. */
int standby_prepared(struct recorder *recorder, uint64_t *start_at, struct error *error);
/* The rest of the wait. */
void standby_last_moment(uint64_t start_at);
/* Warns if the window has opened late. */
void standby_mention_delay(struct recorder *recorder, uint64_t start_at);
