/* Whether a new process has got past its loader. */
#pragma once

#include "target/mappings.h"

/*
 * True until the libraries that the program is linked with have run their constructors. The loader
 * holds no lock meanwhile, so a dlopen on another thread would not wait for them, but run them.
 */
bool process_is_starting_up(pid_t pid, const mapping_list *mappings);
