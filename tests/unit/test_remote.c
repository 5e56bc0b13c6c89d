/* Servers' addresses, and what round trips say of a clock. */
#include "remote/probe.h"
#include "rpc/address.h"
#include "tests/unit/unit.h"

static void addresses_are_taken_as_typed(void **state)
{
	static const char *const good[][2] = {
		{ "node1", "node1:6009" },
		{ " node1.lab:80\r\n", "node1.lab:80" },
		{ "GRPC://10.0.0.1:7/", "10.0.0.1:7" },
		{ "dns:///my_pod", "my_pod:6009" },
		{ "[fd00::1]:65535", "[fd00::1]:65535" },
		{ "[::1]", "[::1]:6009" },
		{ "fe80::1%eth0", "[fe80::1%eth0]:6009" },
		{ "7000", ":7000" },
		{ ":0", ":0" },
	};
	static const char *const bad[] = { "",     "a:",     "a:65536", "a:-1",  "a:b:c",
					   "[::1", "[::1]7", "a b",     "a/b:1", "ftp://a" };
	struct rpc_address address;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_int_equal(rpc_address_parse(good[i][0], &address, &error), 0);
		assert_string_equal(address.text, good[i][1]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_not_equal(rpc_address_parse(bad[i], &address, &error), 0);
}

static void the_bound_holds_however_unequal_the_two_ways_are(void **state)
{
	for (uint64_t seed = 1, round = 0; round < 10000; round++) {
		int64_t offset = (int64_t)random_below(&seed, 1ULL << 39) - (1LL << 38);
		uint64_t now = 1ULL << 40, shortest = UINT64_MAX;
		struct clock_probe best = { 0 };

		for (int i = 0; i < 4; i++) {
			uint64_t there = random_below(&seed, 1ULL << random_below(&seed, 30));
			uint64_t back = random_below(&seed, 1ULL << random_below(&seed, 30));
			struct round_trip trip = { .asked = now, .received = now + there + offset };

			trip.replied = trip.received + random_below(&seed, 1000000);
			trip.answered = now = trip.replied - offset + back;
			assert_true(probe_improve(&best, &trip));
			shortest = there + back < shortest ? there + back : shortest;
		}
		assert_in_range(best.error_ns,
				llabs((int64_t)(best.own_ns - best.prober_ns) - offset),
				shortest / 2 + 2);
	}
}

static void impossible_times_are_not_used(void **state)
{
	const struct round_trip trips[] = {
		{ 100, 200, 60, 50 },
		{ 100, 200, 50, 151 },
		{ 100, 200, 0, 0 },
		{ 100, 200, UINT64_MAX, UINT64_MAX },
	};
	struct clock_probe best = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(trips); i++)
		assert_false(probe_improve(&best, &trips[i]));
	assert_int_equal(best.error_ns, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_are_taken_as_typed),
		cmocka_unit_test(the_bound_holds_however_unequal_the_two_ways_are),
		cmocka_unit_test(impossible_times_are_not_used),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
