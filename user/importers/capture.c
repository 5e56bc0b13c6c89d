/* Builds the timeline of a capture: reads the recorder's own records, and routes all others. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/units.h"
#include "capture/cuts.h"
#include "capture/reader.h"
#include "capture/records.h"
#include "importers/cuts.h"
#include "importers/decoding.h"
#include "importers/import.h"
#include "importers/merged.h"
#include "importers/readings.h"
#include "sources/table.h"
#include "timeline/boot.h"
#include "timeline/steppers.h"

static void read_fact(struct capture_import *import, const char *key, name_id value)
{
	if (strcmp(key, FACT_HOST) == 0)
		import->info->host = value;
	else if (strcmp(key, FACT_KERNEL) == 0)
		import->info->kernel_release = value;
	else if (strcmp(key, FACT_MACHINE) == 0)
		import->info->machine = value;
	else if (strcmp(key, FACT_STEP) == 0)
		import->step = value;
	else if (strcmp(key, FACT_BOOT) == 0)
		timeline_set_boot_id(import->timeline, timeline_text(import->timeline, value));
	else if (strcmp(key, FACT_STEPPER) == 0)
		rows_put(import->timeline, TABLE_STEPPERS, timeline_text(import->timeline, value));
}

static void read_source_text(struct capture_import *import, struct decoding *decoding,
			     unsigned kind, const char *text)
{
	if (kind == RECORD_SOURCE_OK) {
		decoding->name = decoding->name ?: timeline_intern(import->timeline, text);
		decoding->announced = true;
		decoding_set_status(decoding, SOURCE_OK, "");
		if (!decoding->source)
			decoding_set_status(decoding, SOURCE_UNAVAILABLE,
					    "only a newer ebprof can read its records");
	} else if (kind == RECORD_SOURCE_PARTIAL) {
		decoding_partial(decoding, text);
	} else if (kind == RECORD_SOURCE_UNAVAILABLE) {
		decoding->unavailable = true;
		decoding_set_status(decoding, SOURCE_UNAVAILABLE, text);
	} else {
		decoding_set_status(decoding,
				    kind == RECORD_SOURCE_NOTE ? SOURCE_OK : SOURCE_PARTIAL, text);
	}
}

static void read_text(struct capture_import *import, const struct text_record *record, size_t size)
{
	struct timeline *timeline = import->timeline;
	size_t length = size - sizeof(*record);
	char *text = xstrndup(record->text, length);
	size_t skipped = MIN(strlen(text) + 1, length);
	name_id value = timeline_intern_bytes(timeline, record->text + skipped, length - skipped);

	switch (record->header.kind) {
	case RECORD_FACT:
		read_fact(import, text, value);
		break;
	case RECORD_LABEL:
		timeline_set_label(timeline, 0, timeline_intern(timeline, text), value);
		break;
	case RECORD_WARNING:
		timeline_warn(timeline, "%s", text);
		break;
	case RECORD_COMMAND_LINE:
		value = timeline_intern(timeline, text);
		timeline_process(timeline, record->subject)->command_line = value;
		break;
	default:
		if (record->subject < SOURCE_ID_LIMIT)
			read_source_text(import, &import->decodings[record->subject],
					 record->header.kind, text);
	}
	free(text);
}

static void survey_own(struct capture_import *import, const struct record_header *header,
		       size_t size)
{
	const struct clocks_record *clocks = (const void *)header;
	unsigned kind = header->kind;

	if (kind >= RECORD_THREAD_FOUND && kind <= RECORD_THREAD_EXIT &&
	    size >= sizeof(struct thread_record)) {
		thread_history_add(&import->threads, (const void *)header);
	} else if (kind >= RECORD_FACT && kind <= RECORD_SOURCE_NOTE &&
		   size >= sizeof(struct text_record)) {
		read_text(import, (const void *)header, size);
	} else if (kind == RECORD_CLOCKS && size >= sizeof(*clocks)) {
		clock_map_add(&import->clocks,
			      (struct clock_snapshot){ header->time, clocks->unix_ns,
						       clocks->monotonic_ns, clocks->ticks });
	} else if (kind == RECORD_IDENTITY) {
		identities_read(&import->identities, import->timeline, header, size);
	} else if (kind == RECORD_START) {
		import->info->start = MAX(import->info->start, header->time);
	} else if (kind == RECORD_END) {
		import->info->end =
			import->ended ? MIN(import->info->end, header->time) : header->time;
		import->ended = true;
	} else if (kind == RECORD_CLOSE) {
		import->closed = true;
	} else if (kind == RECORD_KEEPS_EARLIER) {
		import->keeps_earlier = true;
	}
}

/* NULL if the source is unknown, or has no decoder. */
static struct decoding *decoding_of(struct capture_import *import, uint32_t source)
{
	struct decoding *decoding = &import->decodings[source % SOURCE_ID_LIMIT];

	if (source >= SOURCE_ID_LIMIT || !decoding->source || !decoding->source->decoder)
		return NULL;
	if (!decoding->self)
		decoding->self = decoding->source->decoder->create(decoding);
	return decoding;
}

void *decoding_peer(struct decoding *decoding, enum source_id source)
{
	return decoding_of(decoding->import, source)->self;
}

static void decode_loss(struct capture_import *import, const struct loss_record *loss)
{
	if (loss->source >= SOURCE_ID_LIMIT)
		return;
	if (loss->source == SOURCE_ID_RECORDER)
		timeline_warn(import->timeline,
			      "threads came and went faster than ebprof could note "
			      "them, so some have no name or no end");
	else
		decoding_lost(&import->decodings[loss->source], loss->header.time, loss->count);
}

static void decode_own(struct capture_import *import, const struct record_header *header,
		       size_t size)
{
	const struct fields_record *fields = (const void *)header;
	unsigned kind = header->kind;

	if (kind == RECORD_LOSS && size >= sizeof(struct loss_record)) {
		decode_loss(import, (const void *)header);
	} else if (kind == RECORD_EARLIER_SPAN || kind == RECORD_SAVED) {
		cuts_decode(import, header, size);
	} else if (kind == RECORD_SAMPLES) {
		readings_decode_samples(import, header, size);
	} else if (kind >= RECORD_ROW && kind <= RECORD_SERIES && size >= sizeof(*fields) &&
		   source_by_id(fields->source)) {
		/* Its decoder, if it has one, then gets to finish. */
		decoding_of(import, fields->source);
		readings_decode_fields(&import->decodings[fields->source], fields, size);
	}
}

static void survey(void *context, const struct record_header *header, size_t size)
{
	struct capture_import *import = context;
	struct decoding *decoding = decoding_of(import, header->source);

	import->latest = MAX(import->latest, header->time);
	if (header->source == SOURCE_ID_RECORDER)
		survey_own(import, header, size);
	else if (decoding && decoding->source->decoder->survey)
		decoding->source->decoder->survey(decoding->self, header, size);
}

static void decode(void *context, const struct record_header *header, size_t size)
{
	struct decoding *decoding = decoding_of(context, header->source);

	if (header->source == SOURCE_ID_RECORDER)
		decode_own(context, header, size);
	else if (decoding)
		decoding->source->decoder->decode(decoding->self, header, size);
}

static int settle_window(struct capture_import *import, const char *name, uint64_t unreadable,
			 struct error *error)
{
	struct timeline_info *info = import->info;
	bool has_clocks = clock_map_seal(&import->clocks);

	thread_history_seal(&import->threads, import->timeline);
	if (!has_clocks || !info->start || info->start > INT64_MAX)
		return error_set(error, EINVAL,
				 "'%s' is damaged or cut off before its recording starts; copy it "
				 "again, or record again",
				 name);

	const struct clock_snapshot *clocks = clock_map_nearest(&import->clocks, info->start);

	info->end = MAX(MIN(import->ended ? info->end : import->latest, INT64_MAX), info->start);
	info->start_unix_ns = clocks->unix_ns + (info->start - clocks->boot_ns);
	info->start_monotonic_ns = clocks->monotonic_ns + (info->start - clocks->boot_ns);
	info->truncated = !import->closed || unreadable;
	if (unreadable)
		timeline_warn(import->timeline,
			      "%s of the capture could not be read, and was skipped",
			      format_size(unreadable).text);
	return 0;
}

static void finish_decoders(struct capture_import *import)
{
	for (struct decoding *decoding = import->decodings;
	     decoding < import->decodings + SOURCE_ID_LIMIT; decoding++) {
		if (decoding->self && decoding->source->decoder->finish)
			decoding->source->decoder->finish(decoding->self);
		if (!decoding->source || decoding->has_own_rows ||
		    (!decoding->self && !decoding->announced))
			continue;

		struct timeline_source *source =
			timeline_source(import->timeline, decoding->source->name);

		source->events += decoding->events;
		/* Sources that share a name are unavailable only if all of them are. */
		if (!decoding->unavailable && source->status == SOURCE_UNAVAILABLE)
			source->status = SOURCE_PARTIAL;
	}
	for (unsigned id = 0; id < SOURCE_ID_LIMIT; id++) {
		const struct decoding *decoding = &import->decodings[id];

		if (decoding->self && decoding->source->decoder->destroy)
			decoding->source->decoder->destroy(decoding->self);
	}
}

int import_capture(int fd, const char *name, int spill_fd, const struct import_options *options,
		   struct timeline **timeline, struct error *error)
{
	if (parts_are_in_file(fd))
		return import_merged(fd, name, spill_fd, options, timeline, error);

	struct capture_import import = { timeline_new(spill_fd) };
	uint64_t unreadable = 0;

	import.info = timeline_info(import.timeline);
	import.series = TABLE_OF(uint32_t, track_id);
	thread_history_init(&import.threads);
	identities_init(&import.identities);
	for (unsigned id = 0; id < SOURCE_ID_LIMIT; id++) {
		const struct source *source = source_by_id(id);

		import.decodings[id] = (struct decoding){
			&import, source,
			.name = source ? timeline_intern(import.timeline, source->name) : 0
		};
	}

	int failure = capture_read(fd, name, survey, &import, &unreadable, error);

	failure = failure ?: settle_window(&import, name, unreadable, error);
	if (options->step || import.step)
		timeline_set_step(import.timeline,
				  options->step ?: timeline_text(import.timeline, import.step));
	failure = failure ?: capture_read(fd, name, decode, &import, &unreadable, error);
	finish_decoders(&import);
	cuts_finish(&import);
	identities_finish(&import.identities, import.timeline);
	table_free(&import.series);
	clock_map_free(&import.clocks);
	thread_history_free(&import.threads);
	failure = failure ?: timeline_seal(import.timeline, error);
	if (failure)
		timeline_free(import.timeline);
	*timeline = failure ? NULL : import.timeline;
	return failure;
}
