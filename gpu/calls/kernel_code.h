/* What a program's own code says about its kernels. Addresses are the file's own. */
#pragma once

#include "target/elf_file.h"

struct kernel_code;

/* `file` must outlive the result. Names are the linker's, and last as long as it does. */
struct kernel_code *kernel_code_new(const struct elf_file *file);
void kernel_code_free(struct kernel_code *kernels);

/* Without them, the first name takes a search of all the start-up code. */
bool kernel_code_has_all_symbols(const struct kernel_code *kernels);
/* The kernel that the program refers to by this address, or NULL. */
const char *kernel_code_name_at(struct kernel_code *kernels, uint64_t address);
/*
 * The kernel whose cached handle is passed by the call that returns to `caller`, or NULL. If that
 * call is in nvcc's helper, `outer_caller` is where the helper returns to.
 */
const char *kernel_code_name_launched(struct kernel_code *kernels, uint64_t caller,
				      uint64_t outer_caller);
