/* The kernel's functions, with those of its modules and of BPF programs. */
#pragma once

#include "symbols/symbolizer.h"

/* symbolizer_name_kernel, with another file in place of /proc/kallsyms. */
int kernel_symbols_name(const char *path, const struct address_batch *batch, struct error *error);
