/* Tells a tap up to when its records are complete. Without a tap these do nothing. */
#pragma once

#include "record/state.h"

/* The sources have just been polled. */
void checkpoint_begin(struct recorder *recorder, uint64_t polled);
void checkpoint_tend(struct recorder *recorder, uint64_t now);
