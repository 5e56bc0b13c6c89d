/* The kernel's name for this boot of this machine. */
#pragma once

#include <string.h>

#include "base/io.h"

/* Leaves `text` empty if it cannot be read. */
static inline void boot_id_read(char *text, size_t size)
{
	if (io_read_text(text, size, "/proc/sys/kernel/random/boot_id") <= 0)
		text[0] = '\0';
	text[strcspn(text, "\n")] = '\0';
}
