#include "analysis/verdict/pcie.h"

#include <math.h>

#include "sources/pcie/labels.h"
#include "sources/pcie/tables.h"

/* A damaged capture may have a loop of parents. */
#define MAX_HOPS 32

static bool is_slow(const struct row *hop)
{
	const char *state = row_text(hop, "link_state") ?: "";

	return strcmp(state, "degraded") == 0 || strcmp(state, "below_maximum") == 0;
}

struct pcie_health pcie_path_health(struct timeline *timeline, const struct row *device)
{
	struct pcie_health health = { .errors = fmax(row_number(device, "errors"), 0) +
						fmax(row_number(device, "upstream_errors"), 0) };
	const struct row *hop = device;

	for (int hops = 0; hop && hops < MAX_HOPS && !health.slow_hop; hops++) {
		const char *parent = row_text(hop, "parent");

		health.slow_hop = is_slow(hop) ? hop : NULL;
		hop = parent ? rows_find(timeline, PCIE_BRIDGES, parent) : NULL;
	}
	return health;
}

void pcie_explain_health(const struct row *device, const struct pcie_health *health,
			 struct finding *finding)
{
	const struct row *hop = health->slow_hop;

	if (hop)
		finding_evidence(
			finding, "The PCIe link of %s runs at %s of a possible %s.",
			label_of_node(hop).text,
			label_of_link(row_number(hop, "speed_gts"), row_number(hop, "width")).text,
			label_of_link(row_number(hop, "max_speed_gts"),
				      row_number(hop, "max_width"))
				.text);
	if (health->errors > 0)
		finding_evidence(finding, "The path to %s had %s while recording.",
				 label_of_node(device).text,
				 label_of_count(health->errors, "PCIe error").text);
}

static bool was_used(struct timeline *timeline, const struct row *device)
{
	const row_list *disks = rows_of(timeline, "io.devices");
	const char *name = row_text(device, "block_device");

	for (size_t i = 0; name && disks && i < disks->count; i++)
		if (strcmp(row_text(disks->items[i], "name") ?: "", name) == 0)
			return row_number(disks->items[i], "requests") > 0;
	return false;
}

static void explain(void *self, const struct verdict *verdict, struct finding *finding)
{
	struct timeline *timeline = ((struct summary *)self)->timeline;
	const row_list *devices = rows_of(timeline, PCIE_DEVICES);

	if (finding->kind != VERDICT_DISK_IO || !devices)
		return;
	vec_for_each(device, devices) {
		struct pcie_health health = pcie_path_health(timeline, *device);

		if (!(health.slow_hop || health.errors > 0) || !was_used(timeline, *device))
			continue;
		pcie_explain_health(*device, &health, finding);
		finding_recommend(finding,
				  "Rule out the PCIe link of %s: read dmesg, and reseat the drive.",
				  label_of_node(*device).text);
	}
}

const struct judge pcie_judge = { .explain = explain };
