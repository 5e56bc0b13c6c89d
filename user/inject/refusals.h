/* The states of a process in which it is left alone, as far as /proc tells them. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

int refusals_check(pid_t pid, struct error *error);
