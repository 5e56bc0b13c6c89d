#include "flight/saves.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "capture/append.h"
#include "exporters/export.h"
#include "importers/import.h"
#include "record/disk.h"

/* The formats and the sorting take up to about this many times a capture's size. */
#define FORMATS_FACTOR 32
#define DEEPEST 8

/* One that replaces it, or a change to it, is the user's. */
struct own_file {
	ino_t inode;
	struct timespec changed;
};

/* What ebprof wrote in a folder. */
struct contents {
	uint64_t bytes;
	VEC(struct own_file) files;
};

struct save {
	char *name;
	enum reason reason;
	bool is_first_trigger, awaits_export, is_exporting;
	bool is_doomed; /* it goes once the exporter has done with it */
	struct contents contents;
};

struct saves {
	const char *path;
	struct folder *created;
	uint32_t most;
	struct exporter exporter;
	VEC(struct save) all; /* oldest first */
	bool had_trigger, has_failed;
};

int saves_open(const char *path, uint32_t most, save_finisher *finish, void *context,
	       struct saves **result, struct error *error)
{
	struct saves *saves = *result = xcalloc(1, sizeof(*saves));

	*saves = (struct saves){ path, .most = most, .exporter.fd = -1 };

	int failure = folder_open(path, &saves->created, error);

	if (failure)
		return failure;
	if (faccessat(folder_fd(saves->created), ".", W_OK, AT_EACCESS) != 0)
		return error_set(error, errno, "cannot save in '%s': %s; choose another with -o",
				 path, strerror(errno));
	if (disk_shortfall(folder_fd(saves->created), 0))
		return error_set(error, ENOSPC,
				 "the disk of '%s' is nearly full; free some space, or choose "
				 "another with -o",
				 path);
	return exporter_start(&saves->exporter, saves->created, finish, context, error);
}

static void free_save(struct save *save)
{
	free(save->name);
	vec_free(&save->contents.files);
}

void saves_free(struct saves *saves)
{
	if (!saves)
		return;
	exporter_stop(&saves->exporter);
	folder_abandon(saves->created);
	vec_for_each(save, &saves->all)
		free_save(save);
	vec_free(&saves->all);
	free(saves);
}

struct exporter *saves_exporter(struct saves *saves)
{
	return &saves->exporter;
}

static bool is_own(const struct contents *contents, const struct stat *status)
{
	vec_for_each(file, &contents->files)
		if (file->inode == status->st_ino &&
		    file->changed.tv_sec == status->st_mtim.tv_sec &&
		    file->changed.tv_nsec == status->st_mtim.tv_nsec)
			return true;
	return false;
}

/* Adds the files to `contents`, or removes those that it has. */
static void walk(int parent, const char *name, int depth, bool removes, struct contents *contents)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	struct stat status;

	if (!folder)
		return;
	for (const struct dirent *item; (item = readdir(folder));) {
		const char *own = item->d_name;
		bool is_usual =
			depth ? own[0] != '.'
			      : strcmp(own, CAPTURE_FILE_NAME) == 0 || export_is_usual_name(own);

		if (!is_usual || fstatat(fd, own, &status, AT_SYMLINK_NOFOLLOW) != 0)
			continue;
		if (S_ISDIR(status.st_mode) && depth < DEEPEST)
			walk(fd, own, depth + 1, removes, contents);
		if (!S_ISREG(status.st_mode))
			continue;
		if (!removes) {
			contents->bytes += status.st_size;
			vec_push(&contents->files,
				 (struct own_file){ status.st_ino, status.st_mtim });
		} else if (is_own(contents, &status)) {
			unlinkat(fd, own, 0);
		}
	}
	closedir(folder);
	if (removes)
		unlinkat(parent, name, AT_REMOVEDIR);
}

static void measure(const struct folder *parent, struct save *save)
{
	save->contents.bytes = save->contents.files.count = 0;
	walk(folder_fd(parent), save->name, 0, false, &save->contents);
}

/* Files that the user has put there stay. */
static void remove_save(struct saves *saves, const struct folder *parent, struct save *save)
{
	save->is_doomed = true;
	if (save->is_exporting)
		return;
	walk(folder_fd(parent), save->name, 0, true, &save->contents);
	free_save(save);
	saves->all.count--;
	memmove(save, save + 1, (saves->all.items + saves->all.count - save) * sizeof(*save));
}

/* They must not push out those that are still here, and their space cannot be had. */
static void forget_moved(struct saves *saves, const struct folder *parent)
{
	for (size_t i = saves->all.count; i--;)
		if (!folder_has(parent, saves->all.items[i].name))
			remove_save(saves, parent, &saves->all.items[i]);
}

/* The oldest of the most common reason, so that a trigger that keeps firing pushes out its own. */
static struct save *choose_to_remove(struct saves *saves, const struct save *spared)
{
	size_t counts[REASON_COUNT] = { 0 };
	struct save *chosen = NULL, *first_trigger = NULL;

	vec_for_each(save, &saves->all)
		counts[save->reason] += !save->is_doomed;
	vec_for_each(save, &saves->all) {
		if (save->is_doomed || save == spared)
			continue;
		if (save->is_first_trigger)
			first_trigger = save;
		else if (!chosen || counts[save->reason] > counts[chosen->reason])
			chosen = save;
	}
	return chosen ?: first_trigger;
}

static bool remove_one(struct saves *saves, const struct folder *parent, const struct save *spared,
		       const char *why)
{
	struct save *save = choose_to_remove(saves, spared);

	if (!save)
		return false;
	fprintf(stderr, "removing the save %s, %s\n", save->name, why);
	remove_save(saves, parent, save);
	return true;
}

static void keep_few(struct saves *saves, const struct folder *parent)
{
	size_t count = 0;

	vec_for_each(save, &saves->all)
		count += !save->is_doomed;
	for (; count > saves->most; count--)
		remove_one(saves, parent, &saves->all.items[saves->all.count - 1],
			   "to stay within --max-saves");
}

/* Earlier saves go only if that is enough. */
static int make_room(struct saves *saves, const struct folder *parent, uint64_t size,
		     struct error *error)
{
	uint64_t held = 0;

	forget_moved(saves, parent);
	vec_for_each(save, &saves->all)
		held += save->is_exporting ? 0 : save->contents.bytes;

	bool can = disk_shortfall(folder_fd(parent), size) <= held;

	while (can && disk_shortfall(folder_fd(parent), size))
		can = remove_one(saves, parent, NULL, "because the disk is nearly full");
	if (can)
		return 0;
	return error_set(error, ENOSPC,
			 "cannot save %s in '%s', because the disk is nearly full; free some space",
			 format_size(size).text, saves->path);
}

static bool is_name_taken(const struct saves *saves, const struct folder *parent, const char *name)
{
	vec_for_each(save, &saves->all)
		if (strcmp(save->name, name) == 0)
			return true;
	return folder_has(parent, name);
}

static char *free_name(const struct saves *saves, const struct folder *parent, enum reason reason)
{
	time_t now = time(NULL);
	struct tm local;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &local));

	char *name = xasprintf("%s-%s", stamp, reason_name(reason));

	for (int twin = 2; is_name_taken(saves, parent, name); twin++) {
		free(name);
		name = xasprintf("%s-%s-%d", stamp, reason_name(reason), twin);
	}
	return name;
}

static int write_capture(struct folder *parent, const char *name, int from, struct error *error)
{
	struct folder *folder = NULL;
	int fd = folder_open_below(parent, name, &folder, error)
			 ?: folder_create_file(folder, CAPTURE_FILE_NAME, error);
	int failure = fd < 0 ? fd : capture_copy(from, fd);

	if (fd >= 0 && failure) {
		error_set(error, failure, "cannot write the capture in '%s': %s; free some space",
			  folder_path(folder), strerror(-failure));
		folder_remove_file(folder, CAPTURE_FILE_NAME);
	}
	if (fd >= 0)
		close(fd);
	folder_abandon(folder);
	return failure;
}

/* The newest first, since it is the one that somebody waits for. */
static void export_next(struct saves *saves, const struct folder *parent)
{
	struct save *next = NULL;

	vec_for_each(save, &saves->all) {
		if (save->is_exporting)
			return;
		next = save->awaits_export ? save : next;
	}
	if (!next || saves->exporter.fd < 0)
		return;
	next->awaits_export = false;
	next->is_exporting = true;
	exporter_ask(&saves->exporter, next->name,
		     disk_shortfall(folder_fd(parent), FORMATS_FACTOR * next->contents.bytes));
}

static void announce_save(const struct saves *saves, const char *name, const struct cause *cause)
{
	char *why = cause_describe(cause);
	char *line = xasprintf("saving %s/%s, because %s", saves->path, name, why);
	char *safe = text_for_terminal(line);

	fprintf(stderr, "%s\n", safe);
	free(safe);
	free(line);
	free(why);
}

/* The folder is opened anew each time, since in weeks somebody may move or remove it. */
int saves_add(struct saves *saves, const struct cause *cause, int fd, struct error *error)
{
	struct folder *parent = NULL;
	struct save save = { .reason = cause_reason(cause), .awaits_export = true };
	int failure = folder_open_again(saves->created, &parent, error)
			      ?: make_room(saves, parent, lseek(fd, 0, SEEK_END), error);

	if (!failure) {
		save.name = free_name(saves, parent, save.reason);
		failure = write_capture(parent, save.name, fd, error);
	}
	if (!failure) {
		save.is_first_trigger = save.reason == REASON_TRIGGER && !saves->had_trigger;
		saves->had_trigger |= save.is_first_trigger;
		measure(parent, &save);
		vec_push(&saves->all, save);
		announce_save(saves, save.name, cause);
		keep_few(saves, parent);
		export_next(saves, parent);
	} else {
		free(save.name);
	}
	folder_close(parent);
	return failure;
}

void saves_tend(struct saves *saves)
{
	struct folder *fresh = NULL;
	struct error ignored;

	saves->has_failed |= !exporter_wait(&saves->exporter);
	folder_open_again(saves->created, &fresh, &ignored);

	const struct folder *parent = fresh ?: saves->created;

	vec_for_each(save, &saves->all) {
		if (!save->is_exporting)
			continue;
		save->is_exporting = false;
		measure(parent, save);
		if (save->is_doomed)
			remove_save(saves, parent, save);
		break;
	}
	export_next(saves, parent);
	folder_close(fresh);
}

static bool is_exporting(const struct saves *saves)
{
	vec_for_each(save, &saves->all)
		if (save->is_exporting)
			return true;
	return false;
}

int saves_finish(struct saves *saves, struct error *error)
{
	exporter_hurry(&saves->exporter);
	saves->has_failed = saves->exporter.fd < 0;
	while (is_exporting(saves))
		saves_tend(saves);
	if (!saves->has_failed)
		return 0;
	return error_set(error, EIO,
			 "a save in '%s' lacks its formats; make them with 'ebprof export'",
			 saves->path);
}
