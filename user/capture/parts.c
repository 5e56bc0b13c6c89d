#include "capture/parts.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/io.h"
#include "base/temporary.h"
#include "capture/append.h"
#include "capture/fields.h"
#include "capture/format.h"
#include "capture/reader.h"
#include "capture/records.h"

#define BYTES_IN_RECORD (CHUNK_MAX_BYTES / 4)
#define FOR_OLDER_RELEASES "this is a merge of several inputs, which only a newer ebprof can read"

static const char *const alignment_names[ALIGNMENTS] = {
	[ALIGNED_AS_REFERENCE] = "reference",   [ALIGNED_BY_BOOT_CLOCK] = "boot_clock",
	[ALIGNED_BY_WALL_CLOCK] = "wall_clock", [ALIGNED_BY_OFFSET] = "offset",
	[ALIGNED_BY_NOTHING] = "none",
};

const char *alignment_name(enum alignment alignment)
{
	return alignment_names[alignment];
}

const char *refinement_name(enum refinement refinement)
{
	static const char *const names[REFINEMENTS] = {
		[REFINED_BY_NOTHING] = "none",
		[REFINED_BY_TCP] = "tcp",
		[REFINED_BY_ROUND_TRIPS] = "round_trips",
		[REFINED_BY_COLLECTIVES] = "collectives",
	};

	return names[refinement];
}

/* As a chunk of its own. */
static void write_record(struct capture_writer *writer, const void *record, size_t size,
			 const void *tail, size_t tail_size)
{
	byte_list frames = { 0 };

	frames_add(&frames, record, size, tail, tail_size);
	capture_writer_append(writer, JOURNAL_STREAM, frames.items, frames.count);
	vec_free(&frames);
}

static void write_fields(struct capture_writer *writer, enum part_record_kind kind,
			 struct fields fields)
{
	struct record_header header = { .kind = kind };
	byte_list packed = { 0 };

	fields_pack(&packed, fields);
	write_record(writer, &header, sizeof(header), packed.items, packed.count);
	vec_free(&packed);
}

void parts_write_head(struct capture_writer *writer, uint64_t start_ns, struct merged_window window)
{
	struct clocks_record first = { { .kind = RECORD_CLOCKS, .time = window.start },
				       window.start_unix_ns,
				       .ticks = 1 };
	struct clocks_record last = { { .kind = RECORD_CLOCKS, .time = window.end + 1 },
				      .ticks = 2 };
	struct record_header begin = { .kind = RECORD_START, .time = window.start };
	struct text_record warning = { { .kind = RECORD_WARNING } };

	write_fields(writer, RECORD_MERGE, FIELDS(field_uint("start_ns", start_ns)));
	write_record(writer, &first, sizeof(first), NULL, 0);
	write_record(writer, &last, sizeof(last), NULL, 0);
	write_record(writer, &begin, sizeof(begin), NULL, 0);
	write_record(writer, &warning, sizeof(warning), FOR_OLDER_RELEASES,
		     strlen(FOR_OLDER_RELEASES));
}

void parts_write_missing(struct capture_writer *writer, const struct missing_part *missing)
{
	write_fields(writer, RECORD_PART_MISSING,
		     FIELDS(field_text("name", missing->name),
			    field_if(missing->has_rank, field_uint("rank", missing->rank)),
			    field_text("reason", missing->reason)));
}

int parts_write(struct capture_writer *writer, const struct part *part, int fd, struct error *error)
{
	struct part_bytes_record record = { { .kind = RECORD_PART_BYTES }, part->number };
	char *block = xcalloc(1, BYTES_IN_RECORD);
	ssize_t got = 1;

	write_fields(writer, RECORD_PART,
		     FIELDS(field_uint("number", part->number), field_text("name", part->name),
			    field_uint("size", part->size),
			    field_text("aligned_by", alignment_name(part->aligned_by)),
			    field_uint("aligned_to", part->aligned_to),
			    field_int("offset_ns", part->offset_ns), field_uint("pid", part->pid),
			    field_uint("start_unix_ns", part->start_unix_ns),
			    field_if(part->is_clone, field_uint("clone", 1)),
			    field_text("refined_by", refinement_name(part->refined_by)),
			    field_int("correction_ns", part->correction_ns),
			    field_double("drift", part->drift),
			    field_uint("uncertainty_ns", part->uncertainty_ns),
			    field_text("doubt", part->doubt)));
	while (got > 0 && record.offset < part->size && !capture_writer_progress(writer).failure) {
		got = io_read_at(fd, block, MIN(BYTES_IN_RECORD, part->size - record.offset),
				 record.offset);
		if (got > 0) {
			write_record(writer, &record, sizeof(record), block, got);
			record.offset += got;
		}
	}
	free(block);
	if (got > 0)
		return 0;
	return error_set(error, got ? (int)got : EIO, "cannot read '%s': %s; check the file",
			 part->name, got ? strerror((int)-got) : "it shrank while it was merged");
}

struct first_bytes {
	struct capture_header file;
	struct chunk_header chunk;
	struct frame_header frame;
	struct record_header record;
};

bool parts_are_in(const void *head, size_t size)
{
	struct first_bytes first;

	if (size < sizeof(first))
		return false;
	memcpy(&first, head, sizeof(first));
	return memcmp(first.file.magic, CAPTURE_MAGIC, sizeof(first.file.magic)) == 0 &&
	       first.record.source == SOURCE_ID_RECORDER && first.record.kind == RECORD_MERGE;
}

bool parts_are_in_file(int fd)
{
	struct first_bytes first;

	return io_read_at(fd, &first, sizeof(first), 0) == sizeof(first) &&
	       parts_are_in(&first, sizeof(first));
}

struct unpacking {
	struct parts_reading *reading;
	struct error *error;
	int failure;
	bool is_closed;
	struct part part;
	char *name, *doubt;
	int fd; /* of the part that is being gathered, or -1 */
	uint64_t gathered;
};

static void finish_part(struct unpacking *unpacking)
{
	struct parts_reading *reading = unpacking->reading;

	if (unpacking->fd < 0)
		return;
	reading->is_damaged |= unpacking->gathered != unpacking->part.size;
	lseek(unpacking->fd, 0, SEEK_SET);
	if (!unpacking->failure)
		unpacking->failure = reading->visit(reading->context, &unpacking->part,
						    unpacking->fd, unpacking->error);
	close(unpacking->fd);
	unpacking->fd = -1;
	free(unpacking->name);
	free(unpacking->doubt);
}

static struct field find_field(const field_list *fields, const char *key, enum field_type type)
{
	vec_for_each(field, fields)
		if (field->type == type && strcmp(field->key, key) == 0)
			return *field;
	return (struct field){ key };
}

static void begin_part(struct unpacking *unpacking, const field_list *fields)
{
	const char *aligned_by = find_field(fields, "aligned_by", FIELD_TEXT).text ?: "";
	const char *refined_by = find_field(fields, "refined_by", FIELD_TEXT).text ?: "";
	const char *doubt = find_field(fields, "doubt", FIELD_TEXT).text;
	struct part *part = &unpacking->part;

	*part = (struct part){
		.number = (uint32_t)find_field(fields, "number", FIELD_UINT).u,
		.size = find_field(fields, "size", FIELD_UINT).u,
		.aligned_by =
			ALIGNED_BY_NOTHING, /* also for a way that only a newer release knows */
		.aligned_to = (uint32_t)find_field(fields, "aligned_to", FIELD_UINT).u,
		.offset_ns = find_field(fields, "offset_ns", FIELD_INT).i,
		.pid = (uint32_t)find_field(fields, "pid", FIELD_UINT).u,
		.start_unix_ns = find_field(fields, "start_unix_ns", FIELD_UINT).u,
		.is_clone = find_field(fields, "clone", FIELD_UINT).u,
		.correction_ns = find_field(fields, "correction_ns", FIELD_INT).i,
		.drift = find_field(fields, "drift", FIELD_DOUBLE).d,
		.uncertainty_ns = find_field(fields, "uncertainty_ns", FIELD_UINT).u,
	};
	for (int i = 0; i < ALIGNMENTS; i++)
		if (strcmp(aligned_by, alignment_names[i]) == 0)
			part->aligned_by = i;
	for (int i = 0; i < REFINEMENTS; i++)
		if (strcmp(refined_by, refinement_name(i)) == 0)
			part->refined_by = i;
	if (!part->number || part->number > MOST_PARTS_OF_MERGE ||
	    !(fabs(part->drift) <= MOST_PART_DRIFT)) {
		unpacking->reading->is_damaged = true;
		return;
	}
	unpacking->fd = temporary_open(unpacking->error);
	unpacking->failure = MIN(unpacking->fd, 0);
	unpacking->gathered = 0;
	if (unpacking->failure)
		return;
	part->name = unpacking->name = xstrdup(find_field(fields, "name", FIELD_TEXT).text ?: "");
	part->doubt = unpacking->doubt = doubt ? xstrdup(doubt) : NULL;
}

static void visit_missing(const struct parts_reading *reading, const field_list *fields)
{
	struct field rank = find_field(fields, "rank", FIELD_UINT);
	struct missing_part missing = { find_field(fields, "name", FIELD_TEXT).text,
					rank.type == FIELD_UINT, (uint32_t)rank.u,
					find_field(fields, "reason", FIELD_TEXT).text };

	if (reading->visit_missing)
		reading->visit_missing(reading->context, &missing);
}

/* A part ends where its first damaged chunk was: only a capture could be read on past a hole. */
static void gather(struct unpacking *unpacking, const struct part_bytes_record *record, size_t size)
{
	if (unpacking->fd < 0 || record->number != unpacking->part.number ||
	    record->offset != unpacking->gathered) {
		unpacking->reading->is_damaged = true;
		return;
	}

	int failure = io_write(unpacking->fd, record + 1, size - sizeof(*record));

	unpacking->gathered += size - sizeof(*record);
	if (failure)
		unpacking->failure = temporary_failed(failure, unpacking->error);
}

static void unpack(void *context, const struct record_header *record, size_t size)
{
	struct unpacking *unpacking = context;
	field_list fields = { 0 };

	if (unpacking->failure || record->source != SOURCE_ID_RECORDER)
		return;
	unpacking->is_closed |= record->kind == RECORD_CLOSE;
	if (record->kind == RECORD_PART_BYTES && size >= sizeof(struct part_bytes_record))
		gather(unpacking, (const void *)record, size);
	if (record->kind != RECORD_MERGE && record->kind != RECORD_PART &&
	    record->kind != RECORD_PART_MISSING)
		return;
	finish_part(unpacking);
	if (!fields_unpack((const char *)(record + 1), size - sizeof(*record), &fields))
		unpacking->reading->is_damaged = true;
	else if (record->kind == RECORD_MERGE)
		unpacking->reading->start_ns = find_field(&fields, "start_ns", FIELD_UINT).u;
	else if (record->kind == RECORD_PART_MISSING)
		visit_missing(unpacking->reading, &fields);
	else if (!unpacking->failure)
		begin_part(unpacking, &fields);
	vec_free(&fields);
}

int parts_read(int fd, const char *name, struct parts_reading *reading, struct error *error)
{
	struct unpacking unpacking = { reading, error, .fd = -1 };
	uint64_t unreadable = 0;
	int failure = capture_read(fd, name, unpack, &unpacking, &unreadable, error);

	unpacking.failure = unpacking.failure ?: failure;
	finish_part(&unpacking);
	reading->is_damaged |= unreadable || !unpacking.is_closed;
	return unpacking.failure;
}
