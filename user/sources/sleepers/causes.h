/* Finds what a sleeping thread waits for, from its system call and its memory. */
#pragma once

#include "bpf/sleepers.h"
#include "bpf/sleepers_sighting.h"

#define NO_DESCRIPTOR (-1)

/* Fills in the cause and what goes with it. Returns the descriptor that the wait is about. */
int find_cause(const struct sighting *seen, struct sleeper_facts *facts);
