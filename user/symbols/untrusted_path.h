/* Opens paths that a target controls. Each int is a descriptor or a negative errno. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/*
 * With O_PATH, which does not open the file itself. Symbolic links and ".." stay inside `root`,
 * unless that is AT_FDCWD.
 */
int untrusted_locate(int root, const char *path, int flags);
bool untrusted_is_ordinary(int located, struct stat *status);
/* For reading, once it is known to be ordinary. */
int untrusted_reopen(int located);
/* All three in turn. */
int untrusted_open(int root, const char *path);
