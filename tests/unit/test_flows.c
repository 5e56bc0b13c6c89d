/* From readings of flows, through the ledger and the decoder, to the report's rows. */
#include <math.h>

#include "base/address.h"
#include "importers/decoding.h"
#include "record/readings.h"
#include "sources/sockets/decoder.h"
#include "sources/sockets/ledger.h"
#include "tests/unit/unit.h"
#include "timeline/rows.h"

#define START NS_PER_S
#define JIFFY (4 * NS_PER_MS)

struct written {
	size_t size;
	union {
		struct record_header header;
		struct flow_record flow;
		struct flow_totals_record totals;
	};
};

static VEC(struct written) capture;
static struct ledger *ledger;
static struct capture_import import;
static uint64_t now;

/* In place of the recorder. */
void recorder_write(struct recorder *recorder, const struct record_header *record, size_t size,
		    const void *tail, size_t tail_size)
{
	vec_push(&capture, (struct written){ size });
	memcpy(&capture.items[capture.count - 1].header, record, size);
}

struct recorded_series *recorder_series(struct recorder *recorder, enum source_id source,
					const struct series_spec *spec)
{
	return NULL;
}

void recorder_amount(struct recorded_series *series, uint64_t start, uint64_t end, double amount)
{
}

static int begin(void **state)
{
	now = START;
	ledger = ledger_new(NULL, JIFFY, now);
	import = (struct capture_import){ 0 };
	return 0;
}

static int end(void **state)
{
	ledger_free(ledger);
	timeline_free(import.timeline);
	vec_free(&capture);
	return 0;
}

static struct flow sent(uint64_t id, uint64_t bytes)
{
	return (struct flow){ id, START, .counts[FLOW_SENT_BYTES] = bytes, .pid = 1,
			      .sending = FLOW_NOT_SENDING };
}

static void add(struct flow flow)
{
	ledger_add(ledger, &flow);
}

static void end_round(void)
{
	ledger_end_round(ledger, now += HOST_INTERVAL);
}

/* Each record is in memory of its own size, so that reading past it is caught. */
static void show_records(void *decoder, void (*to)(void *, const struct record_header *, size_t))
{
	vec_for_each(record, &capture) {
		void *exact = memcpy(xcalloc(1, record->size), &record->header, record->size);

		to(decoder, exact, record->size);
		free(exact);
	}
}

static const row_list *decode(void)
{
	ledger_save(ledger);
	timeline_free(import.timeline);
	import.timeline = timeline_new(-1);
	import.info = timeline_info(import.timeline);
	import.info->start = START;
	import.info->end = now;

	struct decoding decoding = { &import, .name = timeline_intern(import.timeline, "net") };
	void *decoder = sockets_decoder.create(&decoding);

	show_records(decoder, sockets_decoder.survey);
	show_records(decoder, sockets_decoder.decode);
	sockets_decoder.finish(decoder);
	return rows_of(import.timeline, "network.flows");
}

static uint64_t total(const char *key)
{
	return row_get(rows_find(import.timeline, "network.protocols", "tcp"), key).u;
}

static void counts_survive_wrapping_and_torn_readings(void **state)
{
	struct flow flow = sent(1, 0);

	for (uint64_t i = 1; i <= 10; i++) {
		flow.counts[FLOW_SENT_BYTES] = i == 10 ? -1ULL : i << 32;
		flow.counts[FLOW_SENT_SEGMENTS] = (uint32_t)(i << 30);
		flow.counts[FLOW_PEER_LIMITED] = i == 5 ? -3ULL : i;
		add(flow);
		end_round();
	}

	const struct row *row = decode()->items[0];

	assert_int_equal(row_get(row, "sent_bytes").u, 9ULL << 32);
	assert_int_equal(row_get(row, "sent_segments").u, 10ULL << 30);
	assert_int_equal(row_get(row, "peer_limited_ns").u, 10 * JIFFY);
	assert_true(isnan(row_number(row, "rtt_ns")));
}

static void a_brief_flow_is_not_limited_for_longer_than_it_lived(void **state)
{
	struct flow flow = sent(1, 10);

	flow.end = START + NS_PER_MS;
	flow.counts[FLOW_SENDING] = 1;
	add(flow);
	end_round();

	const struct row *row = decode()->items[0];

	assert_int_equal(row_get(row, "busy_ns").u, NS_PER_MS);
	assert_true(isnan(row_number(row, "network_limited_ns")));
}

static void the_time_of_sending_is_shared_by_what_readings_found(void **state)
{
	struct flow flow = sent(1, 10);

	for (int i = 0; i < 8; i++) {
		flow.counts[FLOW_SENDING] += 10;
		flow.counts[FLOW_PEER_LIMITED] += 1;
		flow.sending = i < 2   ? FLOW_HELD_BY_NETWORK
			       : i < 5 ? FLOW_HELD_BY_PEER
				       : FLOW_ALL_SENT;
		add(flow);
		end_round();
	}

	const struct row *row = decode()->items[0];

	assert_int_equal(row_get(row, "busy_ns").u, 88 * JIFFY);
	assert_int_equal(row_get(row, "peer_limited_ns").u, 38 * JIFFY);
	assert_int_equal(row_get(row, "rwnd_limited_ns").u, 8 * JIFFY);
	assert_int_equal(row_get(row, "buffer_limited_ns").u, 0);
	assert_int_equal(row_get(row, "network_limited_ns").u, 20 * JIFFY);
}

static void rows_and_the_rest_add_up_however_flows_come_and_go(void **state)
{
	enum {
		OPEN = 1500,
		ROUNDS = 40
	};
	static struct flow open[OPEN];
	uint64_t seed = 1, ids = 0, bytes = 0, listed = 0, most = 0;

	for (int round = 0; round < ROUNDS; round++) {
		for (struct flow *flow = open; flow < open + OPEN; flow++) {
			uint64_t more =
				random_below(&seed, 100ULL << random_below(&seed, 1 + round / 2));

			if (!flow->id || flow->flags)
				*flow = sent(++ids, 0);
			flow->counts[FLOW_SENT_BYTES] += more;
			flow->flags = random_below(&seed, 4) ? 0 : FLOW_GONE;
			bytes += more;
			most = flow->counts[0] > most ? flow->counts[0] : most;
			add(*flow);
		}
		end_round();
		if (round % 8 == 0)
			ledger_save(ledger);
	}

	const row_list *rows = decode();

	vec_for_each(row, rows)
		listed += row_get(*row, "sent_bytes").u;
	assert_int_equal(rows->count, FLOWS_LISTED);
	assert_int_equal(row_get(rows->items[0], "sent_bytes").u, most);
	assert_int_equal(total("flows"), ids);
	assert_int_equal(total("unlisted_flows"), ids - FLOWS_LISTED);
	assert_int_equal(total("sent_bytes"), bytes);
	assert_int_equal(total("unlisted_sent_bytes"), bytes - listed);
}

static void flows_with_the_same_addresses_get_tracks_of_their_own(void **state)
{
	add(sent(1, 20));
	add(sent(2, 10));
	end_round();

	const row_list *rows = decode();

	assert_string_equal(row_text(rows->items[0], "track"), "[::]:0");
	assert_string_equal(row_text(rows->items[1], "track"), "[::]:0 #2");
}

static void records_of_the_first_captures_lack_what_a_receiver_sees(void **state)
{
	struct flow flow = sent(1, 10);

	flow.segment = 1448;
	flow.out_of_order = 7;
	flow.flags = FLOW_SERVES;
	add(flow);
	end_round();
	assert_int_equal(row_get(decode()->items[0], "out_of_order_segments").u, 7);
	assert_int_equal(row_get(decode()->items[0], "listening").u, true);
	capture.items[0].flow.flow.segment = 0;
	capture.items[0].size = offsetof(struct flow_record, flow.out_of_order);

	const struct row *row = decode()->items[0];

	assert_int_equal(row_get(row, "sent_bytes").u, 10);
	assert_true(isnan(row_number(row, "out_of_order_segments")));
	assert_true(isnan(row_number(row, "listening")));
}

static void damaged_records_give_nothing_outside_the_window(void **state)
{
	for (uint64_t round = 0; round < 300; round++) {
		uint64_t seed = round;

		for (uint64_t id = 1; id <= 4; id++)
			add(sent(id, 1 + round * id));
		end_round();
		ledger_save(ledger);
		vec_for_each(record, &capture) {
			size_t place = random_below(&seed, record->size / 8) * 8;

			memset((char *)&record->header + place, (int)random_below(&seed, 256),
			       1 + random_below(&seed, 8));
			if (!random_below(&seed, 50))
				record->size = sizeof(record->header);
		}

		const row_list *rows = decode();

		vec_for_each(row, rows)
			assert_true(row_number(*row, "start_ns") +
					    row_number(*row, "duration_ns") <=
				    (double)(now - START));
		capture.count %= 60;
	}
	assert_int_equal(timeline_source(import.timeline, "net")->status, SOURCE_PARTIAL);
}

static void addresses_print_as_people_write_them(void **state)
{
	struct endpoint mapped = { { [10] = 0xff, 0xff, 10, 0, 0, 7 }, 80 }, longest;

	memset(&longest, 0xff, sizeof(longest));
	assert_string_equal(address_format(&mapped).text, "10.0.0.7:80");
	assert_string_equal(address_format(&longest).text,
			    "[ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff]:65535");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(counts_survive_wrapping_and_torn_readings),
		TEST(a_brief_flow_is_not_limited_for_longer_than_it_lived),
		TEST(the_time_of_sending_is_shared_by_what_readings_found),
		TEST(rows_and_the_rest_add_up_however_flows_come_and_go),
		TEST(flows_with_the_same_addresses_get_tracks_of_their_own),
		TEST(records_of_the_first_captures_lack_what_a_receiver_sees),
		TEST(damaged_records_give_nothing_outside_the_window),
		cmocka_unit_test(addresses_print_as_people_write_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
