/* Where BPF is refused: finds in /proc what bpf/lifecycle.bpf.c would have reported, but later. */
#pragma once

#include "bpf/lifecycle.h"
#include "record/state.h"

typedef void thread_reporter(struct recorder *recorder, const struct thread_record *record);

struct proc_watch *proc_watch_new(struct recorder *recorder, thread_reporter *report);
/* It does nothing if it has just looked. */
void proc_watch_look(struct proc_watch *watch);
void proc_watch_free(struct proc_watch *watch);
