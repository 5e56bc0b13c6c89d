/* The report's PCIe part: findings, DMA by device and, in the full report, the tree. */
#include <math.h>
#include <string.h>

#include "analysis/display_name.h"
#include "analysis/sections.h"
#include "base/units.h"
#include "sources/pcie/labels.h"
#include "sources/pcie/tables.h"
#include "sources/pcie/topology.h"

#define SHORT_FINDINGS 2
#define SHORT_DEVICES 2
#define FULL_FINDINGS 40
#define REAL_TRAFFIC MIB
#define MODEL_WIDTH 33

#define NODE_KEYS                                                                            \
	"address kind id vendor name driver parent speed_gts width max_speed_gts max_width " \
	"peak_speed_gts peak_width link_state link_bytes_per_s link_changes numa_node "      \
	"acs_redirect errors correctable_errors nonfatal_errors fatal_errors error_types "   \
	"errors_since_boot "

static const struct section_table tables[] = {
	{ PCIE_HOST, "iommu dma_source dma_measures unattributed_dma_bytes missed_mappings "
		     "target_allowed_nodes target_main_node target_main_node_share "
		     "devices_left_out virtual_machine" },
	{ PCIE_DEVICES,
	  NODE_KEYS "upstream_errors netdev rdma_device block_device physical_function "
		    "narrowest_hop path_bytes_per_s numa_local iommu iommu_faults dma_bytes "
		    "dma_to_device_bytes dma_from_device_bytes dma_either_way_bytes dma_complete "
		    "bounces bounced_bytes" },
	{ PCIE_BRIDGES, NODE_KEYS },
	{ PCIE_UPLINKS, "address devices bytes_per_s demand_bytes_per_s oversubscription" },
	{ PCIE_FINDINGS, "severity code address text" },
	{ 0 },
};

/* A remark is the same in each recording on a host, so the short summary leaves it out. */
static void print_findings(const struct page *page, const row_list *findings)
{
	size_t count = 0, limit = page->full ? FULL_FINDINGS : SHORT_FINDINGS;

	vec_for_each(row, findings) {
		const char *severity = row_text(*row, "severity") ?: UNKNOWN;

		if ((!page->full && strcmp(severity, "remark") == 0) || ++count > limit)
			continue;

		char *line = xasprintf("PCIe %s: %s", severity, row_text(*row, "text") ?: UNKNOWN);

		fputs(count == 1 ? "\n" : "", page->out);
		page_print_wrapped(page, line);
		free(line);
	}
	page_print_rest(page, count, limit);
}

static int compare_traffic(const void *a, const void *b)
{
	return COMPARE(row_number(*(struct row *const *)b, "dma_bytes"),
		       row_number(*(struct row *const *)a, "dma_bytes"));
}

static void add_traffic(const struct page *page, struct columns *table, const struct row *row)
{
	columns_add_name(table, label_of_node(row).text, page->limits->name_width);
	columns_add_bytes(table, row_number(row, "dma_to_device_bytes"));
	columns_add_bytes(table, row_number(row, "dma_from_device_bytes"));
	columns_add_bytes(table, row_number(row, "dma_either_way_bytes"));
	columns_add(table, row_number(row, "dma_complete") == 1 ? "" : "misses reused buffers");
}

static void print_traffic(const struct page *page, const struct topology *topology)
{
	double least = page->full ? 1 : REAL_TRAFFIC;
	double unattributed = row_number(topology->host, "unattributed_dma_bytes");
	size_t limit = page->full ? page->limits->others : SHORT_DEVICES;
	struct columns table = { 0 };
	row_list busy = { 0 };

	vec_for_each(hop, &topology->hops)
		if (hop_number(hop, "dma_bytes") >= least)
			vec_push(&busy, hop->row);
	vec_sort(&busy, compare_traffic);
	columns_define(&table, "<Mapped for DMA, whole host|To device|From device|Either way|<");
	for (size_t i = 0; i < busy.count && i < limit; i++)
		add_traffic(page, &table, busy.items[i]);
	if (unattributed >= least) {
		columns_add(&table, "(device unknown)");
		columns_add(&table, UNKNOWN);
		columns_add(&table, UNKNOWN);
		columns_add_bytes(&table, unattributed);
		columns_add(&table, "");
	}
	page_finish_table(page, &table, busy.count, limit);
	if (page->full && (busy.count || unattributed >= least))
		page_print_wrapped(page,
				   strcmp(row_text(topology->host, "dma_source") ?: "", "iommu")
					   ? "These are bytes mapped, not bytes on the wire."
					   : "These are whole pages mapped in the IOMMU, not bytes "
					     "on the wire.");
	vec_free(&busy);
}

static void add_node(struct columns *table, const struct hop *hop, const char *branch)
{
	const struct row *row = hop->row;
	char *name = display_name(label_of_node(row).text, sizeof(struct label));
	double node = row_number(row, "numa_node"), errors = row_number(row, "errors");
	bool has_link = hop->link_owner;
	struct label now = label_of_link(row_number(row, "speed_gts"), row_number(row, "width"));
	struct label max =
		label_of_link(row_number(row, "max_speed_gts"), row_number(row, "max_width"));
	char *cell = xasprintf("%s%s%s", branch, name, hop->redirects ? " ACS" : "");

	columns_add(table, cell);
	columns_add(table, has_link ? now.text : "");
	columns_add(table, max.text);
	columns_add_name(table, has_link ? row_text(row, "link_state") ?: UNKNOWN : "",
			 MODEL_WIDTH);
	columns_add(table,
		    hop->device ? label_of_rate(row_number(row, "path_bytes_per_s")).text : "");
	if (hop->device && !isnan(node))
		columns_add_format(table, "%g%s", node,
				   row_number(row, "numa_local") == 0 ? " far" : "");
	else
		columns_add(table, hop->device ? UNKNOWN : "");
	columns_add_number(table, !isnan(errors), errors);
	columns_add_name(table, hop->device ? row_text(row, "name") ?: row_text(row, "vendor") ?: "" : "", MODEL_WIDTH);
	free(cell);
	free(name);
}

static const struct hop *next_child(const struct topology *topology, const struct hop *parent,
				    const struct hop *after)
{
	const struct hop *next = NULL;

	vec_for_each(hop, &topology->hops)
		if (hop->parent == parent && (!after || strcmp(hop->address, after->address) > 0) &&
		    (!next || strcmp(hop->address, next->address) < 0))
			next = hop;
	return next;
}

static void add_children(struct columns *table, const struct topology *topology,
			 const struct hop *parent, const char *indent)
{
	for (const struct hop *hop = next_child(topology, parent, NULL), *next; hop; hop = next) {
		next = next_child(topology, parent, hop);

		char *branch = xasprintf("%s%s", indent, !parent ? "" : next ? "├ " : "└ ");
		char *deeper = xasprintf("%s%s", indent, !parent ? "" : next ? "│ " : "  ");

		add_node(table, hop, branch);
		add_children(table, topology, hop, deeper);
		free(deeper);
		free(branch);
	}
}

static void print_tree(const struct page *page, const struct topology *topology)
{
	const char *nodes = row_text(topology->host, "target_allowed_nodes");
	double left_out = row_number(topology->host, "devices_left_out");
	struct columns table = { 0 };

	if (!topology->hops.count)
		return;
	columns_define(&table, "<PCIe tree|<Link|<Can do|<State|Path|<NUMA|Errors|<Model");
	add_children(&table, topology, NULL, "");
	columns_finish(&table, page->out);

	char *line = xasprintf("IOMMU: %s.%s%s%s", row_text(topology->host, "iommu") ?: "unknown",
			       nodes ? " NUMA nodes that the target may use: " : "", nodes ?: "",
			       nodes ? "." : "");

	page_print_wrapped(page, line);
	free(line);
	if (row_number(topology->host, "virtual_machine") == 1)
		page_print_wrapped(page, "In a virtual machine, the host's own ports, switches and "
					 "IOMMU cannot be seen.");
	if (left_out > 0)
		fprintf(page->out, "(%s not recorded)\n",
			label_of_count(left_out, "more device").text);
}

static void print(const struct page *page)
{
	const row_list *findings = rows_of(page->summary->timeline, PCIE_FINDINGS);
	struct topology topology;

	if (topology_build(&topology, page->summary->timeline) && findings) {
		if (page->full)
			print_tree(page, &topology);
		print_traffic(page, &topology);
		print_findings(page, findings);
	}
	topology_free(&topology);
}

const struct section pcie_section = { tables, print };
