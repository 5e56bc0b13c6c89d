/* How much ebprof may write to a disk. It leaves some, which the target may need for a checkpoint.
 */
#pragma once

#include <stdint.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "base/units.h"

#define MAX_DISK_RESERVE (256 * MIB)

/* The bytes that must be freed before `size` more may go to the disk of `fd`; 0 if unknown. */
static inline uint64_t disk_shortfall(int fd, uint64_t size)
{
	struct statvfs disk;

	if (fstatvfs(fd, &disk) != 0 || !disk.f_blocks)
		return 0;

	uint64_t needed = size + MIN(MAX_DISK_RESERVE, disk.f_blocks * disk.f_frsize / 8);

	return needed - MIN(needed, disk.f_bavail * disk.f_frsize);
}
