/* Packs one thread's events into messages. It has one buffer, so the caller holds a lock. */
#pragma once

#include <stdint.h>

#include "bpf/traceme.h"

int64_t batches_wall_offset(void);

void batches_begin(const struct traceme_batch *batch);
void batches_add(const struct traceme_event *event);
/* What finds no room is counted as lost. */
void batches_send(void);
