/* A plugin's ring, and the conversion of its device's clock. */
#include <unistd.h>

#include "base/units.h"
#include "sources/plugins/channel.h"
#include "sources/plugins/host/device_clock.h"
#include "unit.h"

static void messages_cross_the_rings_end_and_definitions_always_fit(void **state)
{
	static struct plugin_message sent = { MESSAGE_SPAN, 1001 }, taken;
	struct plugin_channel reader, writer;
	int fd = plugin_channel_create(&reader, 4 * KIB);

	assert_true(plugin_channel_join(&writer, fd));
	assert_int_not_equal(ftruncate(fd, 0), 0);
	while (writer.at < 3 * writer.capacity) {
		memset(sent.text, (int)++sent.subject, sent.text_size);
		assert_true(plugin_channel_send(&writer, &sent));
		assert_int_equal(plugin_channel_take(&reader, &taken), MESSAGE_HEAD_SIZE + 1001);
		assert_memory_equal(&sent, &taken, MESSAGE_HEAD_SIZE + 1001);
	}
	assert_int_equal(plugin_channel_take(&reader, &taken), 0);
	for (int i = 0; i < 4; i++)
		assert_int_equal(plugin_channel_send(&writer, &sent), i < 3);
	sent = (struct plugin_message){ MESSAGE_COUNTER, PLUGIN_NAME_SIZE + PLUGIN_KEY_SIZE };
	for (int i = 0; i < PLUGIN_MOST_TRACKS + PLUGIN_MOST_COUNTERS; i++)
		assert_true(plugin_channel_send(&writer, &sent));

	writer.shared->sent = reader.at + MESSAGE_HEAD_SIZE + 5;
	assert_int_equal(plugin_channel_take(&reader, &taken), -1);
	writer.shared->sent = 0;
	assert_int_equal(plugin_channel_take(&reader, &taken), -1);
	plugin_channel_close(&reader);
	plugin_channel_close(&writer);
	close(fd);
}

static void a_clock_follows_drift_and_resets_in_bounded_memory(void **state)
{
	struct device_clock clock = { .nominal_ns_per_tick = 1000 };
	uint64_t time = 10 * NS_PER_S, ticks = 500;

	assert_int_equal(device_clock_time(&clock, 1), 0);
	assert_true(device_clock_sync(&clock, ticks, time));
	assert_false(device_clock_sync(&clock, ticks + 1, time));
	assert_int_equal(device_clock_time(&clock, 400), time - 100 * NS_PER_US);
	/* A second pair so near the first says more of the readings' error than of the rate. */
	assert_true(device_clock_sync(&clock, ticks + 1, time + 3000));
	assert_int_equal(device_clock_time(&clock, ticks + 1001), time + 3000 + NS_PER_MS);

	for (int second = 0; second < 20000; second++)
		device_clock_sync(&clock, ticks += second < 19990 ? 1000000 : 2000000,
				  time += NS_PER_S);
	assert_in_range(clock.map.snapshots.count, 2, 4096);
	assert_int_equal(device_clock_time(&clock, ticks - 1000000), time - NS_PER_S / 2);
	assert_in_range(device_clock_time(&clock, 500 + 100000000), 110 * NS_PER_S - 3000,
			110 * NS_PER_S + 3000);

	assert_true(device_clock_sync(&clock, 7, time += NS_PER_S));
	assert_int_equal(device_clock_time(&clock, 9), time + 2000);
	clock_map_free(&clock.map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_cross_the_rings_end_and_definitions_always_fit),
		cmocka_unit_test(a_clock_follows_drift_and_resets_in_bounded_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
