#include "rolling/cut.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "capture/append.h"
#include "capture/format.h"
#include "capture/records.h"

struct total {
	uint64_t time;
	double count, in_window;
};

void cut_open(struct cut *cut, int fd)
{
	cut->fd = fd;
	cut->totals = TABLE_OF(struct past_key, struct total);
}

static void flush(struct cut *cut)
{
	cut->failure = cut->failure ?: capture_append(cut->fd, &cut->frames);
	cut->frames.count = 0;
}

int cut_close(struct cut *cut)
{
	cut_moment(cut, RECORD_CLOSE, cut->end);
	flush(cut);
	vec_free(&cut->frames);
	table_free(&cut->totals);
	return cut->failure;
}

void cut_write(struct cut *cut, const struct record_header *record, size_t size, const void *tail,
	       size_t tail_size)
{
	if (cut->frames.count + frame_bytes(size + tail_size) > CHUNK_MAX_BYTES)
		flush(cut);
	frames_add(&cut->frames, record, size, tail, tail_size);
}

void *cut_copy(struct cut *cut, const struct record_header *record, size_t size)
{
	cut_write(cut, record, size, NULL, 0);
	return cut->frames.items + cut->frames.count - frame_bytes(size) +
	       sizeof(struct frame_header);
}

void cut_fields(struct cut *cut, const struct record_header *record, size_t size,
		const field_list *fields)
{
	byte_list bytes = { 0 };

	fields_pack(&bytes, (struct fields){ fields->items, fields->count });
	cut_write(cut, record, size, bytes.items, bytes.count);
	vec_free(&bytes);
}

void cut_moment(struct cut *cut, unsigned kind, uint64_t time)
{
	struct record_header record = { .kind = kind, .time = time };

	cut_copy(cut, &record, sizeof(record));
}

void cut_remark(struct cut *cut, unsigned kind, unsigned source, const char *text)
{
	struct text_record record = { { .kind = kind, .time = cut->end }, source };

	cut_write(cut, &record.header, sizeof(record), text, strlen(text));
}

uint64_t cut_clamp(const struct cut *cut, uint64_t time)
{
	return MIN(MAX(time, cut->start), cut->end);
}

double cut_share(const struct cut *cut, struct interval interval)
{
	if (interval.from >= interval.to)
		return interval.to > cut->start && interval.to <= cut->end;
	return (double)(cut_clamp(cut, interval.to) - cut_clamp(cut, interval.from)) /
	       (double)(interval.to - interval.from);
}

struct interval cut_polled(const struct cut *cut, uint64_t time)
{
	struct interval interval = { 0 };

	vec_for_each(poll, cut->polls)
		if (*poll <= time)
			interval = (struct interval){ interval.to, *poll };
	return interval;
}

double cut_total(struct cut *cut, struct past_key key, struct interval rise, double count)
{
	struct total *total = table_put(&cut->totals, &key);

	if (count > total->count)
		total->in_window += (count - total->count) * cut_share(cut, rise);
	total->count = count;
	total->time = rise.to;
	return total->in_window;
}

void cut_totals(struct cut *cut, struct past_key key, struct interval rise, __u64 *counts,
		size_t count)
{
	for (size_t i = 0; i < count; i++, key.second++)
		if (counts[i])
			counts[i] = (uint64_t)round(cut_total(cut, key, rise, (double)counts[i]));
}

uint64_t cut_total_time(const struct cut *cut, struct past_key key)
{
	const struct total *total = table_get(&cut->totals, &key);

	return total ? total->time : 0;
}

double cut_total_so_far(const struct cut *cut, struct past_key key)
{
	const struct total *total = table_get(&cut->totals, &key);

	return total ? total->in_window : NAN;
}
