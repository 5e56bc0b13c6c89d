#include "importers/readings.h"

#include <string.h>
#include <sys/param.h>

#include "base/varint.h"
#include "capture/fields.h"
#include "timeline/rows.h"
#include "timeline/series.h"

static bool starts_with_texts(const field_list *fields, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (i >= fields->count || fields->items[i].type != FIELD_TEXT)
			return false;
	return true;
}

static bool decode_row(struct timeline *timeline, const field_list *fields)
{
	if (!starts_with_texts(fields, fields->count == 1 ? 1 : 2))
		return false;
	rows_declare(timeline, fields->items[0].text);
	if (fields->count > 1)
		row_set(timeline, rows_put(timeline, fields->items[0].text, fields->items[1].text),
			(struct fields){ fields->items + 2, fields->count - 2 });
	return true;
}

static bool decode_host_event(struct decoding *decoding, uint64_t time, const field_list *fields)
{
	if (!starts_with_texts(fields, 2))
		return false;
	decoding_add_host_event(decoding, fields->items[0].text, fields->items[1].text, time,
				(struct fields){ fields->items + 2, fields->count - 2 });
	return true;
}

static bool decode_series(struct decoding *decoding, uint32_t number, const field_list *fields)
{
	struct timeline *timeline = decoding_timeline(decoding);
	const struct field *field = fields->items;

	if (!starts_with_texts(fields, 2) || fields->count < 4 || field[2].type != FIELD_UINT ||
	    field[3].type != FIELD_UINT || field[2].u > SERIES_SHARE)
		return false;

	bool has_own_row = fields->count > 4 && field[4].type == FIELD_TEXT;
	struct series_spec spec = { field[2].u, (uint32_t)field[3].u, field[0].text,
				    has_own_row ? field[4].text
						: timeline_text(timeline, decoding->name),
				    field[1].text };

	*(track_id *)table_put(&decoding->import->series, &number) = series_track(timeline, &spec);
	return true;
}

void readings_decode_fields(struct decoding *decoding, const struct fields_record *record,
			    size_t size)
{
	field_list fields = { 0 };
	bool sound = fields_unpack((const char *)(record + 1), size - sizeof(*record), &fields);

	if (sound && record->header.kind == RECORD_ROW)
		sound = decode_row(decoding_timeline(decoding), &fields);
	else if (sound && record->header.kind == RECORD_HOST_EVENT)
		sound = decode_host_event(decoding, record->header.time, &fields);
	else if (sound)
		sound = decode_series(decoding, record->number, &fields);
	if (!sound)
		decoding_malformed(decoding);
	vec_free(&fields);
}

static void add_sample(struct timeline *timeline, track_id track, unsigned kind, uint64_t start,
		       uint64_t end, double value)
{
	if (kind == SAMPLE_END)
		series_end(timeline, track, end);
	else if (kind == SAMPLE_SCALED)
		series_mark_scaled(timeline, track);
	else if (kind == SAMPLE_UNPLACED)
		series_add_unplaced(timeline, track, value);
	else if (kind == SAMPLE_VALUE && series_of(timeline, track)->kind == SERIES_LEVEL)
		series_add_level(timeline, track, end, value);
	else if (kind == SAMPLE_VALUE)
		series_add_amount(timeline, track, start, end, value);
}

void readings_decode_samples(struct capture_import *import, const struct record_header *record,
			     size_t size)
{
	const uint8_t *at = (const uint8_t *)(record + 1), *limit = (const uint8_t *)record + size;
	uint64_t tag, offset, length, value;

	while (varint_get(&at, limit, &tag) && varint_get(&at, limit, &offset) &&
	       varint_get(&at, limit, &length) && varint_get(&at, limit, &value)) {
		uint64_t end = record->time + (uint64_t)zigzag_decode(offset);
		const track_id *track =
			table_get(&import->series, &(uint32_t){ tag >> SAMPLE_KIND_BITS });

		if (track)
			add_sample(import->timeline, *track, tag % (1 << SAMPLE_KIND_BITS),
				   end - MIN(length, end), end, unpack_double(value));
	}
}
