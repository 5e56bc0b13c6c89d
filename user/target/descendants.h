#pragma once

#include "target/process.h"

/* Adds a process's children, and theirs. It finds none in a kernel without CONFIG_PROC_CHILDREN. */
void descendants_list(pid_t pid, pid_list *found);
