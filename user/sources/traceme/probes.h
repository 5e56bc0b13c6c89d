/* The kernel's side of the traceme source. It loads nothing until it is asked for something. */
#pragma once

#include "record/source.h"
#include "sources/traceme/library.h"

/* Zero-initialised, with `recorder` set. A failure marks the source partial. */
struct traceme_probes {
	struct recorder *recorder;
	struct traceme_bpf *bpf;
	bool is_loaded, follows_threads;
};

void traceme_listen(struct traceme_probes *probes, struct target_process *process,
		    const struct traceme_library *library);
/* Records the pthread_t of each thread, now and as they are born: drained events have no tid. */
void traceme_follow_threads(struct traceme_probes *probes, pid_t pid);
void traceme_follow_wall_clock(struct traceme_probes *probes);
/* At the end. Says what the probe had to leave out, and returns whether it heard anything. */
bool traceme_has_heard(struct traceme_probes *probes);
void traceme_unload(struct traceme_probes *probes);
