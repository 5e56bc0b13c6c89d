#include "driven/logdir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/invoker.h"
#include "base/memory.h"
#include "importers/import.h"

#define PREFIX "ebprof-"
#define RUNS "plugins/profile/"
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct logdir {
	struct folder *folder;
	char *name, *output;
	int output_fd;
};

/* Returns the first of NAME, NAME-2, ... that it could create, or NULL with errno. */
static char *create_folder(int parent, const char *wanted)
{
	char *name = xstrdup(wanted);

	for (int twin = 2; mkdirat(parent, name, 0700) != 0; twin++) {
		free(name);
		if (errno != EEXIST)
			return NULL;
		name = xasprintf("%s-%d", wanted, twin);
	}
	return name;
}

int logdir_open(const char *path, struct logdir **result, struct error *error)
{
	struct logdir *logdir = xcalloc(1, sizeof(*logdir));
	time_t now = time(NULL);
	char stamp[32], *absolute = NULL;
	struct tm local;
	int failure = folder_open(path, &logdir->folder, error);

	logdir->output_fd = -1;
	strftime(stamp, sizeof(stamp), PREFIX "%Y%m%d-%H%M%S", localtime_r(&now, &local));
	if (!failure && (logdir->name = create_folder(folder_fd(logdir->folder), stamp)))
		logdir->output_fd = openat(folder_fd(logdir->folder), logdir->name, OPEN_FOLDER);
	if (logdir->output_fd < 0 || !(absolute = realpath(path, NULL))) {
		failure = failure ? -failure : errno;
		logdir_close(logdir);
		return error_set(error, failure,
				 "cannot create a folder in '%s': %s; choose another logdir", path,
				 strerror(failure));
	}
	invoker_give(logdir->output_fd);
	logdir->output = xasprintf("%s/%s", absolute, logdir->name);
	free(absolute);
	*result = logdir;
	return 0;
}

const char *logdir_output(const struct logdir *logdir)
{
	return logdir->output;
}

static DIR *open_listing(int parent, const char *name)
{
	int fd = openat(parent, name, OPEN_FOLDER);

	return fd < 0 ? NULL : fdopendir(fd);
}

static const char *next_name(DIR *listing)
{
	const struct dirent *entry;

	while ((entry = readdir(listing)))
		if (entry->d_name[0] != '.')
			return entry->d_name;
	return NULL;
}

/* A run is never added to, since XProf would answer from its caches. */
static void move_runs(struct logdir *logdir)
{
	int plugins = openat(logdir->output_fd, "plugins", OPEN_FOLDER);
	DIR *runs = open_listing(plugins, "profile");
	const char *run = RUNS;
	int to = runs ? folder_open_parent(logdir->folder, &run) : -1;

	while (to >= 0 && (run = next_name(runs))) {
		/* NFS lacks RENAME_NOREPLACE, but a rename may replace a folder that is empty. */
		char *name = create_folder(to, run);

		if (name && renameat(dirfd(runs), run, to, name) != 0)
			unlinkat(to, name, AT_REMOVEDIR);
		free(name);
	}
	/* A run that could not be moved stays, and XProf finds it there too. */
	unlinkat(plugins, "profile", AT_REMOVEDIR);
	unlinkat(logdir->output_fd, "plugins", AT_REMOVEDIR);
	if (runs)
		closedir(runs);
	if (to >= 0)
		close(to);
	if (plugins >= 0)
		close(plugins);
}

static bool is_our_link(int folder, const char *name)
{
	char target[512] = "";
	const char *slash;

	return readlinkat(folder, name, target, sizeof(target) - 1) > 0 &&
	       strncmp(target, PREFIX, strlen(PREFIX)) == 0 && (slash = strchr(target, '/')) &&
	       strcmp(slash + 1, name) == 0;
}

/* All of them, or one for a format that this capture lacks would pass for a part of it. */
static void remove_links(int folder)
{
	DIR *listing = open_listing(folder, ".");

	for (const char *name; listing && (name = next_name(listing));)
		if (is_our_link(folder, name))
			unlinkat(folder, name, 0);
	if (listing)
		closedir(listing);
}

static int link_file(int folder, const char *below, const char *name)
{
	char *target = xasprintf("%s/%s", below, name);
	int failure = symlinkat(target, folder, name) == 0 ? 0 : errno;

	free(target);
	return failure;
}

/* Gives `folder` a link to each file of the one `below` it. Returns an errno. */
static int link_files(int folder, const char *below)
{
	int failure = link_file(folder, below, CAPTURE_FILE_NAME);
	struct stat status;

	/* Another process has just finished too, and its links stand. */
	if (failure == EEXIST && is_our_link(folder, CAPTURE_FILE_NAME))
		return 0;

	DIR *files = failure ? NULL : open_listing(folder, below);

	for (const char *name; files && (name = next_name(files));) {
		if (strcmp(name, CAPTURE_FILE_NAME) == 0 ||
		    fstatat(dirfd(files), name, &status, 0) != 0 || !S_ISREG(status.st_mode))
			continue;

		int refusal = link_file(folder, below, name);

		failure = failure ?: refusal;
	}
	if (files)
		closedir(files);
	return failure;
}

/* A flight recorder makes a folder for each save, and the last stands for the capture. */
static void link_last_save(int output)
{
	DIR *saves = open_listing(output, ".");
	char *last = NULL;
	struct timespec latest = { 0 };
	struct stat status;

	for (const char *name; saves && (name = next_name(saves));) {
		char *capture = xasprintf("%s/" CAPTURE_FILE_NAME, name);

		if (fstatat(output, capture, &status, 0) == 0 &&
		    (COMPARE(status.st_mtim.tv_sec, latest.tv_sec)
			     ?: COMPARE(status.st_mtim.tv_nsec, latest.tv_nsec)) >= 0) {
			latest = status.st_mtim;
			free(last);
			last = xstrdup(name);
		}
		free(capture);
	}
	if (saves)
		closedir(saves);
	if (last)
		link_files(output, last);
	free(last);
}

static bool has_capture(int folder)
{
	return faccessat(folder, CAPTURE_FILE_NAME, F_OK, AT_EACCESS) == 0;
}

int logdir_publish(struct logdir *logdir, struct error *error)
{
	int top = folder_fd(logdir->folder), failure;

	move_runs(logdir);
	if (!has_capture(logdir->output_fd))
		link_last_save(logdir->output_fd);
	if (!has_capture(logdir->output_fd))
		return 0;
	remove_links(top);
	failure = link_files(top, logdir->name);
	if (!failure)
		return 0;
	return error_set(error, failure, "'%s' has no links to this capture: %s; open '%s' instead",
			 folder_path(logdir->folder),
			 failure == EEXIST ? "it holds other files of those names"
					   : strerror(failure),
			 logdir->output);
}

bool logdir_has_links(const char *path)
{
	int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		return false;

	bool is_linked = is_our_link(folder, CAPTURE_FILE_NAME);

	close(folder);
	return is_linked;
}

void logdir_close(struct logdir *logdir)
{
	if (!logdir)
		return;
	if (logdir->output_fd >= 0)
		close(logdir->output_fd);
	if (logdir->name)
		unlinkat(folder_fd(logdir->folder), logdir->name, AT_REMOVEDIR);
	folder_abandon(logdir->folder);
	free(logdir->name);
	free(logdir->output);
	free(logdir);
}
