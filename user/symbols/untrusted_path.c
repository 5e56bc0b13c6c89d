#include "symbols/untrusted_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static int locate(int root, const char *path, int flags)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC | flags,
		.resolve = RESOLVE_NO_MAGICLINKS | (root == AT_FDCWD ? 0 : RESOLVE_IN_ROOT),
	};
	int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));

	return fd < 0 ? -errno : fd;
}

int untrusted_open_folder(int root, const char *path)
{
	return locate(root, path, O_DIRECTORY);
}

/* The kernel's own files pass for ordinary ones, but reading one can block, or touch a device. */
static bool is_ordinary(int fd, struct stat *status)
{
	struct statfs system;

	return fstat(fd, status) == 0 && S_ISREG(status->st_mode) && fstatfs(fd, &system) == 0 &&
	       system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC &&
	       system.f_type != DEBUGFS_MAGIC && system.f_type != TRACEFS_MAGIC;
}

int untrusted_open_file(int root, const char *path, bool follow_links, struct stat *status)
{
	int located = locate(root, path, follow_links ? 0 : O_NOFOLLOW), fd = -EINVAL;
	char again[32];

	if (located < 0)
		return located;
	if (is_ordinary(located, status)) {
		snprintf(again, sizeof(again), "/proc/self/fd/%d", located);
		/* O_NONBLOCK: its owner may hold a lease on it. */
		fd = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		fd = fd < 0 ? -errno : fd;
	}
	close(located);
	return fd;
}
