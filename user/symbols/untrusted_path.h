/* Opens paths that a target controls. Each function returns a descriptor or a negative errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Symbolic links and ".." stay inside `root`. The result is an O_PATH descriptor. */
int untrusted_open_folder(int root, const char *path);
/*
 * Only an ordinary file is ever opened for reading: anything else is -EINVAL. `root` may be
 * AT_FDCWD for the host's.
 */
int untrusted_open_file(int root, const char *path, bool follow_links, struct stat *status);
