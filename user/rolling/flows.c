/* The keeper of connections, whose records count from each one's start. */
#include <string.h>
#include <sys/param.h>

#include "bpf/sockets.h"
#include "rolling/keeper.h"

/* Where the other counts of a flow go among the keys of cut_totals. */
enum {
	FIRST_READING = FLOW_COUNTS,
	OUT_OF_ORDER = FIRST_READING + FLOW_NOT_SENDING,
	HEARD,
};

struct flow_in_cut {
	__u64 counts[FLOW_COUNTS];
	uint64_t rtt_sum_us, rtt_count;
	uint32_t max_rtt_us;
	uint8_t protocol;
	bool is_older; /* than the window */
};

struct flows {
	struct table listed; /* by id */
	struct flow_totals_record totals[FLOW_PROTOCOLS];
};

static void *create(void)
{
	struct flows *flows = xcalloc(1, sizeof(*flows));

	flows->listed = TABLE_OF(uint64_t, struct flow_in_cut);
	return flows;
}

static struct past_key key_of_flow(uint64_t id, uint64_t count)
{
	return (struct past_key){ SOURCE_ID_SOCKETS, SOCKETS_FLOW, id, count };
}

static void retire(void *self, struct past *past, const struct record_header *record, size_t size)
{
	const struct flow *flow = &((const struct flow_record *)record)->flow;

	if (record->kind == SOCKETS_FLOW && flow->flags & FLOW_GONE)
		past_drop(past, key_of_flow(flow->id, 0));
	else if (record->kind == SOCKETS_FLOW)
		past_keep(past, key_of_flow(flow->id, 0), WHILE_ROOM, record, size);
	else if (record->kind == SOCKETS_UNLISTED)
		past_drop(past, key_of_flow(((const struct flow_unlisted_record *)record)->id, 0));
	else if (record->kind == SOCKETS_TOTALS)
		past_keep(past,
			  key_of(record, ((const struct flow_totals_record *)record)->protocol, 0),
			  FOR_EVER, record, size);
}

static void cut_round_trips(const struct cut *cut, struct flow_in_cut *listed,
			    struct flow_record *record)
{
	uint32_t rtt = record->flow.rtt_us;

	if (!listed->is_older)
		return;
	if (record->header.time > cut->start && rtt) {
		listed->rtt_sum_us += rtt;
		listed->rtt_count++;
		listed->max_rtt_us = MAX(listed->max_rtt_us, rtt);
	}
	record->mean_rtt_us = listed->rtt_count ? listed->rtt_sum_us / listed->rtt_count : rtt;
	record->max_rtt_us = listed->max_rtt_us ?: rtt;
}

static void cut_flow(struct flows *flows, struct cut *cut, struct flow_record record)
{
	struct flow *flow = &record.flow;
	uint64_t id = flow->id, to = flow->end ?: record.header.time;
	struct interval rise = { MAX(record.since, flow->start), to };
	__u64 readings[FLOW_NOT_SENDING], out_of_order = flow->out_of_order;

	for (int i = 0; i < FLOW_NOT_SENDING; i++)
		readings[i] = record.readings[i];
	cut_totals(cut, key_of_flow(id, 0), rise, flow->counts, FLOW_COUNTS);
	cut_totals(cut, key_of_flow(id, FIRST_READING), rise, readings, FLOW_NOT_SENDING);
	for (int i = 0; i < FLOW_NOT_SENDING; i++)
		record.readings[i] = readings[i];
	cut_totals(cut, key_of_flow(id, OUT_OF_ORDER), rise, &out_of_order, 1);
	flow->out_of_order = out_of_order;
	if (flow->start >= cut->end || (flow->end && flow->end <= cut->start)) {
		struct flow_unlisted_record gone = { { SOURCE_ID_SOCKETS, SOCKETS_UNLISTED }, id };

		if (table_get(&flows->listed, &id))
			cut_copy(cut, &gone.header, sizeof(gone));
		table_remove(&flows->listed, &id);
		return;
	}

	struct flow_in_cut *listed = table_put(&flows->listed, &id);

	listed->protocol = flow->protocol;
	listed->is_older = flow->start < cut->start && cut->start > cut->origin;
	memcpy(listed->counts, flow->counts, sizeof(listed->counts));
	cut_round_trips(cut, listed, &record);
	flow->end = flow->end > cut->end ? 0 : flow->end;
	record.since = cut_clamp(cut, record.since);
	record.header.time = cut_clamp(cut, record.header.time);
	cut_copy(cut, &record.header, sizeof(record));
}

static void cut_protocol(struct flows *flows, struct cut *cut, struct flow_totals_record record)
{
	struct past_key key = key_of(&record.header, record.protocol, 0);
	struct past_key heard = key_of(&record.header, record.protocol, HEARD);
	/* They are written at each poll at which they have changed. */
	struct interval rise = { MAX(cut_total_time(cut, heard),
				     cut_polled(cut, record.header.time).from),
				 record.header.time };

	cut_total(cut, heard, rise, 0);
	cut_totals(cut, key, rise, (__u64 *)&record.all, sizeof(record.all) / sizeof(__u64));
	flows->totals[record.protocol % FLOW_PROTOCOLS] = record;
}

/* ebprof writes these itself, so they are whole. */
static void cut_record(void *self, struct cut *cut, const struct record_header *record, size_t size)
{
	struct flows *flows = self;

	if (record->kind == SOCKETS_FLOW)
		cut_flow(flows, cut, *(const struct flow_record *)record);
	else if (record->kind == SOCKETS_TOTALS)
		cut_protocol(flows, cut, *(const struct flow_totals_record *)record);
	else
		cut_copy(cut, record, size);
	if (record->kind == SOCKETS_UNLISTED)
		table_remove(&flows->listed, &((const struct flow_unlisted_record *)record)->id);
}

static void finish_protocol(const struct flows *flows, struct flow_totals_record *totals)
{
	const struct flow_in_cut *flow;
	struct flow_totals listed = { 0 };

	for (size_t at = 0; (flow = table_next(&flows->listed, &at, NULL));) {
		if (flow->protocol != totals->protocol)
			continue;
		totals->all.flows += flow->is_older;
		listed.flows++;
		for (int i = 0; i < FLOW_COUNTS; i++)
			listed.counts[i] += flow->counts[i];
	}
	totals->all.flows = MAX(totals->all.flows, listed.flows);
	totals->unlisted.flows = totals->all.flows - listed.flows;
	for (int i = 0; i < FLOW_COUNTS; i++) {
		totals->all.counts[i] = MAX(totals->all.counts[i], listed.counts[i]);
		totals->unlisted.counts[i] = totals->all.counts[i] - listed.counts[i];
	}
}

static void finish(void *self, struct cut *cut)
{
	struct flows *flows = self;

	for (struct flow_totals_record *totals = flows->totals;
	     totals < flows->totals + FLOW_PROTOCOLS; totals++) {
		if (!totals->header.kind)
			continue;
		finish_protocol(flows, totals);
		cut_copy(cut, &totals->header, sizeof(*totals));
		totals->header.kind = 0;
	}
	table_free(&flows->listed);
}

const struct keeper flows_keeper = { retire, cut_record, finish, .create = create,
				     .destroy = free };
