#include "record/readings.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/varint.h"
#include "capture/fields.h"
#include "capture/records.h"
#include "record/sampling.h"

#define BATCH_BYTES (64 * KIB)
#define SAMPLE_MAX_BYTES 48

struct recorded_series {
	struct recorder *recorder;
	size_t place; /* in the recorder's list */
	enum source_id source;
	uint32_t number;      /* in the capture; 0 until it is there */
	byte_list definition; /* until then */
	enum series_kind kind;
	bool hidden_while_zero, counting, scaled, total_withheld;
	uint64_t first, last; /* the times that it has been read over */
	uint64_t count;
	double level, total;
};

static void write_fields(struct recorder *recorder, struct fields_record record,
			 struct fields leading, struct fields rest)
{
	byte_list bytes = { 0 };

	fields_pack(&bytes, leading);
	fields_pack(&bytes, rest);
	recorder_write(recorder, &record.header, sizeof(record), bytes.items, bytes.count);
	vec_free(&bytes);
}

void recorder_table(struct recorder *recorder, enum source_id source, const char *table)
{
	struct fields_record record = { { .kind = RECORD_ROW, .time = clock_now() }, source };

	write_fields(recorder, record, FIELDS(field_text("", table)), (struct fields){ 0 });
}

void recorder_row(struct recorder *recorder, enum source_id source, const char *table,
		  const char *key, struct fields fields)
{
	struct fields_record record = { { .kind = RECORD_ROW, .time = clock_now() }, source };

	write_fields(recorder, record, FIELDS(field_text("", table), field_text("", key)), fields);
}

void recorder_host_event(struct recorder *recorder, enum source_id source, const char *track,
			 const char *name, uint64_t time, struct fields args)
{
	struct fields_record record = { { .kind = RECORD_HOST_EVENT, .time = time }, source };

	write_fields(recorder, record, FIELDS(field_text("", track), field_text("", name)), args);
}

struct recorded_series *recorder_series(struct recorder *recorder, enum source_id source,
					const struct series_spec *spec)
{
	struct recorded_series *series = xcalloc(1, sizeof(*series));

	*series = (struct recorded_series){ recorder, recorder->series.count, source,
					    .kind = spec->kind,
					    .hidden_while_zero = spec->hidden_while_zero };
	fields_pack(&series->definition,
		    FIELDS(field_text("", spec->name), field_text("", spec->unit),
			   field_uint("", spec->kind), field_uint("", spec->pid)));
	/* Only for a source with several rows in the report. */
	if (spec->category)
		fields_pack(&series->definition, FIELDS(field_text("", spec->category)));
	vec_push(&recorder->series, series);
	return series;
}

void readings_flush(struct recorder *recorder)
{
	struct record_header record = { .kind = RECORD_SAMPLES, .time = recorder->samples_time };

	if (recorder->samples.count)
		recorder_write(recorder, &record, sizeof(record), recorder->samples.items,
			       recorder->samples.count);
	recorder->samples.count = 0;
}

static void put_sample(struct recorded_series *series, enum sample_kind kind, uint64_t start,
		       uint64_t end, double value)
{
	struct recorder *recorder = series->recorder;
	byte_list *samples = &recorder->samples;

	if (!samples->count)
		recorder->samples_time = end;
	vec_reserve(samples, SAMPLE_MAX_BYTES);

	uint8_t *first = samples->items + samples->count, *out = first;

	out = varint_put(out, (uint64_t)series->number << SAMPLE_KIND_BITS | kind);
	out = varint_put(out, zigzag_encode((int64_t)(end - recorder->samples_time)));
	out = varint_put(out, end - start);
	out = varint_put(out, pack_double(value));
	samples->count += out - first;
	if (samples->count >= BATCH_BYTES)
		readings_flush(recorder);
}

static void define(struct recorded_series *series)
{
	struct recorder *recorder = series->recorder;
	struct fields_record record = { { .kind = RECORD_SERIES, .time = series->first },
					series->source,
					++recorder->series_defined };

	series->number = record.number;
	recorder_write(recorder, &record.header, sizeof(record), series->definition.items,
		       series->definition.count);
	vec_free(&series->definition);
}

static void record_value(struct recorded_series *series, uint64_t start, uint64_t end, double value,
			 bool is_news)
{
	series->first = series->first ?: start;
	series->last = end;
	if (!series->number) {
		if (series->hidden_while_zero && (value == 0 || isnan(value))) {
			/* The zeros that are filled in later must not cover what was not measured.
			 */
			series->first = isnan(value) ? 0 : series->first;
			return;
		}
		define(series);
		if (series->first < start)
			put_sample(series, SAMPLE_VALUE, series->first,
				   series->kind == SERIES_LEVEL ? series->first : start, 0);
	} else if (!is_news) {
		return;
	}
	put_sample(series, SAMPLE_VALUE, start, end, value);
}

void recorder_level(struct recorded_series *series, uint64_t now, double value)
{
	bool repeat = value == series->level || (isnan(value) && isnan(series->level));

	record_value(series, now, now, value, !repeat);
	series->level = value;
}

void recorder_amount(struct recorded_series *series, uint64_t start, uint64_t end, double amount)
{
	record_value(series, start, end < start ? start : end, amount, amount != 0);
	series->total += isfinite(amount) ? amount : 0;
}

void recorder_count(struct recorded_series *series, uint64_t now, uint64_t count)
{
	if (series->counting)
		recorder_amount(series, series->last, now,
				count < series->count ? NAN : (double)(count - series->count));
	series->counting = true;
	series->last = now;
	series->count = count;
}

void recorder_series_scaled(struct recorded_series *series)
{
	if (series->scaled)
		return;
	if (!series->number)
		define(series);
	series->scaled = true;
	put_sample(series, SAMPLE_SCALED, series->last, series->last, 0);
}

void recorder_unplaced(struct recorded_series *series, double amount)
{
	if (series->total_withheld ? isnan(amount) : amount == 0)
		return;
	if (!series->number)
		define(series);
	series->total_withheld = isnan(amount);
	series->total += isfinite(amount) ? amount : 0;
	put_sample(series, SAMPLE_UNPLACED, series->last, series->last, amount);
}

double recorder_series_total(const struct recorded_series *series)
{
	return series->total;
}

void recorder_series_end(struct recorded_series *series)
{
	if (!series)
		return;

	struct recorder *recorder = series->recorder;
	struct recorded_series *last = recorder->series.items[--recorder->series.count];

	if (series->number && !recorder->samples_closed)
		put_sample(series, SAMPLE_END, series->last, series->last, 0);
	last->place = series->place;
	recorder->series.items[series->place] = last;
	vec_free(&series->definition);
	free(series);
}

void readings_end(struct recorder *recorder)
{
	vec_for_each(series, &recorder->series)
		if ((*series)->number)
			put_sample(*series, SAMPLE_END, (*series)->last, (*series)->last, 0);
	readings_flush(recorder);
	recorder->samples_closed = true;
}

void readings_free(struct recorder *recorder)
{
	vec_for_each(series, &recorder->series) {
		vec_free(&(*series)->definition);
		free(*series);
	}
	vec_free(&recorder->series);
	vec_free(&recorder->samples);
	vec_free(&recorder->samplers);
}
