/* The library's probe site: a one-byte nop, which every kernel emulates, and a return. */
#pragma once

#include <stdint.h>

#include "gpu/nvtx/library.h"

__asm__(".pushsection .text\n"
	".globl " LIBRARY_PROBE ", library_probe\n"
	".hidden library_probe\n"
	".type " LIBRARY_PROBE ",@function\n" LIBRARY_PROBE ":\n"
	"library_probe:\n"
	".byte 0x90, 0xc3\n"
	".size " LIBRARY_PROBE ",2\n"
	".popsection\n");

__attribute__((visibility("hidden"))) void library_probe(const char *domain, const void *argument,
							 uint64_t id, uint64_t action,
							 uint64_t form, const char *category_name);
