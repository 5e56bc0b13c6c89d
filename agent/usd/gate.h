/*
 * USD's gate, which the program and the agent both may want open. The program's wish is known
 * exactly, because all its calls of SetEnabled come to gate_set_for_program.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void gate_locate(int *place);
void gate_set_for_program(void *collector, bool on);
bool gate_is_wanted_by_program(void);

void gate_hold(void);
/* Leaves it as the program wants it. Threads that have just passed it still count as ours. */
void gate_release(void);
/* From now on they do not. */
void gate_disown(void);
void gate_forked(void);

/* Whether it was open for us alone, so that the program must not get the event. */
bool gate_was_ours(uint64_t tick);
bool gate_is_ours(void);
bool gate_was_ever_ours(void);
