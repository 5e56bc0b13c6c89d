/* The keeper of the recorder's own records: threads, clocks, remarks, rows and series. */
#include <math.h>
#include <string.h>

#include "base/units.h"
#include "capture/identity.h"
#include "capture/records.h"
#include "record/tap.h"
#include "rolling/keeper.h"
#include "rolling/series.h"
#include "sources/pcie/tables.h"
#include "timeline/counter_names.h"

#define PCIE_COUNTS                                                                   \
	" link_changes correctable_errors nonfatal_errors fatal_errors iommu_faults " \
	"mapped_to_device mapped_from_device mapped_either_way bounces bounced_bytes "

/* The fields that count from the start of the recording. */
static const struct {
	const char *table, *keys;
} counted[] = {
	{ "io", " major_faults read_bytes written_bytes " },
	{ TABLE_EVENTS, " total " },
	{ TABLE_LIMITS, " periods throttled_periods throttled_ns " },
	{ TABLE_BANDWIDTH, " bytes " },
	{ PCIE_HOST, " unattributed_dma_bytes missed_mappings " },
	{ PCIE_DEVICES, PCIE_COUNTS },
	{ PCIE_BRIDGES, PCIE_COUNTS },
};

static bool is_counted(const char *table, const char *key)
{
	for (size_t i = 0; *key && i < ARRAY_SIZE(counted); i++) {
		if (strcmp(table, counted[i].table) != 0)
			continue;
		for (const char *at = counted[i].keys; (at = strstr(at, key)); at++)
			if (at[-1] == ' ' && at[strlen(key)] == ' ')
				return true;
	}
	return false;
}

static struct past_key key_of_field(const char *table, const char *row, const char *key)
{
	return (struct past_key){ SOURCE_ID_RECORDER, RECORD_ROW,
				  hash_of_text(row, hash_of_text(table, 0)), hash_of_text(key, 0) };
}

/* False if it only declares a table. */
static bool unpack_row(const struct record_header *record, size_t size, field_list *fields)
{
	const size_t fixed = sizeof(struct fields_record);

	return size >= fixed && fields_unpack((const char *)record + fixed, size - fixed, fields) &&
	       fields->count >= 2 && fields->items[0].type == FIELD_TEXT &&
	       fields->items[1].type == FIELD_TEXT;
}

static void retire_row(struct past *past, const struct record_header *record, size_t size)
{
	field_list fields = { 0 };

	if (unpack_row(record, size, &fields)) {
		const char *table = fields.items[0].text, *row = fields.items[1].text;
		struct owner owner = strcmp(table, TABLE_PYTHON) == 0
					     ? WHILE_ALIVE(strtoul(row, NULL, 10))
					     : FOR_EVER;

		past_merge(past, key_of_field(table, row, ""), owner, record,
			   sizeof(struct fields_record), &fields);
	} else {
		past_keep(past, key_of_content(record, size), FOR_EVER, record, size);
	}
	vec_free(&fields);
}

static double event_total(const struct cut *cut, const field_list *ratio, const char *which)
{
	const struct field *event = fields_find(ratio, which);

	if (!event || event->type != FIELD_TEXT)
		return NAN;
	return cut_total_so_far(cut, key_of_field(TABLE_EVENTS, event->text, "total"));
}

/* Works out again what was worked out from counts. */
static void derive(const struct cut *cut, const field_list *fields, struct field *field)
{
	const char *table = fields->items[0].text, *row = fields->items[1].text;
	bool is_bandwidth = strcmp(table, TABLE_BANDWIDTH) == 0;
	double value = NAN;

	if (strcmp(table, TABLE_RATIOS) == 0)
		value = event_total(cut, fields, "numerator") /
			event_total(cut, fields, "denominator");
	else if (is_bandwidth && strcmp(field->key, "bytes_per_s") == 0)
		value = cut_total_so_far(cut, key_of_field(table, row, "bytes")) * NS_PER_S /
			(double)(cut->end - cut->start);
	else if (!is_bandwidth)
		return;
	*field = field_double(field->key, isfinite(value) ? value : NAN);
}

static void cut_row(struct cut *cut, const struct record_header *record, size_t size)
{
	field_list fields = { 0 };
	bool is_row = unpack_row(record, size, &fields) && cut->start > cut->origin;

	for (size_t i = 2; is_row && i < fields.count; i++) {
		struct field *field = &fields.items[i];
		const char *table = fields.items[0].text;

		if (field->type != FIELD_UINT && field->type != FIELD_DOUBLE)
			continue;
		if (is_counted(table, field->key)) {
			double total = cut_total(
				cut, key_of_field(table, fields.items[1].text, field->key),
				cut_polled(cut, record->time),
				field->type == FIELD_UINT ? (double)field->u : field->d);

			*field = field->type == FIELD_UINT
					 ? field_uint(field->key, (uint64_t)round(total))
					 : field_double(field->key, total);
		} else if (field->type == FIELD_DOUBLE) {
			derive(cut, &fields, field);
		}
	}
	cut_fields(cut, record, sizeof(struct fields_record), &fields);
	vec_free(&fields);
}

static void retire_thread(struct past *past, const struct thread_record *record)
{
	const struct record_header *header = &record->header;
	struct past_key main_exit = { SOURCE_ID_RECORDER, RECORD_THREAD_EXIT, record->pid };

	if (header->kind == RECORD_THREAD_EXEC) {
		past_drop(past, main_exit);
		if (record->other != header->tid)
			past_drop(past, key_of_task(record->other));
	}
	if (header->kind != RECORD_THREAD_EXIT) {
		past_keep(past, key_of_task(header->tid), WHILE_ALIVE(record->pid), header,
			  sizeof(*record))
			->kind = RECORD_THREAD_FOUND;
	} else if (record->other) {
		past_drop(past, key_of_task(header->tid));
		past_drop(past, key_of_task(record->pid));
		past_drop(past, main_exit);
	} else if (header->tid == record->pid) {
		/* Its record still stands for the process. */
		past_keep(past, main_exit, WHILE_ALIVE(record->pid), header, sizeof(*record));
	} else {
		past_drop(past, key_of_task(header->tid));
	}
}

static void retire(void *self, struct past *past, const struct record_header *record, size_t size)
{
	const struct text_record *text = (const void *)record;
	const struct identity_record *identity = (const void *)record;
	unsigned kind = record->kind;

	if (kind <= RECORD_THREAD_EXIT && size >= sizeof(struct thread_record))
		retire_thread(past, (const void *)record);
	else if (kind == RECORD_CLOCKS)
		past_keep_two(past, 0, FOR_EVER, record, size);
	else if (kind == RECORD_COMMAND_LINE && size >= sizeof(*text))
		past_keep(past, key_of(record, text->subject, 0), WHILE_ALIVE(text->subject),
			  record, size);
	else if (kind == RECORD_IDENTITY && size >= sizeof(*identity))
		past_keep(past, key_of(record, identity->pid, 0), WHILE_ALIVE(identity->pid),
			  record, size);
	else if (kind >= RECORD_FACT && kind <= RECORD_SOURCE_NOTE)
		past_keep(past, key_of_content(record, size),
			  kind == RECORD_WARNING ? WHILE_ROOM : FOR_EVER, record, size);
	else if (kind == RECORD_ROW)
		retire_row(past, record, size);
	else if (kind == RECORD_SAMPLES)
		rolling_series_retire(self, record, size);
}

static void cut_own(void *self, struct cut *cut, const struct record_header *record, size_t size)
{
	switch (record->kind) {
	case RECORD_START:
	case RECORD_END:
	case RECORD_STILL_OPEN:
	case RECORD_POLLED:
	case RECORD_CHECKPOINT:
	case RECORD_SERIES:
		break;
	case RECORD_ROW:
		cut_row(cut, record, size);
		break;
	case RECORD_SAMPLES:
		rolling_series_cut(self, cut, record, size);
		break;
	case RECORD_LOSS:
		if (record->time > cut->start)
			cut_copy(cut, record, size);
		break;
	case RECORD_HOST_EVENT:
		if (record->time >= cut->start)
			cut_copy(cut, record, size);
		break;
	default:
		cut_copy(cut, record, size);
	}
}

const struct keeper own_keeper = { retire,
				   cut_own,
				   rolling_series_finish,
				   rolling_series_arrive,
				   rolling_series_new,
				   rolling_series_free };
