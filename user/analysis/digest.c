#include "analysis/digest.h"

#include <fcntl.h>
#include <link.h>
#include <math.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/strings.h"
#include "capture/append.h"
#include "capture/fields.h"
#include "capture/format.h"
#include "capture/reader.h"
#include "capture/records.h"

#define LONGEST_TEXT 1024
#define TAIL_BYTES (8 * KIB)

static int hash_notes(struct dl_phdr_info *program, size_t size, void *hash)
{
	for (const ElfW(Phdr) *part = program->dlpi_phdr;
	     part < program->dlpi_phdr + program->dlpi_phnum; part++)
		if (part->p_type == PT_NOTE)
			*(uint64_t *)hash =
				XXH3_64bits_withSeed((void *)(program->dlpi_addr + part->p_vaddr),
						     part->p_filesz, *(uint64_t *)hash);
	return 1;
}

/* The notes hold the build id, which changes with any change to the rules. */
static uint64_t this_build(void)
{
	uint64_t hash = 0;

	dl_iterate_phdr(hash_notes, &hash);
	return hash;
}

const struct timeline_process *digest_target(const struct timeline_info *info, uint32_t *count)
{
	const struct timeline_process *first = NULL;

	*count = 0;
	vec_for_each(process, &info->processes) {
		*count += process->traced;
		if (process->traced && (!first || (!first->command_line && process->command_line)))
			first = process;
	}
	return first;
}

static char *copy(const char *text)
{
	size_t length = text ? length_within(text, LONGEST_TEXT) : 0;

	return length ? xstrndup(text, length) : NULL;
}

void digest_of_summary(struct digest *digest, const struct summary *summary)
{
	const struct finding *primary = &summary->verdict.primary;
	uint32_t count;
	const struct timeline_process *target = digest_target(summary->info, &count);
	name_id command = target ? target->command_line ?: target->name : 0;

	*digest = (struct digest){
		.start_unix_ns = summary->info->start_unix_ns,
		.has_duration = true,
		.has_counts = true,
		.duration_ns = summary->duration_ns,
		.events = summary->events,
		.lost = summary->lost,
		.host = copy(timeline_text(summary->timeline, summary->info->host)),
		.command = copy(timeline_text(summary->timeline, command)),
		.pid = target ? target->pid : 0,
		.processes = count,
		.verdict = copy(verdict_kind_name(primary->kind)),
		.headline = copy(primary->headline),
		.share = primary->share,
	};
}

void digest_append(int fd, const struct summary *summary, uint64_t max_size)
{
	struct record_header record = { .kind = RECORD_DIGEST, .time = summary->info->end };
	off_t size = lseek(fd, 0, SEEK_END);
	byte_list fields = { 0 }, frames = { 0 };
	struct digest digest;

	digest_of_summary(&digest, summary);
	fields_pack(&fields,
		    FIELDS(field_uint("offset", size), field_uint("build", this_build()),
			   field_uint("start_unix_ns", digest.start_unix_ns),
			   field_uint("duration_ns", digest.duration_ns),
			   field_uint("events", digest.events), field_uint("lost", digest.lost),
			   field_text("host", digest.host), field_text("command", digest.command),
			   field_uint("pid", digest.pid), field_uint("processes", digest.processes),
			   field_text("verdict", digest.verdict),
			   field_text("headline", digest.headline),
			   field_double("share", digest.share)));
	frames_add(&frames, &record, sizeof(record), fields.items, fields.count);
	record.kind = RECORD_CLOSE;
	frames_add(&frames, &record, sizeof(record), NULL, 0);
	if (size > 0 && !summary->info->truncated &&
	    size + sizeof(struct chunk_header) + frames.count <= max_size)
		capture_append(fd, &frames);
	vec_free(&fields);
	vec_free(&frames);
	digest_free(&digest);
}

struct search {
	struct digest *digest;
	uint64_t size;
	bool found;
};

static struct field get(const field_list *fields, const char *key, enum field_type type)
{
	const struct field *field = fields_find(fields, key);

	return field && field->type == type ? *field : (struct field){ key };
}

static void read_record(void *context, const struct record_header *record, size_t size)
{
	struct search *search = context;
	uint64_t chunk =
		sizeof(struct chunk_header) + frame_bytes(size) + frame_bytes(sizeof(*record));
	field_list fields = { 0 };

#define NUMBER(key) get(&fields, key, FIELD_UINT).u
#define TEXT(key) copy(get(&fields, key, FIELD_TEXT).text)
	if (!search->found && record->source == SOURCE_ID_RECORDER &&
	    record->kind == RECORD_DIGEST &&
	    fields_unpack((const char *)(record + 1), size - sizeof(*record), &fields) &&
	    NUMBER("offset") + chunk == search->size) {
		struct field share = get(&fields, "share", FIELD_DOUBLE);

		search->found = true;
		*search->digest = (struct digest){
			.start_unix_ns = NUMBER("start_unix_ns"),
			.has_duration = true,
			.has_counts = true,
			.duration_ns = NUMBER("duration_ns"),
			.events = NUMBER("events"),
			.lost = NUMBER("lost"),
			.host = TEXT("host"),
			.command = TEXT("command"),
			.pid = NUMBER("pid"),
			.processes = NUMBER("processes"),
			.verdict = TEXT("verdict"),
			.headline = TEXT("headline"),
			.share = share.type ? share.d : NAN,
			.is_foreign = NUMBER("build") != this_build(),
		};
	}
#undef NUMBER
#undef TEXT
	vec_free(&fields);
}

bool digest_read(int fd, uint64_t size, struct digest *digest)
{
	struct search search = { digest, size };
	uint64_t unreadable;

	capture_read_part(fd, size - MIN(size, TAIL_BYTES), size, read_record, &search,
			  &unreadable);
	return search.found;
}

void digest_free(struct digest *digest)
{
	free(digest->host);
	free(digest->command);
	free(digest->verdict);
	free(digest->headline);
	*digest = (struct digest){ .share = NAN };
}

void digest_mark_unfinished(int fd)
{
	fcntl(fd, F_OFD_SETLK, &(struct flock){ F_WRLCK });
}

bool digest_is_unfinished(int fd)
{
	struct flock lock = { F_RDLCK };

	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
}
