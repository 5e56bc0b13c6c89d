#include "sources/sockets/ledger.h"

#include <string.h>
#include <sys/param.h>

#include "base/table.h"
#include "sources/sockets/traffic.h"

/* The others wait for ledger_save. */
#define WRITTEN_EACH_ROUND 32
/* How much busier than a listed flow another must be to take its place. */
#define INCUMBENCY 2
/* So that a connection that is in trouble outranks one that is idle. */
#define BYTES_FOR_EACH_FAULT 1500

struct account {
	struct flow flow; /* with its counts widened, and its times in jiffies */
	uint64_t since;   /* when the changes that are not written began; 0 if there are none */
	uint64_t written_weight;
	uint64_t rtt_sum_us, rtt_samples;
	uint32_t max_rtt_us, readings[FLOW_NOT_SENDING];
	bool listed, in_round;
};

typedef VEC(struct account *) account_list;

struct ledger {
	struct recorder *recorder;
	struct traffic *traffic;
	bool interrupted[FLOW_PROTOCOLS], totals_saved;
	uint64_t jiffy_ns, last_round;
	struct table open;  /* id to account; one that has gone lives on only while it is listed */
	account_list round; /* those with a reading in this round */
	account_list listed;
	uint64_t weight_to_beat;
	struct flow_totals totals[FLOW_PROTOCOLS];
};

struct ledger *ledger_new(struct recorder *recorder, uint64_t jiffy_ns, uint64_t now)
{
	struct ledger *ledger = xcalloc(1, sizeof(*ledger));

	*ledger =
		(struct ledger){ recorder, traffic_new(recorder, now), .jiffy_ns = jiffy_ns,
				 .last_round = now, .open = TABLE_OF(uint64_t, struct account *) };
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	size_t position = 0;

	if (!ledger)
		return;
	vec_for_each(account, &ledger->listed)
		if (!table_get(&ledger->open, &(*account)->flow.id))
			free(*account);
	for (struct account **account; (account = table_next(&ledger->open, &position, NULL));)
		free(*account);
	table_free(&ledger->open);
	vec_free(&ledger->round);
	vec_free(&ledger->listed);
	traffic_free(ledger->traffic);
	free(ledger);
}

/* A count that was read without the socket's lock can seem to fall a little. */
static uint64_t rise(enum flow_count which, uint64_t before, uint64_t reading)
{
	int64_t change = which < FLOW_FIRST_NARROW ? (int64_t)(reading - before)
						   : (int32_t)(reading - before);

	return MAX(change, 0);
}

static void update(struct ledger *ledger, struct account *account, const struct flow *reading)
{
	struct flow before = account->flow;
	uint64_t rises[FLOW_COUNTS];

	account->flow = *reading;
	/* A socket that has closed has given up its port. */
	account->flow.flags |= before.flags & FLOW_SERVES;
	for (int i = 0; i < FLOW_COUNTS; i++) {
		rises[i] = rise(i, before.counts[i], reading->counts[i]);
		account->flow.counts[i] = before.counts[i] + rises[i];
		ledger->totals[reading->protocol].counts[i] += rises[i];
	}
	traffic_add(ledger->traffic, reading->pid, reading->protocol, rises[FLOW_SENT_BYTES],
		    rises[FLOW_RECEIVED_BYTES]);
	account->rtt_sum_us += reading->rtt_us;
	account->rtt_samples += reading->rtt_us != 0;
	account->max_rtt_us = MAX(account->max_rtt_us, reading->rtt_us);
	if (!reading->end && reading->sending < FLOW_NOT_SENDING)
		account->readings[reading->sending]++;
	account->since = account->since ?: before.id ? ledger->last_round : reading->start;
}

void ledger_interrupt(struct ledger *ledger, enum flow_protocol protocol)
{
	ledger->totals_saved &= ledger->interrupted[protocol];
	ledger->interrupted[protocol] = true;
}

void ledger_add(struct ledger *ledger, const struct flow *reading)
{
	struct account **found = table_get(&ledger->open, &reading->id);
	bool foreign = reading->flags & FLOW_FOREIGN;

	if (!reading->id || (foreign && !found))
		return;
	if (!found) {
		found = table_put(&ledger->open, &reading->id);
		*found = xcalloc(1, sizeof(**found));
		ledger->totals[reading->protocol].flows++;
	}

	struct account *account = *found;

	if (foreign)
		account->flow.flags |= FLOW_GONE;
	else if (!(account->flow.flags & FLOW_GONE))
		update(ledger, account, reading);
	if (!account->in_round)
		vec_push(&ledger->round, account);
	account->in_round = true;
	ledger->totals_saved = false;
}

static uint64_t weight(const struct account *account)
{
	const __u64 *counts = account->flow.counts;

	return counts[FLOW_SENT_BYTES] + counts[FLOW_RECEIVED_BYTES] +
	       BYTES_FOR_EACH_FAULT * (counts[FLOW_RETRANSMITS] + counts[FLOW_RESETS_SENT] +
				       counts[FLOW_RESETS_RECEIVED] + counts[FLOW_PEER_LIMITED] +
				       account->readings[FLOW_HELD_BY_NETWORK]);
}

static uint64_t claim(const struct account *account)
{
	return account->listed ? INCUMBENCY * weight(account) + 1 : weight(account);
}

static int by_claim(const void *a, const void *b)
{
	return COMPARE(claim(*(struct account *const *)b), claim(*(struct account *const *)a));
}

static int by_unwritten_weight(const void *a, const void *b)
{
	const struct account *x = *(struct account *const *)a, *y = *(struct account *const *)b;

	return COMPARE(weight(y) - y->written_weight, weight(x) - x->written_weight);
}

static struct record_header header_of(const struct ledger *ledger, enum sockets_record_kind kind)
{
	return (struct record_header){ SOURCE_ID_SOCKETS, kind, .time = ledger->last_round };
}

static void jiffies_to_ns(const struct ledger *ledger, __u64 *counts)
{
	for (int i = FLOW_SENDING; i <= FLOW_BUFFER_LIMITED; i++)
		counts[i] *= ledger->jiffy_ns;
}

static void write_flow(struct ledger *ledger, struct account *account)
{
	struct flow_record record = { header_of(ledger, SOCKETS_FLOW), account->since,
				      account->rtt_sum_us / MAX(account->rtt_samples, 1),
				      account->max_rtt_us, .flow = account->flow };

	if (!account->since)
		return;
	memcpy(record.readings, account->readings, sizeof(record.readings));
	jiffies_to_ns(ledger, record.flow.counts);
	recorder_write(ledger->recorder, &record.header, sizeof(record), NULL, 0);
	account->since = 0;
	account->written_weight = weight(account);
}

static void unlist(struct ledger *ledger, struct account *account)
{
	struct flow_unlisted_record record = { header_of(ledger, SOCKETS_UNLISTED),
					       account->flow.id };

	if (!account->listed)
		return;
	recorder_write(ledger->recorder, &record.header, sizeof(record), NULL, 0);
	account->listed = false;
	account->since = account->flow.start;
	account->written_weight = 0;
	if (!table_get(&ledger->open, &account->flow.id))
		free(account);
}

static void list_the_busiest(struct ledger *ledger)
{
	account_list *listed = &ledger->listed;
	size_t before = listed->count;

	vec_for_each(account, &ledger->round)
		if (!(*account)->listed &&
		    (before < FLOWS_LISTED || weight(*account) > ledger->weight_to_beat))
			vec_push(listed, *account);
	if (listed->count == before)
		return;
	vec_sort(listed, by_claim);
	while (listed->count > FLOWS_LISTED)
		unlist(ledger, listed->items[--listed->count]);
	ledger->weight_to_beat = UINT64_MAX;
	vec_for_each(account, listed) {
		(*account)->listed = true;
		ledger->weight_to_beat = MIN(ledger->weight_to_beat, claim(*account));
	}
}

void ledger_end_round(struct ledger *ledger, uint64_t now)
{
	account_list changed = { 0 };

	ledger->last_round = now;
	traffic_write(ledger->traffic, now);
	list_the_busiest(ledger);
	vec_for_each(at, &ledger->round) {
		struct account *account = *at;
		bool gone = account->flow.flags & FLOW_GONE;

		account->in_round = false;
		if (gone)
			table_remove(&ledger->open, &account->flow.id);
		if (account->listed)
			vec_push(&changed, account);
		else if (gone)
			free(account);
	}
	ledger->round.count = 0;
	vec_sort(&changed, by_unwritten_weight);
	for (size_t i = 0; i < MIN(changed.count, WRITTEN_EACH_ROUND); i++)
		write_flow(ledger, changed.items[i]);
	vec_free(&changed);
}

static void write_totals(struct ledger *ledger, enum flow_protocol protocol)
{
	struct flow_totals_record record = { header_of(ledger, SOCKETS_TOTALS), protocol,
					     ledger->interrupted[protocol] ? FLOW_INTERRUPTED : 0,
					     ledger->totals[protocol], ledger->totals[protocol] };

	vec_for_each(account, &ledger->listed) {
		if ((*account)->flow.protocol != protocol)
			continue;
		record.unlisted.flows--;
		for (int i = 0; i < FLOW_COUNTS; i++)
			record.unlisted.counts[i] -= (*account)->flow.counts[i];
	}
	jiffies_to_ns(ledger, record.all.counts);
	jiffies_to_ns(ledger, record.unlisted.counts);
	recorder_write(ledger->recorder, &record.header, sizeof(record), NULL, 0);
}

void ledger_save(struct ledger *ledger)
{
	if (ledger->totals_saved)
		return;
	vec_for_each(account, &ledger->listed)
		write_flow(ledger, *account);
	write_totals(ledger, FLOW_TCP);
	write_totals(ledger, FLOW_UDP);
	ledger->totals_saved = true;
}

void ledger_forget_closed(struct ledger *ledger)
{
	size_t kept = 0;

	vec_for_each(account, &ledger->listed) {
		if (table_get(&ledger->open, &(*account)->flow.id))
			ledger->listed.items[kept++] = *account;
		else
			free(*account);
	}
	ledger->listed.count = kept;
}
