/* The scheduler's programs, for a source that listens to them: see bpf/sched_switch.bpf.h. */
#pragma once

#include "record/source.h"

struct sched_bpf;
struct sched_thread;

/* NULL unless the sched source is on. */
struct sched_bpf *sched_loaded(const struct recorder *recorder);
/* The caller destroys *loaded, after a failure too. */
int sched_load(struct recorder *recorder, bool sends_cycles, struct sched_bpf **loaded,
	       struct error *error);

/* Shows each entry of the `threads` map. `now` is only passed on. */
typedef void sched_visitor(void *context, uint32_t tid, const struct sched_thread *thread,
			   uint64_t now);
void sched_visit_threads(const struct sched_bpf *bpf, sched_visitor *visit, void *context,
			 uint64_t now);
