/* The maps that all BPF programs share, and the programs that run on kernel tracepoints. */
#pragma once

#include "record/state.h"

/* Takes over `types`, the kernel's BTF. */
int kernel_open(struct recorder *recorder, struct btf *types, struct error *error);
/* Attaches what recorder_load has gathered since the last call: all of it, or none. */
int kernel_attach(struct recorder *recorder, const char *owner, struct error *error);
/* Writes the losses that the programs have counted since the last call. */
void kernel_collect_losses(struct recorder *recorder, uint64_t now);
/* After BPF was refused, for the sources that need none. */
int kernel_do_without(struct recorder *recorder, struct error *error);
void kernel_close(struct recorder *recorder);

void kernel_set_target(struct recorder *recorder, pid_t pid, bool target);
