/* Tells the capture each process's rank, node, pod and container. */
#pragma once

#include "record/options.h"
#include "target/launcher.h"

struct recorder;

/* The place of the recording as a whole: ebprof's own, or else the first among its --pid. */
bool identify_recording(const struct record_options *options, struct job_place *place);

/* For the recorder. */

void identify_begin(struct recorder *recorder);
/* Of a process that was found, or has run exec. */
void identify_process(struct recorder *recorder, pid_t pid);
void identify_child(struct recorder *recorder, pid_t pid, pid_t parent);
/* About once a second: a container's name can come after its first process. */
void identify_again(struct recorder *recorder);
void identify_free(struct recorder *recorder);
