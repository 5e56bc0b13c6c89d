/* The keeper of interfaces, drops, RDMA ports and interrupt time. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/units.h"
#include "rolling/keeper.h"
#include "sources/host_net/records.h"

/* An interface that is there is heard from far more often. */
#define GONE_AFTER (15 * NS_PER_S)

static bool unpack(const struct record_header *record, size_t size, field_list *fields)
{
	return record->kind != HOST_NET_CPUS &&
	       fields_unpack((const char *)(record + 1), size - sizeof(*record), fields) &&
	       fields->count >= 2 && fields->items[0].type == FIELD_TEXT;
}

static struct past_key key_of_subject(const struct record_header *record, const field_list *fields)
{
	return key_of(record, hash_of_text(fields->items[0].text, fields->items[1].u), 0);
}

static bool has_counts(const struct record_header *record)
{
	return record->kind == HOST_NET_INTERFACE_COUNTS || record->kind == HOST_NET_QDISC ||
	       record->kind == HOST_NET_DRIVER_COUNTS || record->kind == HOST_NET_RDMA_COUNTS;
}

static void retire(void *self, struct past *past, const struct record_header *record, size_t size)
{
	field_list fields = { 0 };

	/* Only the first lists every CPU. */
	if (record->kind == HOST_NET_CPUS && !past_find(past, key_of(record, 0, 0), NULL))
		past_keep(past, key_of(record, 0, 0), FOR_EVER, record, size);
	if (unpack(record, size, &fields) &&
	    !(record->kind == HOST_NET_DROPS && fields_find(&fields, "packets")))
		past_merge(past, key_of_subject(record, &fields), WHILE_ROOM, record,
			   sizeof(*record), &fields);
	vec_free(&fields);
}

static void cut_cpus(struct cut *cut, const struct record_header *header, size_t size)
{
	struct cpus_record *record = cut_copy(cut, header, size);
	double share = cut_share(cut, (struct interval){ record->since, header->time });

	for (size_t i = 0; i < (size - sizeof(*record)) / sizeof(record->cpus[0]); i++)
		for (int kind = 0; kind < WORK_KINDS; kind++)
			record->cpus[i].ns[kind] =
				(uint64_t)((double)record->cpus[i].ns[kind] * share);
	record->since = cut_clamp(cut, record->since);
	record->header.time = cut_clamp(cut, header->time);
}

/* They become counts from the window's start. The first of each only says where it stood. */
static void cut_counts(struct cut *cut, const struct record_header *record, field_list *fields)
{
	const struct field *since = fields_find(fields, "since"),
			   *first = fields_find(fields, "first");
	struct past_key key = key_of_subject(record, fields);

	for (size_t i = 2; i < fields->count; i++) {
		struct field *field = &fields->items[i];

		if (field->type != FIELD_UINT || field == since ||
		    (record->kind == HOST_NET_QDISC && strcmp(field->key, "drops") != 0))
			continue;
		key.second = hash_of_text(field->key, 0);

		uint64_t last = cut_total_time(cut, key);
		struct interval rise = { MAX(last, since ? since->u : 0), record->time };

		if (!last || (first && first->u))
			cut_total(cut, key, (struct interval){ 0 }, (double)field->u);
		field->u = (uint64_t)round(cut_total(cut, key, rise, (double)field->u));
	}
}

/* False if the window has nothing of it. */
static bool cut_reading(struct cut *cut, const struct record_header *record, field_list *fields)
{
	struct field *since = fields_find(fields, "since"),
		     *packets = fields_find(fields, "packets");
	bool is_wanted = true;

	if (record->kind == HOST_NET_DROPS && packets && since) {
		packets->u = (uint64_t)round(
			(double)packets->u *
			cut_share(cut, (struct interval){ since->u, record->time }));
		is_wanted = packets->u;
	} else if (has_counts(record)) {
		cut_counts(cut, record, fields);
		is_wanted = record->kind != HOST_NET_INTERFACE_COUNTS ||
			    record->time + GONE_AFTER > cut->start;
	}
	if (since)
		since->u = cut_clamp(cut, since->u);
	return is_wanted;
}

static void cut_record(void *self, struct cut *cut, const struct record_header *record, size_t size)
{
	struct record_header header = *record;
	field_list fields = { 0 };

	header.time = cut_clamp(cut, record->time);
	if (record->kind == HOST_NET_CPUS && size >= sizeof(struct cpus_record))
		cut_cpus(cut, record, size);
	else if (unpack(record, size, &fields) && cut_reading(cut, record, &fields))
		cut_fields(cut, &header, sizeof(header), &fields);
	vec_free(&fields);
}

const struct keeper host_net_keeper = { retire, cut_record };
