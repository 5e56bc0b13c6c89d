#include "sources/pcie/topology.h"

#include <math.h>
#include <string.h>

#include "sources/pcie/tables.h"

/* A capture is untrusted, and some of the work here is quadratic. */
#define HOPS_MAX 1024
#define LIST_MAX_LENGTH 4096
/* Boards often wire fewer lanes than both ends have to a drive or a small NIC. */
#define SMALL_WIDTH 4

bool hop_is(const struct hop *hop, const char *kind)
{
	return hop && strcmp(hop->kind, kind) == 0;
}

static bool is_port(const struct hop *hop)
{
	return hop_is(hop, KIND_ROOT_PORT) || hop_is(hop, KIND_DOWNSTREAM_PORT);
}

bool hop_is_below(const struct hop *hop, const struct hop *bridge)
{
	while (hop && hop->parent != bridge)
		hop = hop->parent;
	return hop;
}

void list_append(char **list, const char *item)
{
	if (*list && strlen(*list) > LIST_MAX_LENGTH)
		return;

	char *longer = xasprintf("%s%s%s", *list ?: "", *list ? "," : "", item);

	free(*list);
	*list = longer;
}

char *topology_devices_below(const struct topology *topology, const struct hop *bridge)
{
	char *list = NULL;

	vec_for_each(hop, &topology->hops)
		if (hop->device && hop->link_owner == hop && hop_is_below(hop, bridge))
			list_append(&list, hop->address);
	return list;
}

static void add_hops(struct topology *topology, const row_list *rows, bool devices)
{
	for (size_t i = 0; rows && i < rows->count && topology->hops.count < HOPS_MAX; i++) {
		struct row *row = rows->items[i];

		vec_push(&topology->hops,
			 (struct hop){ row, .address = row->key,
				       .kind = row_text(row, "kind") ?: "", .device = devices,
				       .bytes_per_s = NAN,
				       .vendor = strtoul(row_text(row, "id") ?: "", NULL, 16) });
	}
}

/* Only among those before it, so that no capture can make a loop. */
static struct hop *find_before(struct topology *topology, const struct hop *hop, const char *key)
{
	const char *address = row_text(hop->row, key);

	for (struct hop *other = topology->hops.items; address && other < hop; other++)
		if (strcmp(other->address, address) == 0)
			return other;
	return NULL;
}

/* All that is below one port shares its link. */
static struct hop *find_link_owner(struct topology *topology, struct hop *hop)
{
	struct hop *physical = find_before(topology, hop, "physical_function");

	if (is_port(hop) || hop_is(hop, KIND_VMD))
		return NULL;
	if (physical && physical->link_owner)
		return physical->link_owner;
	for (struct hop *other = topology->hops.items; is_port(hop->parent) && other < hop; other++)
		if (other->parent == hop->parent && other->link_owner &&
		    (hop_number(other, "width") > 0 || !(hop_number(hop, "width") > 0)))
			return other->link_owner;
	return hop;
}

static bool is_made_up(const struct topology *topology, const struct hop *hop)
{
	bool virtual = row_number(topology->host, "virtual_machine") == 1;

	if (hop->device)
		return virtual && (hop->vendor == VENDOR_VIRTIO || hop->vendor == VENDOR_VMWARE);
	return virtual || (hop->parent && hop->parent->made_up) || hop->vendor == VENDOR_QEMU ||
	       hop->vendor == VENDOR_AMAZON || hop->vendor == VENDOR_GOOGLE;
}

bool topology_build(struct topology *topology, struct timeline *timeline)
{
	const row_list *devices = rows_of(timeline, PCIE_DEVICES);

	*topology = (struct topology){ timeline };
	if (!devices)
		return false;
	topology->host = rows_put(timeline, PCIE_HOST, "");
	add_hops(topology, rows_of(timeline, PCIE_BRIDGES), false);
	add_hops(topology, devices, true);
	vec_for_each(hop, &topology->hops) {
		struct hop *parent = find_before(topology, hop, "parent");

		if (parent && !parent->device && parent->depth < TOPOLOGY_MAX_DEPTH) {
			hop->parent = parent;
			hop->depth = parent->depth + 1;
		}
		hop->link_owner = find_link_owner(topology, hop);
		hop->made_up = is_made_up(topology, hop);
		hop->redirects = hop_is(hop, KIND_DOWNSTREAM_PORT) && !hop->made_up &&
				 hop_number(hop, "acs_redirect") == 1;
		for (struct hop *at = hop; at && hop->device && !hop_is(hop, KIND_OTHER);
		     at = at->parent)
			at->serves_job = true;
	}
	return true;
}

void topology_free(struct topology *topology)
{
	vec_free(&topology->hops);
}

/* This gives away a port of a hypervisor that hides itself. */
static bool is_outrun(const struct hop *port, const struct hop *hop)
{
	return hop_number(port, "max_width") < hop_number(hop, "width") ||
	       hop_number(port, "max_speed_gts") < hop_number(hop, "speed_gts") ||
	       (isnan(hop_number(port, "max_width")) &&
		hop_number(port, "width") < hop_number(hop, "width"));
}

const struct hop *hop_port(const struct hop *hop)
{
	const struct hop *port = hop->parent;

	return is_port(port) && hop_number(port, "max_width") > 0 && !port->made_up &&
			       !is_outrun(port, hop)
		       ? port
		       : NULL;
}

/* The next link towards the CPUs, unless there is none or it cannot be the real one. */
static struct hop *link_above(const struct hop *hop)
{
	struct hop *above = hop->parent;

	if (is_port(above) && !above->made_up && !hop->inside_card && is_outrun(above, hop))
		return NULL;
	while (above && !above->link_owner)
		above = above->parent;
	return above ? above->link_owner : NULL;
}

/* AMD's and Intel's cards show a switch, and its uplink is the one in the slot. */
static bool is_on_card(const struct hop *port, const struct hop *gpu)
{
	if (!hop_is(port, KIND_DOWNSTREAM_PORT) || !port->parent)
		return false;
	/* AMD's chipsets are switches of the same maker, but with a narrow uplink. */
	if (gpu->vendor == VENDOR_AMD_GRAPHICS && port->vendor == VENDOR_AMD)
		return hop_number(port->parent, "max_width") > SMALL_WIDTH;
	return port->vendor == gpu->vendor &&
	       (gpu->vendor == VENDOR_AMD_GRAPHICS || gpu->vendor == VENDOR_INTEL);
}

static void mark_gpu(struct hop *gpu)
{
	struct hop *port = gpu->parent;

	gpu->link_owner->saves_power = true;
	if (is_on_card(port, gpu)) {
		gpu->link_owner->inside_card = true;
		port->redirects = false; /* there is no peer on that switch */
		port->parent->saves_power = true;
	}
}

static double speed_in_use(const struct hop *hop)
{
	double speed = hop_number(hop, "speed_gts");

	return hop->saves_power ? fmax(speed, hop_number(hop, "peak_speed_gts")) : speed;
}

/* An idle GPU may switch lanes off too. */
static double width_in_use(const struct hop *hop)
{
	double width = hop_number(hop, "width");

	return hop_number(hop, "speed_gts") < speed_in_use(hop)
		       ? fmax(width, hop_number(hop, "peak_width"))
		       : width;
}

/* Each way, after the line code and before packet headers. */
static double usable_bytes_per_s(double speed_gts, double width)
{
	double payload = speed_gts < 8 ? 8.0 / 10 : speed_gts < 64 ? 128.0 / 130 : 242.0 / 256;

	return round(speed_gts * 1e9 * width * payload / 8);
}

double generation_bytes_per_s(double generation, double width)
{
	return usable_bytes_per_s(generation < 3 ? 2.5 * generation : exp2(generation), width);
}

/* Whether a link that is below what both ends can do may yet be sound. */
static bool may_be_meant(const struct hop *hop, bool slow, double both_width)
{
	if (hop->saves_power)
		return slow;
	return !slow && both_width <= SMALL_WIDTH && !(hop_number(hop, "link_changes") > 0);
}

static const char *link_state(const struct hop *hop)
{
	const struct hop *port = hop_port(hop);
	double speed = speed_in_use(hop), max_speed = hop_number(hop, "max_speed_gts");
	double width = width_in_use(hop), max_width = hop_number(hop, "max_width");
	double both_speed = port ? fmin(max_speed, hop_number(port, "max_speed_gts")) : max_speed;
	double both_width = port ? fmin(max_width, hop_number(port, "max_width")) : max_width;

	if (hop_number(hop, "gone") == 1)
		return "gone";
	if (hop->made_up)
		return "virtual";
	if (hop_number(hop, "down") == 1)
		return "down";
	if (isnan(width) || isnan(max_width))
		return hop_number(hop, "suspended") == 1 ? "suspended" : NULL;
	if (hop->inside_card)
		return "internal";
	if (width < both_width || (speed < both_speed && !hop->saves_power))
		return !port                                               ? "below_maximum"
		       : may_be_meant(hop, speed < both_speed, both_width) ? "few_lanes"
									   : "degraded";
	if (both_width < max_width || both_speed < max_speed)
		return "slot_limited";
	return speed < max_speed ? "power_saving" : "full";
}

static void judge_link(struct topology *topology, struct hop *hop)
{
	static const char *const shared[] = { "speed_gts", "width",          "max_speed_gts",
					      "max_width", "peak_speed_gts", "peak_width" };
	const struct hop *owner = hop->link_owner;

	for (size_t i = 0; owner != hop && i < ARRAY_SIZE(shared); i++)
		if (row_text(hop->row, "physical_function"))
			row_set(topology->timeline, hop->row,
				FIELDS(row_get(owner->row, shared[i])));
	hop->link_state =
		owner == hop || hop_number(hop, "gone") == 1 ? link_state(hop) : owner->link_state;
	if (!owner->inside_card && !owner->made_up)
		hop->bytes_per_s = usable_bytes_per_s(speed_in_use(owner), width_in_use(owner));
	row_set(topology->timeline, hop->row,
		FIELDS(field_text("link_state", hop->link_state),
		       field_double("link_bytes_per_s", hop->bytes_per_s)));
}

static void find_narrowest(struct topology *topology, const struct hop *device)
{
	const struct hop *first = device->link_owner;
	const struct hop *narrowest = first = first->inside_card ? link_above(first) : first;

	for (const struct hop *hop = first; hop; hop = link_above(hop))
		if (hop->bytes_per_s < narrowest->bytes_per_s)
			narrowest = hop;
	if (narrowest && !isnan(narrowest->bytes_per_s))
		row_set(topology->timeline, device->row,
			FIELDS(field_text("narrowest_hop", narrowest->address),
			       field_double("path_bytes_per_s", narrowest->bytes_per_s)));
}

static void add_uplink(struct topology *topology, const struct hop *hop)
{
	char *devices = topology_devices_below(topology, hop);

	row_set(topology->timeline, rows_put(topology->timeline, PCIE_UPLINKS, hop->address),
		FIELDS(field_text("address", hop->address), field_text("devices", devices),
		       field_double("bytes_per_s", hop->bytes_per_s),
		       field_if(!hop->made_up, field_double("demand_bytes_per_s", hop->demand)),
		       field_double("oversubscription", hop->demand / hop->bytes_per_s)));
	free(devices);
}

static void add_up_demand(struct topology *topology)
{
	/* Backwards, so that a switch has heard from all below it before it passes the sum on. */
	for (size_t i = topology->hops.count; i--;) {
		struct hop *hop = &topology->hops.items[i];
		struct hop *above = hop->link_owner == hop ? link_above(hop) : NULL;
		double offered = hop->device || hop->demand == 0
					 ? hop->bytes_per_s
					 : fmin(hop->bytes_per_s, hop->demand);

		if (!above || (!hop->device && !hop->links_below))
			continue;
		above->links_below += hop->device ? 1 : hop->links_below;
		above->demand += isnan(offered) ? 0 : offered;
	}
}

void topology_judge_links(struct topology *topology)
{
	vec_for_each(hop, &topology->hops)
		if (hop_is(hop, KIND_GPU))
			mark_gpu(hop);
	vec_for_each(hop, &topology->hops)
		if (hop->link_owner)
			judge_link(topology, hop);
	add_up_demand(topology);
	rows_declare(topology->timeline, PCIE_UPLINKS);
	vec_for_each(hop, &topology->hops) {
		if (hop->device && hop->link_owner)
			find_narrowest(topology, hop);
		if (hop->links_below > 1 && (hop->demand > 0 || hop->made_up))
			add_uplink(topology, hop);
	}
}
