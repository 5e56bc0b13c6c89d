#include "target/offer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/io.h"
#include "base/memory.h"
#include "base/units.h"
#include "target/process.h"

#define ENVIRONMENT_LIMIT (2 * MIB)
#define ATTEMPTS 8

/* /run is often mounted noexec. */
static const char *const folders[] = { "/run/ebprof", "/var/lib/ebprof", "/opt/ebprof" };

/* Anyone may pass through it, and only root may change it: or root's entries, with S_ISVTX. */
static bool is_roots(const char *folder, mode_t excuse)
{
	struct stat status;

	return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == 0 &&
	       status.st_mode & S_IXOTH &&
	       (status.st_mode & excuse || !(status.st_mode & (S_IWGRP | S_IWOTH)));
}

static bool allows_code(const char *folder)
{
	struct statvfs mount;

	return statvfs(folder, &mount) == 0 && !(mount.f_flag & ST_NOEXEC);
}

static bool make_safe_folder(const char *folder)
{
	char *parent = xstrdup(folder);
	bool safe = is_roots("/", S_ISVTX);

	*strrchr(parent, '/') = '\0';
	safe = safe && (access(folder, F_OK) == 0 || allows_code(parent));
	for (char *slash; safe && (slash = strrchr(parent, '/')); *slash = '\0')
		safe = is_roots(parent, S_ISVTX);
	free(parent);
	if (safe && mkdir(folder, 0755) == 0)
		chmod(folder, 0755);
	return safe && is_roots(folder, 0) && allows_code(folder);
}

/* What a killed ebprof has left. */
static void remove_unlocked(const char *folder, const char *prefix)
{
	DIR *listing = opendir(folder);

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
			continue;

		int fd = openat(dirfd(listing), entry->d_name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

		if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0)
			unlinkat(dirfd(listing), entry->d_name, 0);
		if (fd >= 0)
			close(fd);
	}
	if (listing)
		closedir(listing);
}

/* Until it is locked, another ebprof may take it for a leftover: that gives -EAGAIN. */
static int write_file(struct offer *offer, const char *folder, const struct offered *file)
{
	char *variable = xasprintf("%s=%s/%s%sXXXXXX%s", file->variable, folder, file->prefix,
				   file->infix, file->suffix);
	char *path = strchr(variable, '=') + 1;
	int fd = mkostemps(path, (int)strlen(file->suffix), O_CLOEXEC);
	struct stat status;

	if (fd < 0) {
		int failure = -errno;

		free(variable);
		return failure;
	}
	*offer = (struct offer){ variable, path, fd, true };

	int failure = flock(fd, LOCK_EX | LOCK_NB) || fstat(fd, &status) ? -errno
		      : !status.st_nlink                                 ? -EAGAIN
					 : io_write(fd, file->bytes, file->size);

	if (!failure && fchmod(fd, 0555) != 0)
		failure = -errno;
	if (failure)
		offer_free(offer);
	return failure;
}

int offer_make(struct offer *offer, const struct offered *file, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		int failure = -EAGAIN;

		if (!make_safe_folder(folders[i]))
			continue;
		remove_unlocked(folders[i], file->prefix);
		for (int attempt = 0; attempt < ATTEMPTS && failure == -EAGAIN; attempt++)
			failure = write_file(offer, folders[i], file);
		if (!failure)
			return 0;
	}
	return error_set(error, EACCES,
			 "the command is treated as if attached to, because none of %s, %s and %s "
			 "can hold a library; make one writable by root alone, and not noexec",
			 folders[0], folders[1], folders[2]);
}

bool offer_reached(const struct offer *offer, pid_t pid)
{
	if (!offer->variable)
		return false;

	char *text = xcalloc(1, ENVIRONMENT_LIMIT);
	ssize_t length =
		io_read_text(text, ENVIRONMENT_LIMIT, "/proc/%d/environ", process_live_thread(pid));
	bool found =
		length > 0 && memmem(text, length, offer->variable, strlen(offer->variable) + 1);

	free(text);
	return found;
}

void offer_withdraw(struct offer *offer)
{
	if (!offer->open)
		return;
	unlink(offer->path);
	flock(offer->fd, LOCK_UN);
	close(offer->fd);
	offer->open = false;
}

void offer_free(struct offer *offer)
{
	offer_withdraw(offer);
	free(offer->variable);
	*offer = (struct offer){ 0 };
}
