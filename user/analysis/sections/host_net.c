/* The host's network: links against their limits, drops, and CPUs busy with interrupts. */
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "analysis/sections.h"
#include "base/text.h"
#include "base/units.h"

#define TRAFFIC_KEYS                                                                            \
	"observed_ns sent_bytes received_bytes sent_packets received_packets speed_bits_per_s " \
	"send_utilisation receive_utilisation peak_send_utilisation peak_receive_utilisation "  \
	"smoothed sent_pause_frames received_pause_frames sent_pfc_frames received_pfc_frames "

static const struct section_table tables[] = {
	{ "network.interfaces",
	  "name netns kind driver pci_address master mtu " TRAFFIC_KEYS
	  "over_allowance_packets send_errors receive_errors send_drops receive_drops qdisc "
	  "shaped_bits_per_s qdisc_drops qdisc_max_backlog_bytes" },
	{ "network.drops", "reason function interface netns packets" },
	{ "network.cpus", "cpu irq_ns softirq_ns net_rx_ns net_tx_ns share peak_share "
			  "network_share peak_network_share method untimed_ns" },
	{ "network.rdma_ports",
	  "name device port driver pci_address interface link_layer state " TRAFFIC_KEYS
	  "sent_cnps received_cnps ecn_marked_packets send_wait_ticks retries drops errors" },
	{ "network.rdma_counters", "port name adds_to count saturated" },
	{ 0 },
};

#define LINK_HEADINGS "<Link|Sent|Received|Limit|Use|Peak|Drops"
#define SHORT_LINKS 2
#define LISTED_SHARE 0.01
/* What is worth a line of the short summary, if the target's traffic may have met it. */
#define NOTABLE_BYTES MIB
#define NOTABLE_PACKETS 1000
#define NOTABLE_DROPS 10
/* What is worth one in any case: the target may depend on the network unseen, as through NFS. */
#define REMARKABLE_USE 0.5
#define REMARKABLE_DROPS_PER_S 1000
#define REMARKABLE_SHARE 0.25

/* How far the target's own traffic went. */
enum reach {
	NOWHERE,
	LOOPBACK,
	LINKS
};

#define SUM(row, ...) sum(row, (const char *const[]){ __VA_ARGS__, NULL })

/* NaN if none is known. */
static double sum(const struct row *row, const char *const *keys)
{
	double total = NAN;

	for (; *keys; keys++)
		if (!isnan(row_number(row, *keys)))
			total = row_number(row, *keys) + (isnan(total) ? 0 : total);
	return total;
}

static double bytes_of(const struct row *link)
{
	return fmax(SUM(link, "sent_bytes", "received_bytes"), 0);
}

static double drops_of(const struct row *link)
{
	return SUM(link, "send_drops", "receive_drops", "qdisc_drops", "drops");
}

static double errors_of(const struct row *link)
{
	return SUM(link, "send_errors", "receive_errors", "errors");
}

static double pauses_of(const struct row *link)
{
	/* Some drivers count a PFC frame as both. */
	return fmax(SUM(link, "sent_pause_frames", "received_pause_frames"),
		    SUM(link, "sent_pfc_frames", "received_pfc_frames"));
}

static bool is_troubled(const struct row *link)
{
	return errors_of(link) > 0 || pauses_of(link) > 0;
}

static bool is_busy(const struct row *link)
{
	return SUM(link, "sent_packets", "received_packets") >= NOTABLE_PACKETS ||
	       bytes_of(link) >= NOTABLE_BYTES;
}

static bool is_nearly_full(const struct row *link)
{
	return row_number(link, "send_utilisation") >= REMARKABLE_USE ||
	       row_number(link, "receive_utilisation") >= REMARKABLE_USE;
}

/* Both ends have one address, or it is the loopback's. */
static bool stays_on_host(const struct row *flow)
{
	const char *local = row_text(flow, "local") ?: "", *peer = row_text(flow, "peer");
	const char *port = peer ? strrchr(peer, ':') : NULL;

	return fnmatch("@(127.|\\[::1])*", peer ?: local, FNM_EXTMATCH) == 0 ||
	       (port && strncmp(local, peer, port + 1 - peer) == 0);
}

/* RDMA traffic has no known owner, so it may be the target's. */
static enum reach find_reach(struct timeline *timeline)
{
	const row_list *ports = rows_of(timeline, "network.rdma_ports");
	const row_list *flows = rows_of(timeline, "network.flows");
	enum reach reach = NOWHERE;

	if (!flows)
		return LINKS;
	for (size_t i = 0; ports && i < ports->count; i++)
		if (is_busy(ports->items[i]))
			return LINKS;
	/* Counts that are unknown may be traffic too. */
	vec_for_each(flow, flows)
		if (SUM(*flow, "sent_bytes", "received_bytes", "retransmits") != 0)
			reach = reach != LINKS && stays_on_host(*flow) ? LOOPBACK : LINKS;
	return reach;
}

static bool is_shown_link(const struct page *page, enum reach reach, const struct row *link)
{
	if (page->full)
		return is_troubled(link) || SUM(link, "sent_packets", "received_packets") > 0 ||
		       bytes_of(link) > 0 || drops_of(link) > 0;
	return is_nearly_full(link) ||
	       (reach == LINKS && strcmp(row_text(link, "kind") ?: "", "loopback") != 0 &&
		(is_troubled(link) || is_busy(link)));
}

static bool is_shown_drop(const struct page *page, enum reach reach, const struct row *drop)
{
	double seconds = fmax((double)page->summary->duration_ns / NS_PER_S, 1);

	return page->full || reach == LINKS ||
	       (reach == LOOPBACK && strcmp(row_text(drop, "interface") ?: "lo", "lo") == 0) ||
	       row_number(drop, "packets") >= REMARKABLE_DROPS_PER_S * seconds;
}

static bool is_shown_cpu(const struct page *page, enum reach reach, const struct row *cpu)
{
	return row_number(cpu, "peak_share") >= LISTED_SHARE;
}

/* With no `is_shown`, it takes all. */
static void gather(const struct page *page, const char *table,
		   bool (*is_shown)(const struct page *, enum reach, const struct row *),
		   row_list *shown)
{
	const row_list *rows = rows_of(page->summary->timeline, table);
	enum reach reach = find_reach(page->summary->timeline);

	for (size_t i = 0; rows && i < rows->count; i++)
		if (!is_shown || is_shown(page, reach, rows->items[i]))
			vec_push(shown, rows->items[i]);
}

/* A slow link that is full explains more than a fast one that carries more. */
static int compare_links(const void *a, const void *b)
{
	const struct row *first = *(struct row *const *)a, *second = *(struct row *const *)b;

	return COMPARE(is_nearly_full(second), is_nearly_full(first))
		       ?: COMPARE(bytes_of(second), bytes_of(first));
}

static int compare_shares(const void *a, const void *b)
{
	return COMPARE(row_number(*(struct row *const *)b, "share"),
		       row_number(*(struct row *const *)a, "share"));
}

static void add_count(struct columns *table, double count)
{
	columns_add_number(table, isfinite(count), count);
}

static void add_bit_rate(struct columns *table, double bits_per_s, const char *remark)
{
	if (isfinite(bits_per_s))
		columns_add_format(table, "%s%s", format_bit_rate(bits_per_s).text, remark);
	else
		columns_add(table, UNKNOWN);
}

/* The limit and its use are those of the direction that is nearer to it. */
static void add_link(const struct page *page, struct columns *table, const struct row *link)
{
	double per_s = 8.0 * NS_PER_S / row_number(link, "observed_ns");
	double sending = row_number(link, "send_utilisation");
	double receiving = row_number(link, "receive_utilisation");
	double speed = row_number(link, "speed_bits_per_s");
	double shaped = row_number(link, "shaped_bits_per_s");
	bool sends = !(receiving > sending), is_shaped = sends && shaped > 0 && !(speed < shaped);

	columns_add_name(table, link->key, page->limits->name_width);
	add_bit_rate(table, per_s * row_number(link, "sent_bytes"), "");
	add_bit_rate(table, per_s * row_number(link, "received_bytes"), "");
	add_bit_rate(table, is_shaped ? shaped : speed, is_shaped ? " shaped" : "");
	columns_add_percent(table, sends ? sending : receiving);
	columns_add_percent(table, row_number(link, sends ? "peak_send_utilisation"
							  : "peak_receive_utilisation"));
	add_count(table, drops_of(link));
}

static void add_troubled_link(const struct page *page, struct columns *table,
			      const struct row *link)
{
	add_link(page, table, link);
	add_count(table, errors_of(link));
	add_count(table, pauses_of(link));
}

static void add_whole_link(const struct page *page, struct columns *table, const struct row *link)
{
	add_troubled_link(page, table, link);
	add_count(table, SUM(link, "sent_packets", "received_packets"));
}

static void add_drop(const struct page *page, struct columns *table, const struct row *drop)
{
	columns_add_name(table, drop->key, page->limits->name_width);
	add_count(table, row_number(drop, "packets"));
}

static void add_cpu(const struct page *page, struct columns *table, const struct row *cpu)
{
	columns_add_format(table, "CPU %.0f", row_number(cpu, "cpu"));
	columns_add_percent(table, row_number(cpu, "share"));
	columns_add_percent(table, row_number(cpu, "peak_share"));
	columns_add_ns(table, row_number(cpu, "irq_ns"));
	columns_add_ns(table, row_number(cpu, "softirq_ns"));
	columns_add_ns(table, row_number(cpu, "net_rx_ns"));
	columns_add_ns(table, row_number(cpu, "net_tx_ns"));
	columns_add_name(table, row_text(cpu, "method") ?: UNKNOWN, page->limits->name_width);
}

static void add_counter(const struct page *page, struct columns *table, const struct row *counter)
{
	columns_add_name(table, counter->key, page->limits->name_width);
	add_count(table, row_number(counter, "count"));
	columns_add(table, row_number(counter, "saturated") == 1 ? "stuck at its maximum" : "");
}

static void print_table(const struct page *page, const char *headings, const row_list *rows,
			void (*add)(const struct page *, struct columns *, const struct row *))
{
	size_t limit = page->full ? page->limits->others : SHORT_LINKS, crowded_out = 0;
	struct columns table = { 0 };

	columns_define(&table, headings);
	for (size_t i = 0; i < rows->count; i++) {
		crowded_out += row_number(rows->items[i], "crowded_out") == 1;
		if (i < limit)
			add(page, &table, rows->items[i]);
	}
	page_finish_table(page, &table, rows->count, limit);
	if (page->full && crowded_out)
		fprintf(page->out, "(the %zu least busy have no tracks in the trace)\n",
			crowded_out);
}

static void print_worst(const struct page *page, const row_list *drops, const row_list *cpus,
			bool needs_gap)
{
	const struct row *cpu = cpus->count ? cpus->items[0] : NULL;
	double dropped = 0;

	vec_for_each(drop, drops)
		dropped += fmax(row_number(*drop, "packets"), 0);

	bool says_drops = dropped >= NOTABLE_DROPS && dropped < (double)UINT64_MAX;
	bool says_cpu = row_number(cpu, "share") >= REMARKABLE_SHARE;

	if (needs_gap && (says_drops || says_cpu))
		fputc('\n', page->out);
	if (says_drops) {
		char *cause = text_for_terminal(drops->items[0]->key);

		fprintf(page->out, "The host dropped %s packets%s%s\n",
			format_count((uint64_t)dropped).text,
			drops->count > 1 ? ", most often for " : ": ", cause);
		free(cause);
	}
	if (says_cpu)
		fprintf(page->out,
			"CPU %.0f spent %.0f%% of its time in interrupts; packets took %.0f%%\n",
			row_number(cpu, "cpu"), 100 * row_number(cpu, "share"),
			100 * row_number(cpu, "network_share"));
}

static void print(const struct page *page)
{
	row_list links = { 0 }, drops = { 0 }, cpus = { 0 }, counters = { 0 };

	gather(page, "network.interfaces", is_shown_link, &links);
	gather(page, "network.rdma_ports", is_shown_link, &links);
	gather(page, "network.drops", is_shown_drop, &drops);
	gather(page, "network.cpus", is_shown_cpu, &cpus);
	gather(page, "network.rdma_counters", NULL, &counters);
	vec_sort(&links, compare_links);
	vec_sort(&cpus, compare_shares);
	if (page->full) {
		print_table(page, LINK_HEADINGS "|Errors|Pauses|Packets", &links, add_whole_link);
		print_table(page, "<RDMA counter|Count|<", &counters, add_counter);
		print_table(page, "<Dropped by the host|Packets", &drops, add_drop);
		print_table(page, "<Interrupts|Share|Peak|IRQ|Softirq|NET_RX|NET_TX|<Method", &cpus,
			    add_cpu);
	} else {
		bool troubled = false;

		for (size_t i = 0; i < links.count && i < SHORT_LINKS; i++)
			troubled |= is_troubled(links.items[i]);
		print_table(page, troubled ? LINK_HEADINGS "|Errors|Pauses" : LINK_HEADINGS, &links,
			    troubled ? add_troubled_link : add_link);
		print_worst(page, &drops, &cpus, !links.count);
	}
	vec_free(&links);
	vec_free(&drops);
	vec_free(&cpus);
	vec_free(&counters);
}

const struct section host_net_section = { tables, print };
