#include "cli/ls_entry.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "capture/format.h"
#include "capture/job_folder.h"
#include "capture/reader.h"
#include "capture/records.h"
#include "importers/import.h"

/* Up to these sizes a capture's checksums are checked, and it is analyzed if need be. */
#define QUICK_TO_CHECK (16 * MIB)
#define QUICK_TO_ANALYZE (2 * MIB)
#define END_BYTES (2 * MIB)

struct glance {
	struct digest digest;
	uint64_t start, end;
	uint64_t unix_less_boot_ns;
	bool closed;
};

static void glance_at(void *context, const struct record_header *record, size_t size)
{
	const struct text_record *text = (const void *)record;
	struct glance *glance = context;
	struct digest *digest = &glance->digest;
	size_t length = size - MIN(size, sizeof(*text));

	if (record->source != SOURCE_ID_RECORDER)
		return;
	glance->closed |= record->kind == RECORD_CLOSE;
	if (record->kind == RECORD_START) {
		glance->start = MAX(glance->start, record->time);
	} else if (record->kind == RECORD_END) {
		glance->end = MIN(glance->end ?: UINT64_MAX, record->time);
	} else if (record->kind == RECORD_CLOCKS && size >= sizeof(struct clocks_record)) {
		glance->unix_less_boot_ns =
			glance->unix_less_boot_ns
				?: ((const struct clocks_record *)record)->unix_ns - record->time;
	} else if (record->kind == RECORD_COMMAND_LINE && length && !digest->command) {
		digest->command = text_to_utf8(text->text, length);
		digest->pid = text->subject;
	} else if (record->kind == RECORD_FACT && length > sizeof(FACT_HOST) && !digest->host &&
		   memcmp(text->text, FACT_HOST, sizeof(FACT_HOST)) == 0) {
		digest->host =
			text_to_utf8(text->text + sizeof(FACT_HOST), length - sizeof(FACT_HOST));
	}
}

static void set_state(struct entry *entry, enum entry_state state, const char *problem)
{
	entry->state = state;
	free(entry->problem);
	entry->problem = problem ? xstrdup(problem) : NULL;
}

/* Reads all of a small capture, and the two ends of a large one. */
static void look_through(struct entry *entry, int fd, bool thorough, struct glance *glance)
{
	uint64_t unreadable, ignored;

	entry->verified = thorough || entry->size <= QUICK_TO_CHECK;

	int failure = capture_read_part(fd, 0, entry->verified ? UINT64_MAX : END_BYTES, glance_at,
					glance, &unreadable);

	if (!failure && !entry->verified)
		failure = capture_read_part(fd, entry->size - END_BYTES, entry->size, glance_at,
					    glance, &ignored);
	if (failure)
		set_state(entry, ENTRY_UNREADABLE, strerror(-failure));
	else if (!glance->start)
		set_state(entry, ENTRY_DAMAGED, "it is cut off before its recording starts");
	else if (!glance->closed)
		set_state(entry, ENTRY_TRUNCATED, "its recorder died, or it was copied in part");
	else if (unreadable)
		set_state(entry, ENTRY_DAMAGED, "parts of it cannot be read");
	if (glance->start && glance->unix_less_boot_ns)
		glance->digest.start_unix_ns = glance->start + glance->unix_less_boot_ns;
	glance->digest.has_duration = glance->start && glance->end >= glance->start;
	glance->digest.duration_ns = glance->end - glance->start;
}

/* `fd` is -1 for a job's folder. */
static void analyze(struct entry *entry, int fd)
{
	struct timeline *timeline = NULL;
	struct summary summary;
	struct error error;

	if (fd < 0 ? import_path(entry->path, &(struct import_options){ 0 }, &timeline, &error)
		   : import_capture(fd, entry->path, -1, &(struct import_options){ 0 }, &timeline,
				    &error)) {
		set_state(entry, ENTRY_DAMAGED, error.text);
		return;
	}
	if (summary_compute(&summary, timeline, &error) == 0) {
		digest_free(&entry->digest);
		digest_of_summary(&entry->digest, &summary);
	} else {
		set_state(entry, ENTRY_UNREADABLE, error.text);
	}
	summary_free(&summary);
	timeline_free(timeline);
}

static void examine(struct entry *entry, int fd, bool thorough)
{
	struct glance glance = { .digest.share = NAN };
	struct error error;
	bool is_unfinished = digest_is_unfinished(fd);
	int failure = capture_check_header(fd, entry->path, &error);

	if (failure) {
		set_state(entry,
			  failure == -ENOTSUP  ? ENTRY_NEWER
			  : failure == -EINVAL ? ENTRY_DAMAGED
					       : ENTRY_UNREADABLE,
			  error.text);
	} else {
		bool has_digest = digest_read(fd, entry->size, &entry->digest);

		if (!has_digest || thorough || entry->size <= QUICK_TO_CHECK)
			look_through(entry, fd, thorough && !is_unfinished, &glance);
		/* Its verdict was of records that are no longer all there. */
		if (!has_digest || entry->state) {
			digest_free(&entry->digest);
			entry->digest = glance.digest;
		} else {
			digest_free(&glance.digest);
		}
	}

	bool wants_verdict = !entry->digest.verdict || entry->digest.is_foreign;

	if (is_unfinished)
		set_state(entry, ENTRY_RECORDING, NULL);
	else if (!failure && glance.start &&
		 (thorough || (wants_verdict && entry->size <= QUICK_TO_ANALYZE)))
		analyze(entry, fd);
}

static bool has_capture_name(const char *path)
{
	const char *dot = strrchr(path, '.');

	return dot && strcmp(dot, ".ebprof") == 0;
}

static bool has_magic(int fd)
{
	char magic[sizeof(CAPTURE_MAGIC) - 1];

	return io_read_at(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
	       memcmp(magic, CAPTURE_MAGIC, sizeof(magic)) == 0;
}

/* Its files cannot be seen, so only its name and the mode that ebprof gives can tell. */
static bool may_be_output(const char *folder, const struct stat *status)
{
	const char *name = strrchr(folder, '/') ? strrchr(folder, '/') + 1 : folder;

	return (status->st_mode & 0777) == 0700 && name[0] != '.' &&
	       strcmp(name, "lost+found") != 0;
}

static void add_rank(struct entry *job, const char *folder)
{
	struct entry rank;

	if (!entry_read(&rank, folder, false))
		return;
	job->size += rank.size;
	job->verified &= rank.verified;
	if (!job->digest.command) {
		job->digest.command = rank.digest.command ? xstrdup(rank.digest.command) : NULL;
		job->digest.start_unix_ns = rank.digest.start_unix_ns;
	}
	if (rank.state && (!job->state || rank.state == ENTRY_RECORDING)) {
		char *problem =
			rank.problem ? xasprintf("%s: %s", basename(folder), rank.problem) : NULL;

		set_state(job, rank.state, problem);
		free(problem);
	}
	entry_free(&rank);
}

/* No rank's verdict is the job's, so it has one only if it is merged here. */
static void examine_job(struct entry *entry, bool thorough)
{
	struct job_folder job;

	job_folder_read(entry->path, &job);
	entry->has_size = entry->verified = job.parts.count;
	vec_for_each(part, &job.parts)
		add_rank(entry, *part);
	if (job.gaps.count && entry->state != ENTRY_RECORDING) {
		char *problem = xasprintf("rank %u is missing: %s", job.gaps.items[0].first,
					  job.gaps.items[0].reason);

		set_state(entry, job.parts.count ? ENTRY_TRUNCATED : ENTRY_UNREADABLE, problem);
		free(problem);
	}
	if (job.parts.count && entry->state != ENTRY_RECORDING &&
	    (thorough || entry->size <= QUICK_TO_ANALYZE))
		analyze(entry, -1);
	job_folder_free(&job);
}

bool entry_read(struct entry *entry, const char *path, bool thorough)
{
	struct stat outer, status;

	if (stat(path, &outer) != 0)
		return false;
	if (job_folder_is_one(path)) {
		*entry = (struct entry){ xstrdup(path),
					 .modified_unix_ns = outer.st_mtime * NS_PER_S,
					 .digest.share = NAN };
		examine_job(entry, thorough);
		return true;
	}

	bool is_folder = S_ISDIR(outer.st_mode);
	char *file = is_folder ? xasprintf("%s/" CAPTURE_FILE_NAME, path) : xstrdup(path);
	bool is_seen = stat(file, &status) == 0, is_file = is_seen && S_ISREG(status.st_mode);
	/* Opening a device or a pipe could hang, or set it going. */
	int fd = is_file ? open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1, failure = errno;
	bool is_capture = is_file ? has_capture_name(file) || (fd >= 0 && has_magic(fd))
				  : !is_seen && failure == EACCES && may_be_output(path, &outer);

	free(file);
	if (is_capture) {
		*entry = (struct entry){
			xstrdup(path),
			.has_size = is_file,
			.size = is_file ? status.st_size : 0,
			.modified_unix_ns = (is_file ? &status : &outer)->st_mtime * NS_PER_S,
			.digest.share = NAN,
		};
		if (fd >= 0)
			examine(entry, fd, thorough);
		else
			set_state(entry, ENTRY_UNREADABLE, strerror(failure));
	}
	if (fd >= 0)
		close(fd);
	return is_capture;
}

void entry_free(struct entry *entry)
{
	free(entry->path);
	free(entry->problem);
	digest_free(&entry->digest);
}
