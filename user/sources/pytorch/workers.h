/* Makes targets of the DataLoader workers that a process had before ebprof came. */
#pragma once

#include "record/source.h"

void workers_offer(struct recorder *recorder, pid_t pid);
