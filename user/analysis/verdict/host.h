/* The judge of the host's own causes: CPUs, locks, storage and input. It goes last. */
#pragma once

#include "analysis/verdict/judge.h"

extern const struct judge host_judge;

/* Names a deadlock or a hang in the primary's words, whatever its kind. */
void host_name_hang(const struct summary *summary, struct finding *primary);
