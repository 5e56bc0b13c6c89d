#include "base/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

static const char *folder(void)
{
	return getenv("TMPDIR") ?: "/var/tmp";
}

int temporary_failed(int failure, struct error *error)
{
	return error_set(
		error, failure,
		"cannot write a temporary file in %s: %s; set TMPDIR to a folder with room",
		folder(), strerror(-failure));
}

int temporary_open(struct error *error)
{
	char *path = xasprintf("%s/ebprof-XXXXXX", folder());
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd >= 0)
		unlink(path);
	else
		fd = temporary_failed(-errno, error);
	free(path);
	return fd;
}
