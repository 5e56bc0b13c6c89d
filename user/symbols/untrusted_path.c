#include "symbols/untrusted_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A rename anywhere on the host makes the kernel give up on a "..". */
#define MOST_TRIES 8

int untrusted_locate(int root, const char *path, int flags)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC | flags,
		.resolve = root == AT_FDCWD ? 0 : RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};
	int fd, tries = 0;

	do
		fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < MOST_TRIES);
	return fd < 0 ? -errno : fd;
}

/* The kernel's own files pass for ordinary ones, but reading one can block, or touch a device. */
bool untrusted_is_ordinary(int located, struct stat *status)
{
	struct statfs system;

	return fstat(located, status) == 0 && S_ISREG(status->st_mode) &&
	       fstatfs(located, &system) == 0 && system.f_type != PROC_SUPER_MAGIC &&
	       system.f_type != SYSFS_MAGIC && system.f_type != DEBUGFS_MAGIC &&
	       system.f_type != TRACEFS_MAGIC;
}

int untrusted_reopen(int located)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", located);

	/* O_NONBLOCK: its owner may hold a lease on it. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? -errno : fd;
}

int untrusted_open(int root, const char *path)
{
	int located = untrusted_locate(root, path, 0);
	struct stat status;

	if (located < 0)
		return located;

	int fd = untrusted_is_ordinary(located, &status) ? untrusted_reopen(located) : -EINVAL;

	close(located);
	return fd;
}
