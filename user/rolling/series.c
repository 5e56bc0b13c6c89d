#include "rolling/series.h"

#include <math.h>

#include "base/varint.h"
#include "capture/records.h"
#include "timeline/series.h"

#define BATCH_BYTES 65536

struct sample {
	uint32_t number;
	enum sample_kind kind;
	struct interval time;
	double value;
};

struct known_series {
	struct record_header *definition;
	size_t size;
	bool is_level;
	/* As of the window's start. A repeated level and an amount of 0 have no record. */
	bool began, ended, scaled, withheld;
	double value;
	/* In the cut that is being made. */
	bool written, closed;
};

struct all_series {
	struct table known; /* by number */
	byte_list batch;
};

void *rolling_series_new(void)
{
	struct all_series *all = xcalloc(1, sizeof(*all));

	all->known = TABLE_OF(uint32_t, struct known_series);
	return all;
}

void rolling_series_free(void *self)
{
	struct all_series *all = self;
	struct known_series *series;

	for (size_t at = 0; (series = table_next(&all->known, &at, NULL));)
		free(series->definition);
	table_free(&all->known);
	vec_free(&all->batch);
	free(all);
}

void rolling_series_arrive(void *self, const struct record_header *header, size_t size)
{
	const struct fields_record *record = (const void *)header;
	struct all_series *all = self;
	field_list fields = { 0 };

	if (header->kind == RECORD_SERIES && size >= sizeof(*record) &&
	    fields_unpack((const char *)(record + 1), size - sizeof(*record), &fields) &&
	    fields.count > 2 && !table_get(&all->known, &record->number))
		*(struct known_series *)table_put(&all->known, &record->number) =
			(struct known_series){ memcpy(xcalloc(1, size), record, size), size,
					       fields.items[2].u == SERIES_LEVEL };
	vec_free(&fields);
}

/* Start with *at = 0. NULL at the end. */
static struct known_series *next_sample(struct all_series *all, const struct record_header *record,
					size_t size, size_t *at, struct sample *sample)
{
	const uint8_t *first = (const uint8_t *)(record + 1), *in = first + *at;
	const uint8_t *end = (const uint8_t *)record + size;
	struct known_series *series = NULL;
	uint64_t tag, offset, length, value;

	while (!series && varint_get(&in, end, &tag) && varint_get(&in, end, &offset) &&
	       varint_get(&in, end, &length) && varint_get(&in, end, &value)) {
		uint64_t to = record->time + (uint64_t)zigzag_decode(offset);

		*sample = (struct sample){ tag >> SAMPLE_KIND_BITS,
					   tag % (1 << SAMPLE_KIND_BITS),
					   { to - length, to },
					   unpack_double(value) };
		series = table_get(&all->known, &sample->number);
	}
	*at = in - first;
	return series;
}

static void pass(struct known_series *series, const struct sample *sample)
{
	series->ended |= sample->kind == SAMPLE_END;
	series->scaled |= sample->kind == SAMPLE_SCALED;
	if (sample->kind == SAMPLE_UNPLACED)
		series->withheld = isnan(sample->value);
	if (sample->kind == SAMPLE_VALUE) {
		series->began = true;
		series->value = sample->value;
	}
}

void rolling_series_retire(void *self, const struct record_header *record, size_t size)
{
	struct all_series *all = self;
	struct known_series *series;
	struct sample sample;

	for (size_t at = 0; (series = next_sample(all, record, size, &at, &sample));) {
		pass(series, &sample);
		if (sample.kind == SAMPLE_END) {
			free(series->definition);
			table_remove(&all->known, &sample.number);
		}
	}
}

static void flush(struct all_series *all, struct cut *cut)
{
	struct record_header record = { .kind = RECORD_SAMPLES, .time = cut->start };

	cut_write(cut, &record, sizeof(record), all->batch.items, all->batch.count);
	all->batch.count = 0;
}

static void put(struct all_series *all, struct cut *cut, struct sample sample)
{
	uint64_t from = cut_clamp(cut, sample.time.from), to = cut_clamp(cut, sample.time.to);
	const uint64_t numbers[] = { (uint64_t)sample.number << SAMPLE_KIND_BITS | sample.kind,
				     zigzag_encode((int64_t)(to - cut->start)), to - from,
				     pack_double(sample.value) };
	byte_list *batch = &all->batch;

	vec_reserve(batch, ARRAY_SIZE(numbers) * VARINT_MAX_BYTES);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		batch->count = varint_put(batch->items + batch->count, numbers[i]) - batch->items;
	if (batch->count >= BATCH_BYTES)
		flush(all, cut);
}

/* Defines it, and says how things stood from the window's start until its first sample there. */
static void begin(struct all_series *all, struct cut *cut, struct known_series *series,
		  uint32_t number, uint64_t until)
{
	struct interval start = { cut->start, cut->start };

	if (series->written)
		return;
	series->written = true;
	cut_copy(cut, series->definition, series->size);
	if (series->scaled)
		put(all, cut, (struct sample){ number, SAMPLE_SCALED, start });
	if (series->began && series->is_level)
		put(all, cut, (struct sample){ number, SAMPLE_VALUE, start, series->value });
	else if (series->began && until > cut->start)
		put(all, cut,
		    (struct sample){ number,
				     SAMPLE_VALUE,
				     { cut->start, until },
				     series->withheld && isnan(series->value) ? NAN : 0 });
	if (series->withheld)
		put(all, cut, (struct sample){ number, SAMPLE_UNPLACED, start, NAN });
}

void rolling_series_cut(void *self, struct cut *cut, const struct record_header *record,
			size_t size)
{
	struct known_series *series;
	struct sample sample;

	for (size_t at = 0; (series = next_sample(self, record, size, &at, &sample));) {
		bool is_value = sample.kind == SAMPLE_VALUE;

		if (sample.time.to <= cut->start && !series->written) {
			pass(series, &sample);
			continue;
		}
		if (is_value && sample.time.from >= cut->end)
			continue;
		begin(self, cut, series, sample.number, sample.time.from);
		if (is_value && !series->is_level)
			sample.value = series_part(sample.value, cut_share(cut, sample.time));
		/* One that was stopped must not be filled up with zeros. */
		if (sample.kind == SAMPLE_END || sample.kind == SAMPLE_UNPLACED)
			series->closed = sample.kind == SAMPLE_END || isnan(sample.value);
		put(self, cut, sample);
	}
}

void rolling_series_finish(void *self, struct cut *cut)
{
	struct all_series *all = self;
	struct known_series *series;
	uint32_t number;

	for (size_t at = 0; (series = table_next(&all->known, &at, &number));) {
		if (series->began && !series->ended)
			begin(all, cut, series, number, cut->end);
		if (series->written && !series->closed)
			put(all, cut,
			    (struct sample){ number, SAMPLE_END, { cut->end, cut->end } });
		series->written = series->closed = false;
	}
	flush(all, cut);
}
