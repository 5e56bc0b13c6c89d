#include "base/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/invoker.h"
#include "base/vec.h"

struct created {
	int parent;
	char *name;
};

struct folder {
	char *path;
	int fd;
	VEC(struct created) created;
};

/* Opens one folder below `parent`. With `folder` it creates a missing one, and notes that. */
static int enter(int parent, const char *name, int flags, struct folder *folder)
{
	int fd = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

	if (fd >= 0 || errno != ENOENT || !folder)
		return fd < 0 ? -errno : fd;

	bool made = mkdirat(parent, name, 0700) == 0;

	if (!made && errno != EEXIST)
		return -errno;
	fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
	if (fd < 0)
		return -errno;
	if (made) {
		invoker_give(fd);
		vec_push(&folder->created,
			 (struct created){ fcntl(parent, F_DUPFD_CLOEXEC, 0), xstrdup(name) });
	}
	return fd;
}

/* Opens the first `length` bytes of `path` as a folder. With `folder` it creates what is missing.
 */
static int descend(int start, const char *path, size_t length, int flags, struct folder *folder)
{
	char *copy = xstrndup(path, length), *rest = copy, *name;
	int fd = enter(start, path[0] == '/' ? "/" : ".", 0, NULL);

	while (fd >= 0 && (name = strsep(&rest, "/"))) {
		if (!*name)
			continue;

		int next = enter(fd, name, flags, folder);

		close(fd);
		fd = next;
	}
	free(copy);
	return fd;
}

static int hand_over(struct folder *folder, struct folder **result, struct error *error)
{
	if (folder->fd >= 0) {
		*result = folder;
		return 0;
	}

	int failure = error_set(error, folder->fd,
				"cannot create the folder '%s': %s; choose another with -o",
				folder->path, strerror(-folder->fd));

	folder_abandon(folder);
	return failure;
}

int folder_open(const char *path, struct folder **result, struct error *error)
{
	struct folder *folder = xcalloc(1, sizeof(*folder));
	size_t length = strlen(path);

	while (length > 1 && path[length - 1] == '/')
		length--;
	folder->path = xstrndup(path, length);
	folder->fd = descend(AT_FDCWD, path, length, 0, folder);
	return hand_over(folder, result, error);
}

int folder_open_below(const struct folder *parent, const char *name, struct folder **result,
		      struct error *error)
{
	struct folder *folder = xcalloc(1, sizeof(*folder));
	int start = parent ? parent->fd : AT_FDCWD;

	folder->path = parent ? xasprintf("%s/%s", parent->path, name) : xstrdup(name);
	folder->fd = descend(start, name, strlen(name), O_NOFOLLOW, folder);
	return hand_over(folder, result, error);
}

int folder_open_again(const struct folder *first, struct folder **result, struct error *error)
{
	struct folder *folder = xcalloc(1, sizeof(*folder));
	const char *path = first->path, *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	int parent = descend(AT_FDCWD, path, name - path, 0, folder);
	struct stat status;

	folder->path = xstrdup(path);
	folder->fd = parent;
	if (parent >= 0) {
		folder->fd = descend(parent, name, strlen(name), O_NOFOLLOW, folder);
		if (folder->fd < 0 && fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISLNK(status.st_mode))
			folder->fd = enter(first->fd, ".", 0, NULL);
		close(parent);
	}
	return hand_over(folder, result, error);
}

const char *folder_path(const struct folder *folder)
{
	return folder->path;
}

int folder_fd(const struct folder *folder)
{
	return folder->fd;
}

bool folder_has(const struct folder *folder, const char *name)
{
	struct stat status;

	return fstatat(folder->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Opens the folder that holds `*name`, and leaves `*name` at the last component. */
static int open_parent(struct folder *folder, const char **name, bool create)
{
	const char *path = *name, *slash = strrchr(path, '/');

	*name = slash ? slash + 1 : path;
	return descend(folder->fd, path, *name - path, O_NOFOLLOW, create ? folder : NULL);
}

int folder_open_parent(struct folder *folder, const char **name)
{
	return open_parent(folder, name, true);
}

int folder_create_file(struct folder *folder, const char *name, struct error *error)
{
	const char *last = name;
	int parent = open_parent(folder, &last, true), fd = parent;

	if (parent >= 0) {
		fd = openat(parent, last, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		fd = fd < 0 ? -errno : fd;
		close(parent);
	}
	if (fd < 0)
		return error_set(error, fd,
				 "cannot create '%s/%s': %s; choose another place with -o",
				 folder->path, name, strerror(-fd));
	invoker_give(fd);
	return fd;
}

void folder_remove_file(struct folder *folder, const char *name)
{
	int parent = open_parent(folder, &name, false);

	if (parent >= 0) {
		unlinkat(parent, name, 0);
		close(parent);
	}
}

void folder_close(struct folder *folder)
{
	if (!folder)
		return;
	vec_for_each(created, &folder->created) {
		close(created->parent);
		free(created->name);
	}
	vec_free(&folder->created);
	if (folder->fd >= 0)
		close(folder->fd);
	free(folder->path);
	free(folder);
}

void folder_abandon(struct folder *folder)
{
	for (size_t i = folder ? folder->created.count : 0; i--;)
		unlinkat(folder->created.items[i].parent, folder->created.items[i].name,
			 AT_REMOVEDIR);
	folder_close(folder);
}
