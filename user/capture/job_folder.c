#include "capture/job_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strings.h"
#include "base/units.h"
#include "capture/identity.h"
#include "capture/reader.h"
#include "capture/records.h"
#include "importers/import.h"

/* What is written as the window opens may come after a first flood of events. */
#define FIRST_LOOK (64 * KIB)

static int by_number(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

rank_numbers job_folder_ranks(const char *folder)
{
	DIR *entries = opendir(folder);
	rank_numbers ranks = { 0 };

	for (struct dirent *entry; entries && (entry = readdir(entries));) {
		if (!starts_with(entry->d_name, RANK_FOLDER_PREFIX))
			continue;

		const char *number = entry->d_name + strlen(RANK_FOLDER_PREFIX);
		uint32_t rank;

		if (parse_digits(number, &rank) && (*number != '0' || !number[1]))
			vec_push(&ranks, rank);
	}
	if (entries)
		closedir(entries);
	vec_sort(&ranks, by_number);
	return ranks;
}

struct glance {
	struct job_part part;
	rank_numbers *held;
	bool has_started;
};

static void read_fact(struct job_part *part, const struct text_record *record, size_t length)
{
	if (length <= sizeof(FACT_JOB_PART) ||
	    memcmp(record->text, FACT_JOB_PART, sizeof(FACT_JOB_PART)) != 0)
		return;

	char *value =
		xstrndup(record->text + sizeof(FACT_JOB_PART), length - sizeof(FACT_JOB_PART));
	char *at = value;

	part->job = strtoull(at, &at, 16);
	part->rank = (uint32_t)strtoul(at, &at, 10);
	part->world_size = (uint32_t)strtoul(at, &at, 10);
	part->is_known = !*at;
	free(value);
}

static void glance_at(void *context, const struct record_header *record, size_t size)
{
	const struct identity_record *identity = (const void *)record;
	struct glance *glance = context;

	if (record->source != SOURCE_ID_RECORDER)
		return;
	glance->has_started |= record->kind == RECORD_START;
	if (record->kind == RECORD_FACT && size >= sizeof(struct text_record))
		read_fact(&glance->part, (const void *)record, size - sizeof(struct text_record));
	if (record->kind == RECORD_IDENTITY && size >= sizeof(*identity) && glance->held &&
	    identity->world.launcher && identity->world.size == glance->part.world_size)
		vec_push(glance->held, identity->rank);
}

static const char *read_start(int fd, struct glance *glance)
{
	struct stat status;
	uint64_t unreadable;

	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
		return "its capture is not a file";
	if (!status.st_size)
		return "its recording never began";

	int failure = capture_check_header(fd, "", &(struct error){ 0 });

	if (failure)
		return failure == -ENOTSUP ? "a newer ebprof made its capture"
					   : "its capture is damaged";
	for (uint64_t from = 0, to = FIRST_LOOK;
	     !failure && !glance->has_started && from < (uint64_t)status.st_size;
	     from = to, to *= 4)
		failure = capture_read_part(fd, from, to, glance_at, glance, &unreadable);
	return glance->has_started ? NULL : "its capture is cut off before its recording starts";
}

struct job_part job_part_read(const char *folder, rank_numbers *held)
{
	char *path = xasprintf("%s/" CAPTURE_FILE_NAME, folder);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct glance glance = { .held = held };

	glance.part.problem = fd >= 0           ? read_start(fd, &glance)
			      : errno == EACCES ? "its capture is private to another user"
						: "its folder holds no capture";
	if (fd >= 0)
		close(fd);
	free(path);
	return glance.part;
}

/* True also if it may have one, out of sight. */
static bool find_capture(const char *folder, struct stat *status)
{
	char *path = xasprintf("%s/" CAPTURE_FILE_NAME, folder);

	*status = (struct stat){ 0 };

	bool found = stat(path, status) == 0 || errno == EACCES;

	free(path);
	return found;
}

/* The first rank links its capture into the top until it ends. In a copy, only the size tells. */
static bool is_link(const struct stat *top, const struct stat *rank)
{
	return rank->st_nlink && (top->st_ino == rank->st_ino || top->st_size == rank->st_size);
}

bool job_folder_is_one(const char *path)
{
	rank_numbers ranks = job_folder_ranks(path);
	struct stat top, rank;
	bool has_top = find_capture(path, &top), found = false;

	for (size_t i = 0; i < ranks.count && !found; i++) {
		char *folder = xasprintf(RANK_FOLDER_FORMAT, path, ranks.items[i]);

		found = find_capture(folder, &rank) &&
			(!has_top || (ranks.count > 1 && is_link(&top, &rank)));
		free(folder);
	}
	vec_free(&ranks);
	return found;
}

static void add_absent(struct job_folder *job, rank_numbers *held)
{
	uint32_t next = 0;

	vec_push(held, job->world_size);
	vec_sort(held, by_number);
	vec_for_each(rank, held) {
		if (*rank > next && *rank <= job->world_size)
			vec_push(&job->gaps,
				 (struct job_gap){ next, *rank - 1,
						   "it wrote nothing to the job's folder" });
		if (*rank >= job->world_size)
			break;
		next = *rank + 1;
	}
}

static int by_first(const void *left, const void *right)
{
	return COMPARE(((const struct job_gap *)left)->first,
		       ((const struct job_gap *)right)->first);
}

void job_folder_read(const char *path, struct job_folder *job)
{
	rank_numbers ranks = job_folder_ranks(path), held = { 0 };
	char *bare = xstrdup(path);
	struct job_part first = { 0 };

	*job = (struct job_folder){ 0 };
	for (size_t length = strlen(bare); length && bare[length - 1] == '/';)
		bare[--length] = '\0';
	vec_for_each(rank, &ranks) {
		char *folder = xasprintf(RANK_FOLDER_FORMAT, bare, *rank);
		struct job_part part = job_part_read(folder, &held);

		vec_push(&held, *rank);
		if (part.is_known) {
			first = first.is_known ? first : part;
			job->is_mixed |= part.job != first.job;
			job->world_size = MAX(job->world_size, part.world_size);
		}
		if (part.problem) {
			vec_push(&job->gaps, (struct job_gap){ *rank, *rank, part.problem });
			free(folder);
		} else {
			vec_push(&job->parts, folder);
		}
	}
	add_absent(job, &held);
	vec_sort(&job->gaps, by_first);
	vec_free(&held);
	vec_free(&ranks);
	free(bare);
}

void job_folder_free(struct job_folder *job)
{
	vec_for_each(part, &job->parts)
		free(*part);
	vec_free(&job->parts);
	vec_free(&job->gaps);
}
