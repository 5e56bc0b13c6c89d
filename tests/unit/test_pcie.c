/* The pcie decoder and its part of the report, on rows that no real capture would have. */
#include <math.h>
#include <stdio.h>

#include "analysis/report.h"
#include "sources/pcie/aer_names.h"
#include "sources/pcie/decoder.h"
#include "sources/pcie/tables.h"
#include "tests/unit/unit.h"
#include "timeline/rows.h"

#define ROUNDS 300
#define NODES 12
#define CHAIN 100
#define CROWD 20000

#define PICK(seed, array) (array)[random_below(seed, ARRAY_SIZE(array))]

static struct field random_field(uint64_t *seed, const char *key)
{
	static const double numbers[] = { 0, 1, 2.5, 16, -1, 1e300, INFINITY, NAN };

	return random_below(seed, 16) ? field_double(key, PICK(seed, numbers))
				      : field_text(key, "\x1b[2J,");
}

static void add_random_node(struct timeline *timeline, uint64_t *seed)
{
	static const char *const addresses[] = { "a", "b", "c", "d", "e", "f", "\x1b[2J", "" };
	static const char *const kinds[] = { KIND_GPU,           KIND_NVME,
					     KIND_ROOT_PORT,     KIND_VMD,
					     KIND_UPSTREAM_PORT, KIND_DOWNSTREAM_PORT,
					     "\x1b[2J",          NULL };
	char keys[] = "speed_gts width max_speed_gts max_width peak_speed_gts link_changes gone "
		      "numa_node acs_redirect correctable_errors nonfatal_errors fatal_errors "
		      "correctable_status mapped_to_device mapped_from_device mapped_either_way "
		      "mappings_watched bounces iommu iommu_faults rdma_device";
	struct row *row = rows_put(timeline, random_below(seed, 2) ? PCIE_DEVICES : PCIE_BRIDGES,
				   PICK(seed, addresses));

	row_set(timeline, row,
		FIELDS(field_text("kind", PICK(seed, kinds)), field_text("id", "1002:0000"),
		       field_text("parent", PICK(seed, addresses)),
		       field_text("physical_function", PICK(seed, addresses))));
	for (char *rest = keys, *key; (key = strsep(&rest, " "));)
		row_set(timeline, row, FIELDS(random_field(seed, key)));
}

static void assert_prints_safely(struct timeline *timeline, enum report_style style)
{
	struct error error;
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	assert_int_equal(report_print(timeline, style, (struct op_view){ 0 }, out, &error), 0);
	fclose(out);
	assert_lacks(text, "\x1b");
	if (style == REPORT_FULL)
		assert_contains(text, "PCIe tree");
	free(text);
}

static void loops_and_nonsense_do_no_harm(void **state)
{
	for (uint64_t round = 0; round < ROUNDS; round++) {
		struct timeline *timeline = timeline_new(-1);
		struct error error;
		uint64_t seed = round;

		rows_declare(timeline, PCIE_DEVICES);
		row_set(timeline, rows_put(timeline, PCIE_HOST, ""),
			FIELDS(random_field(&seed, "target_allowed_nodes"),
			       random_field(&seed, "unattributed_dma_bytes")));
		for (int i = 0; i < NODES; i++)
			add_random_node(timeline, &seed);
		pcie_conclude(timeline);
		assert_int_equal(timeline_seal(timeline, &error), 0);
		for (enum report_style style = REPORT_SHORT; style <= REPORT_JSON; style++)
			assert_prints_safely(timeline, style);
		timeline_free(timeline);
	}
}

static void add_chained_node(struct timeline *timeline, const char *table, int number, int parent,
			     const char *kind)
{
	char key[16], above[16];

	snprintf(key, sizeof(key), "%d", number);
	snprintf(above, sizeof(above), "%d", parent);
	row_set(timeline, rows_put(timeline, table, key),
		FIELDS(field_text("kind", kind), field_text("parent", above),
		       field_uint("speed_gts", 16), field_uint("width", 16)));
}

static void a_huge_and_deep_tree_is_cut_short(void **state)
{
	struct timeline *timeline = timeline_new(-1);
	struct error error;

	for (int i = 0; i < CHAIN; i++)
		add_chained_node(timeline, PCIE_BRIDGES, i, (i + CHAIN - 1) % CHAIN,
				 i % 2 ? KIND_DOWNSTREAM_PORT : KIND_UPSTREAM_PORT);
	for (int i = CHAIN; i < CROWD; i++)
		add_chained_node(timeline, PCIE_DEVICES, i, i % 2 ? 31 : 64, KIND_GPU);
	pcie_conclude(timeline);
	assert_int_equal(timeline_seal(timeline, &error), 0);
	assert_prints_safely(timeline, REPORT_FULL);
	assert_non_null(row_text(rows_find(timeline, PCIE_DEVICES, "100"), "narrowest_hop"));
	assert_null(row_text(rows_find(timeline, PCIE_DEVICES, "5000"), "narrowest_hop"));
	timeline_free(timeline);
}

static size_t findings_of_a_slow_link(const char *kind)
{
	struct timeline *timeline = timeline_new(-1);

	add_chained_node(timeline, PCIE_BRIDGES, 1, 0, KIND_ROOT_PORT);
	add_chained_node(timeline, PCIE_DEVICES, 2, 1, kind);
	row_set(timeline, rows_find(timeline, PCIE_DEVICES, "2"),
		FIELDS(field_uint("max_speed_gts", 32), field_uint("max_width", 16)));
	pcie_conclude(timeline);

	size_t count = rows_of(timeline, PCIE_FINDINGS)->count;

	timeline_free(timeline);
	return count;
}

static void a_management_chips_slow_link_is_no_finding(void **state)
{
	assert_int_equal(findings_of_a_slow_link(KIND_NIC), 1);
	assert_int_equal(findings_of_a_slow_link(KIND_OTHER), 0);
}

static double dma_bytes_of(const char *driver, struct field mapped, struct field exception)
{
	struct timeline *timeline = timeline_new(-1);
	struct row *device = rows_put(timeline, PCIE_DEVICES, "0000:01:00.0");

	row_set(timeline, rows_put(timeline, PCIE_HOST, ""),
		FIELDS(field_text("dma_source", "iommu"), exception));
	row_set(timeline, device,
		FIELDS(field_text("driver", driver), field_bool("mappings_watched", true),
		       field_bool("mappings_untraced", false), field_uint("mapped_from_device", 0),
		       field_uint("mapped_either_way", 0), mapped, exception));
	pcie_conclude(timeline);

	double bytes = row_number(device, "dma_bytes");

	timeline_free(timeline);
	return bytes;
}

static void zero_bytes_are_claimed_only_where_none_could_be_missed(void **state)
{
	struct field none = field_uint("mapped_to_device", 0), plain = field_uint("other", 0);

	assert_true(dma_bytes_of("nvme", none, plain) == 0);
	assert_true(dma_bytes_of("nvidia", field_uint("mapped_to_device", 7), plain) == 7);
	assert_true(isnan(dma_bytes_of("nvidia", none, plain)));
	assert_true(isnan(dma_bytes_of("nvme", none, field_bool("mappings_watched", false))));
	assert_true(isnan(dma_bytes_of("nvme", none, field_bool("mappings_untraced", true))));
	assert_true(isnan(dma_bytes_of("nvme", none, field_uint("unattributed_dma_bytes", 4096))));
}

static void a_bit_means_another_error_in_each_register(void **state)
{
	assert_owned_text(aer_describe(1 << 12, 0), "Replay Timer Timeout");
	assert_owned_text(aer_describe(1 << 6, 1 << 12 | 1U << 31), "Bad TLP, Poisoned TLP, other");
	assert_null(aer_describe(0, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(loops_and_nonsense_do_no_harm),
		cmocka_unit_test(a_huge_and_deep_tree_is_cut_short),
		cmocka_unit_test(a_management_chips_slow_link_is_no_finding),
		cmocka_unit_test(zero_bytes_are_claimed_only_where_none_could_be_missed),
		cmocka_unit_test(a_bit_means_another_error_in_each_register),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
