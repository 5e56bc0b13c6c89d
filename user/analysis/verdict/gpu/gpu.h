/* Gives the time in which the host waits for a GPU, now or later, to that GPU's work. */
#pragma once

#include "analysis/verdict/judge.h"

extern const struct judge gpu_judge;
