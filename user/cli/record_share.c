#include "cli/record_share.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/invoker.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/job_folder.h"
#include "cli/record_output.h"
#include "importers/import.h"

#define STEP_US 10000
#define TIME_TO_NAME (10 * NS_PER_S)
/* An older agreement was left by a job that was killed. */
#define AGREEMENT_LIFE_S 600
#define MOST_STALE_AGREEMENTS 100

static bool cannot_make(const char *name)
{
	return mkdir(name, 0700) != 0 && errno == EEXIST;
}

/* The folder is made first, so that another job that starts in this second takes another name. */
static char *propose_name(int agreement)
{
	char *name = record_output_free_name(NULL, cannot_make);
	int fd = open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd >= 0) {
		invoker_give(fd);
		close(fd);
	}
	invoker_give(agreement);
	dprintf(agreement, "%s\n", name);
	return name;
}

/* It is opened anew for each look, as NFS needs. False if it is stale. */
static bool read_agreement(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return false;
	memset(text, 0, size);

	bool is_fresh = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
			status.st_mtime + AGREEMENT_LIFE_S >= time(NULL) &&
			io_read_at(fd, text, size - 1, 0) >= 0;

	close(fd);
	return is_fresh;
}

/* The job waits meanwhile, and on a full disk every agreement stays empty: so one limit for all. */
static char *read_name(const struct record_share *share, const char *agreement)
{
	char name[64];

	for (;; usleep(STEP_US)) {
		if (!read_agreement(agreement, name, sizeof(name)))
			return NULL;
		if (strchr(name, '\n'))
			break;
		if (clock_now() > share->joined + TIME_TO_NAME)
			return NULL;
	}
	*strchr(name, '\n') = '\0';

	struct stat status;
	char *own = xasprintf(RANK_FOLDER_FORMAT, name, share->place.rank);
	bool is_usable = strncmp(name, "ebprof-", strlen("ebprof-")) == 0 && !strchr(name, '/') &&
			 lstat(name, &status) == 0 && S_ISDIR(status.st_mode) &&
			 access(own, F_OK) != 0;

	free(own);
	return is_usable ? xstrdup(name) : NULL;
}

static char *agree_on_name(struct record_share *share, struct error *error)
{
	char *name = NULL;

	for (unsigned attempt = 0; !name && attempt < MOST_STALE_AGREEMENTS; attempt++) {
		char *path = xasprintf(".ebprof-job-%016" PRIx64 "-%u", share->place.job, attempt);
		int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

		if (fd >= 0) {
			name = propose_name(fd);
			close(fd);
		} else if (errno == EEXIST) {
			name = read_name(share, path);
			errno = EEXIST;
		} else {
			attempt = MOST_STALE_AGREEMENTS;
		}
		if (name)
			share->agreement = path;
		else
			free(path);
	}
	if (!name)
		error_set(error, errno, "cannot create the job's folder here: %s; give one with -o",
			  strerror(errno));
	return name;
}

static int open_rank(const struct record_share *share, uint32_t rank, struct folder **folder,
		     struct error *error)
{
	char name[32];

	snprintf(name, sizeof(name), RANK_FOLDER_PREFIX "%u", rank);
	return folder_open_below(share->job, name, folder, error);
}

/* Anyone who can write here may have made that name a symbolic link. */
static int open_agreed(struct record_share *share, struct error *error)
{
	char *name = agree_on_name(share, error);
	int failure = name ? folder_open_below(NULL, name, &share->job, error) : -EIO;

	free(name);
	return failure;
}

static bool stat_capture(const struct folder *folder, struct stat *status)
{
	return fstatat(folder_fd(folder), CAPTURE_FILE_NAME, status, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_linked_at_top(const struct record_share *share)
{
	struct stat own, top;

	return share->has_link && stat_capture(share->own, &own) &&
	       stat_capture(share->job, &top) && own.st_ino == top.st_ino;
}

static bool move_capture(const struct folder *from, const struct folder *to)
{
	const char *name = CAPTURE_FILE_NAME;

	/* NFS lacks the flag. */
	return renameat2(folder_fd(from), name, folder_fd(to), name, RENAME_NOREPLACE) == 0 ||
	       (errno == EINVAL && !folder_has(to, name) &&
		renameat(folder_fd(from), name, folder_fd(to), name) == 0);
}

/* How many other ranks have a folder, and the first of them. */
static size_t count_others(const struct record_share *share, uint32_t *first)
{
	rank_numbers ranks = job_folder_ranks(folder_path(share->job));
	size_t count = 0;

	vec_for_each(rank, &ranks)
		if (*rank != share->place.rank && !count++ && first)
			*first = *rank;
	vec_free(&ranks);
	return count;
}

/*
 * A rank that ended before this one began took the folder for its own, and is moved down. False if
 * the folder has some other capture than that, or than the first rank's link.
 */
static bool clear_top(const struct record_share *share)
{
	struct stat top;

	if (!stat_capture(share->job, &top) || (top.st_nlink > 1 && count_others(share, NULL)))
		return true;

	struct job_part part = job_part_read(folder_path(share->job), NULL);
	struct folder *folder = NULL;

	if (part.is_known && part.job == share->place.job && part.rank != share->place.rank &&
	    open_rank(share, part.rank, &folder, &(struct error){ 0 }) == 0 &&
	    move_capture(share->job, folder))
		warn_user(
			"rank %u had ended alone, so its capture was moved to '%s'; any traces at "
			"the top of '%s' are of that rank only",
			part.rank, folder_path(folder), folder_path(share->job));
	folder_abandon(folder);
	return !folder_has(share->job, CAPTURE_FILE_NAME);
}

/* NULL if there is nothing in the way. */
static const char *find_conflict(const struct record_share *share, const export_formats *formats)
{
	uint32_t other;

	if (!clear_top(share))
		return "a capture";
	if (!count_others(share, &other))
		return export_find_conflict(share->job, formats);

	char *path = xasprintf(RANK_FOLDER_FORMAT, folder_path(share->job), other);
	struct job_part part = job_part_read(path, NULL);

	free(path);
	return part.is_known && part.job != share->place.job ? "the ranks of another job" : NULL;
}

int record_share_join(struct record_share *share, const struct job_place *place, const char *path,
		      const export_formats *formats, struct error *error)
{
	*share = (struct record_share){ *place, .is_new = !path, .joined = clock_now() };

	int failure = path ? folder_open(path, &share->job, error) : open_agreed(share, error);

	failure = failure ?: open_rank(share, place->rank, &share->own, error);
	if (failure)
		return failure;
	if (share->agreement && count_others(share, NULL) + 1 == place->world_size) {
		unlink(share->agreement);
		free(share->agreement);
		share->agreement = NULL;
	}

	const char *taken = find_conflict(share, formats);

	if (taken)
		return error_set(
			error, EEXIST,
			"'%s' already holds %s; choose another folder with -o, or remove it",
			folder_path(share->job), taken);
	return 0;
}

int record_share_create_capture(struct record_share *share, const export_formats *formats,
				struct error *error)
{
	int fd = record_output_create(share->own, formats, error);

	share->has_link = fd >= 0 && !count_others(share, NULL) &&
			  linkat(folder_fd(share->own), CAPTURE_FILE_NAME, folder_fd(share->job),
				 CAPTURE_FILE_NAME, 0) == 0;
	return fd;
}

static void unlink_top(const struct record_share *share)
{
	if (is_linked_at_top(share))
		folder_remove_file(share->job, CAPTURE_FILE_NAME);
}

void record_share_remove_capture(struct record_share *share)
{
	unlink_top(share);
	folder_remove_file(share->own, CAPTURE_FILE_NAME);
}

bool record_share_take_over(struct record_share *share, uint64_t patience)
{
	while (!count_others(share, NULL) && clock_now() < share->joined + patience)
		usleep(STEP_US);
	if (count_others(share, NULL)) {
		unlink_top(share);
		return false;
	}
	if (is_linked_at_top(share))
		folder_remove_file(share->own, CAPTURE_FILE_NAME);
	else if (!move_capture(share->own, share->job))
		return false;
	/* One that came just now may have looked before the move. */
	if (!count_others(share, NULL))
		return true;
	move_capture(share->job, share->own);
	return false;
}

void record_share_tell(const struct record_share *share)
{
	char *job = text_for_terminal(folder_path(share->job));
	uint32_t first = UINT32_MAX;

	count_others(share, &first);
	printf("rank %u saved to " RANK_FOLDER_FORMAT "\n", share->place.rank, job,
	       share->place.rank);
	if (share->place.rank < first)
		printf("Once all ranks have ended: ebprof report %s\n", job);
	free(job);
}

void record_share_leave(struct record_share *share)
{
	folder_abandon(share->own);
	if (share->agreement)
		unlink(share->agreement);
	if (share->job && share->is_new)
		rmdir(folder_path(share->job));
	folder_abandon(share->job);
	free(share->agreement);
}
