/* Records the calls that the BPF maps still hold, whose exits never came. */
#pragma once

#include "record/source.h"
#include "record/tap.h"

/* Takes the process's parked calls out of the map; with pid 0, those of every process. */
void open_calls_drain_parked(struct recorder *recorder, const struct bpf_map *parked, pid_t pid);
void open_calls_write_stacks(struct recorder *recorder, const struct bpf_map *threads,
			     record_writer *write);
