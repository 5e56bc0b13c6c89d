/* The network's verdicts on made-up timelines, for hardware and ranks that no test can plant. */
#include <math.h>

#include "sources/pcie/tables.h"
#include "tests/unit/made_up_threads.h"

#define LOCAL "10.0.0.1:40000"
#define PEER "10.0.0.2:5201"
#define NIC "0000:3b:00.0"
#define PORT "0000:3a:00.0"
#define SECOND (1000 * MS)
#define GIGABIT 125000000UL /* in bytes */

static const struct finding *const primary = &summary.verdict.primary;

#define set(table, key, ...) row_set(timeline, rows_put(timeline, table, key), FIELDS(__VA_ARGS__))

static void span(uint32_t pid, enum track_kind kind, struct event event, uint64_t from, uint64_t to)
{
	event.kind = EVENT_SPAN;
	event.start = START + from * MS;
	event.duration = (to - from) * MS;
	timeline_add(timeline, timeline_track(timeline, (struct track){ kind, pid, pid }), &event);
}

static struct event named(const char *category, const char *name)
{
	return (struct event){ .name = timeline_intern(timeline, name),
			       .category = timeline_intern(timeline, category) };
}

struct ends {
	uint32_t pid;
	const char *local, *peer;
};

static const struct ends client = { PID, LOCAL, PEER };

static void waits(struct ends ends, const char *call, uint64_t from, uint64_t to)
{
	struct event wait = named(CAT_NET, call), state = named(CAT_SCHED, STATE_BLOCKED);

	wait.is_wait = true;
	wait.args = (struct arg[]){ text(KEY_CALL, call), text(KEY_LOCAL, ends.local),
				    text(KEY_PEER, ends.peer) };
	wait.arg_count = 3;
	state.args = (struct arg[]){ text(KEY_STATE, "S"), text(KEY_BLOCKED_IN, call) };
	state.arg_count = 2;
	span(ends.pid, TRACK_THREAD, wait, from, to);
	span(ends.pid, TRACK_THREAD_STATE, state, from, to);
}

static void flow(struct ends ends, uint64_t sent, uint64_t received, uint64_t held_ms)
{
	set("network.flows", ends.local, field_text("protocol", "tcp"), field_uint("pid", ends.pid),
	    field_text("local", ends.local), field_text("peer", ends.peer),
	    field_text("origin", "connected"), field_uint("netns", 1),
	    field_uint("duration_ns", SECOND), field_uint("sent_bytes", sent),
	    field_uint("received_bytes", received), field_uint("segment_bytes", 1000),
	    field_uint("sent_segments", sent / 1000),
	    field_uint("received_segments", received / 1000), field_uint("busy_ns", held_ms * MS),
	    field_uint("network_limited_ns", held_ms * MS), field_uint("rtt_ns", 60000),
	    field_uint("min_rtt_ns", 50000));
}

/* A sender that the network holds throughout, on a NIC of 100 Gb/s. */
static void sends_at(uint64_t gigabits)
{
	flow(client, gigabits * GIGABIT, 0, 1000);
	for (uint64_t at = 0; at < 1000; at += 10)
		waits(client, "send", at, at + 10);
	set("network.interfaces", "eth0", field_text("kind", "device"), field_uint("netns", 1),
	    field_text("pci_address", NIC), field_uint("observed_ns", SECOND),
	    field_uint("sent_bytes", gigabits * GIGABIT), field_double("speed_bits_per_s", 100e9));
}

static void pcie_carries(uint64_t gigabits, const char *state)
{
	set(PCIE_DEVICES, NIC, field_text("address", NIC), field_text("kind", KIND_NIC),
	    field_text("parent", PORT), field_text("narrowest_hop", NIC),
	    field_text("link_state", state), field_uint("path_bytes_per_s", gigabits * GIGABIT),
	    field_double("speed_gts", 8), field_uint("width", 4), field_double("max_speed_gts", 8),
	    field_uint("max_width", 16));
}

/* The same amount in each tenth of the second from `first` up to `last`. */
static void draw(uint32_t pid, const char *name, uint64_t first, uint64_t last, double amount)
{
	track_id track = series_track(
		timeline, &(struct series_spec){ SERIES_RATE, pid, name, CAT_NET, "bytes" });

	for (uint64_t tenth = first; tenth < last; tenth++)
		series_add_amount(timeline, track, START + tenth * 100 * MS,
				  START + (tenth + 1) * 100 * MS, amount);
	series_end(timeline, track, START + last * 100 * MS);
}

static void assert_verdict(enum verdict_kind kind, const char *words)
{
	walk();
	assert_string_equal(verdict_kind_name(primary->kind), verdict_kind_name(kind));
	if (!strstr(primary->headline, words))
		fail_msg("'%s' is not in: %s", words, primary->headline);
	assert_true(primary->evidence.count && primary->recommendations.count);
}

static void a_full_link_behind_a_wide_bus(void **state)
{
	sends_at(98);
	pcie_carries(126, "full");
	assert_verdict(VERDICT_NETWORK_BANDWIDTH, "sending to " PEER ", at 98% of the link's rate");
}

static void a_downtrained_nic_is_no_slow_network(void **state)
{
	sends_at(24);
	pcie_carries(30, "degraded");
	assert_verdict(VERDICT_PCIE_LINK, "80% of what the NIC's downtrained PCIe link carries");
}

static void a_nic_in_a_narrow_slot(void **state)
{
	sends_at(24);
	pcie_carries(30, "slot_limited");
	assert_verdict(VERDICT_PCIE_TRANSFER, "80% of what the NIC's PCIe link carries");
}

static void a_downtrained_link_that_is_not_full_is_not_blamed(void **state)
{
	sends_at(5);
	pcie_carries(30, "degraded");
	assert_verdict(VERDICT_NETWORK_BANDWIDTH, "at 5 Gb/s");
}

static void a_link_that_the_traffic_passes_is_not_believed(void **state)
{
	sends_at(40);
	pcie_carries(2, "below_maximum");
	assert_verdict(VERDICT_NETWORK_BANDWIDTH, "at 40 Gb/s");
}

static void a_containers_traffic_is_followed_to_the_nic(void **state)
{
	sends_at(95);
	set("network.interfaces", "eth0", field_uint("netns", 2));
	set("network.interfaces", "pod", field_text("kind", "veth"), field_uint("netns", 1),
	    field_uint("sent_bytes", 95 * GIGABIT));
	assert_verdict(VERDICT_NETWORK_BANDWIDTH, "95% of the link's rate");
}

static void a_cpu_that_softirqs_fill(void **state)
{
	sends_at(20);
	set("network.cpus", "3", field_double("network_share", 0.97));
	assert_verdict(VERDICT_CPU_CONTENTION, "packet processing fills a CPU");
}

static void drops_at_a_full_link_are_not_loss(void **state)
{
	sends_at(95);
	set("network.flows", LOCAL, field_uint("retransmits", 1000000));
	assert_verdict(VERDICT_NETWORK_BANDWIDTH, "95% of the link's rate");
}

static void nor_are_drops_at_a_full_queue_elsewhere(void **state)
{
	sends_at(10);
	set("network.flows", LOCAL, field_uint("retransmits", 100000),
	    field_uint("rtt_ns", 5 * MS));
	assert_verdict(VERDICT_NETWORK_BANDWIDTH, "at 10 Gb/s");
}

static void drops_on_an_empty_path_are(void **state)
{
	sends_at(10);
	set("network.flows", LOCAL, field_uint("retransmits", 100000));
	assert_verdict(VERDICT_NETWORK_LOSS, "lost packets");
}

static void a_stall_after_a_pcie_error(void **state)
{
	flow(client, GIGABIT, 0, 900);
	runs(MAIN, 0, 200);
	waits(client, "send", 200, 1000);
	set("network.flows", LOCAL, field_uint("retransmits", 5000));
	set("network.interfaces", "eth0", field_text("kind", "device"), field_uint("netns", 1),
	    field_text("pci_address", NIC), field_uint("sent_bytes", GIGABIT));
	pcie_carries(126, "full");
	set(PCIE_BRIDGES, PORT, field_text("address", PORT), field_uint("nonfatal_errors", 1));
	draw(HOST_PID, "eth0 sent", 0, 2, GIGABIT / 2.0);
	draw(HOST_PID, "pcie " PORT " AER errors", 2, 3, 1);
	assert_verdict(VERDICT_PCIE_LINK, "after PCIe errors");
}

static void ten_steps(uint64_t computing_ms)
{
	for (uint64_t at = 0; at < 1000; at += 100) {
		step(MAIN, at, at + 100);
		runs(MAIN, at, at + computing_ms);
		waits(client, "recv", at + computing_ms, at + 100);
	}
}

static void delayed_acks_are_the_peers_doing(void **state)
{
	flow(client, 20000000, 20000000, 250);
	set("network.flows", LOCAL, field_uint("busy_ns", 450 * MS), field_uint("rtt_ns", 30 * MS));
	ten_steps(25);
	assert_verdict(VERDICT_NETWORK_PEER, "75% of each step is spent waiting for " PEER);
	assert_true(fabs(summary.verdict.compute_to_comm_ratio - 1 / 3.0) < 1e-9);
}

static void a_wait_is_split_between_the_upload_and_the_answer(void **state)
{
	flow(client, 20000000, 10000, 500);
	ten_steps(20);
	assert_verdict(VERDICT_NETWORK_BANDWIDTH, "is spent sending to " PEER);
	assert_in_range(account->path.ns[VERDICT_NETWORK_PEER], 300 * MS, 310 * MS);
}

static void a_rare_pause_as_long_as_a_timeout_is_left_open(void **state)
{
	flow(client, 50000, 50000, 0);
	set("network.flows", LOCAL, field_uint("sent_segments", 500),
	    field_uint("received_segments", 500));
	for (uint64_t at = 0; at < 1000; at += 250) {
		runs(MAIN, at, at + 20);
		waits(client, "recv", at + 20, at + 228);
		runs(MAIN, at + 228, at + 250);
	}
	assert_verdict(VERDICT_UNKNOWN, "as long as TCP's timeout");
	assert_non_null(strstr(primary->recommendations.items[0], "Record the process at " PEER));
}

static void a_wait_with_no_flow_is_unknown(void **state)
{
	ten_steps(20);
	assert_verdict(VERDICT_UNKNOWN, "80% of each step");
}

static void join(struct ends ends)
{
	flow(ends, 10000, 10000, 0);
	flow((struct ends){ ends.pid + 1, ends.peer, ends.local }, 10000, 10000, 0);
}

static void the_late_rank_is_found_at_the_end_of_a_chain(void **state)
{
	struct ends middle = { PID + 1, "10.0.0.2:40001", "10.0.0.3:5201" };

	join(client);
	join(middle);
	for (uint64_t at = 0; at < 1000; at += 100) {
		for (uint32_t pid = PID; pid <= PID + 2; pid++) {
			span(pid, TRACK_THREAD, named(CAT_STEP, "step"), at, at + 100);
			span(pid, TRACK_THREAD_STATE, named(CAT_SCHED, STATE_RUNNING), at,
			     at + (pid == PID + 2 ? 100 : 20));
		}
		waits(client, "recv", at + 20, at + 100);
		waits(middle, "recv", at + 20, at + 100);
	}
	assert_verdict(VERDICT_STRAGGLER, "(12), which is late");
	assert_true(primary->share > 0.75 && primary->share < 0.81);
}

static void two_that_take_turns_are_not_late(void **state)
{
	struct ends server = { PID + 1, PEER, LOCAL };

	join(client);
	ten_steps(50);
	for (uint64_t at = 0; at < 1000; at += 100) {
		span(server.pid, TRACK_THREAD, named(CAT_STEP, "step"), at, at + 100);
		waits(server, "recv", at, at + 50);
		span(server.pid, TRACK_THREAD_STATE, named(CAT_SCHED, STATE_RUNNING), at + 50,
		     at + 100);
	}
	assert_verdict(VERDICT_NETWORK_PEER, "to send");
	assert_true(shares_fraction(&account->path, VERDICT_STRAGGLER) < 0.11);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_full_link_behind_a_wide_bus),
		TEST(a_downtrained_nic_is_no_slow_network),
		TEST(a_nic_in_a_narrow_slot),
		TEST(a_downtrained_link_that_is_not_full_is_not_blamed),
		TEST(a_link_that_the_traffic_passes_is_not_believed),
		TEST(a_containers_traffic_is_followed_to_the_nic),
		TEST(a_cpu_that_softirqs_fill),
		TEST(drops_at_a_full_link_are_not_loss),
		TEST(nor_are_drops_at_a_full_queue_elsewhere),
		TEST(drops_on_an_empty_path_are),
		TEST(a_stall_after_a_pcie_error),
		TEST(delayed_acks_are_the_peers_doing),
		TEST(a_wait_is_split_between_the_upload_and_the_answer),
		TEST(a_rare_pause_as_long_as_a_timeout_is_left_open),
		TEST(a_wait_with_no_flow_is_unknown),
		TEST(the_late_rank_is_found_at_the_end_of_a_chain),
		TEST(two_that_take_turns_are_not_late),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
