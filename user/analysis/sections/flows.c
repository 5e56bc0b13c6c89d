/* The target's connections, the busiest first. */
#include <math.h>
#include <string.h>

#include "analysis/sections.h"
#include "base/units.h"

#define SHORT_ROWS 3
#define FULL_ROWS 20
#define ADDRESS_WIDTH 47
/* Of a connection's life. A limit that held for less does not explain its speed. */
#define NOTABLE_SHARE 0.1

static const struct section_table tables[] = {
	{ "network.flows",
	  "local peer sent_bytes received_bytes retransmits rtt_ns protocol pid netns origin "
	  "start_ns duration_ns closed min_rtt_ns max_rtt_ns sent_segments received_segments "
	  "retransmitted_bytes resets_sent resets_received busy_ns network_limited_ns "
	  "peer_limited_ns buffer_limited_ns rwnd_limited_ns sndbuf_limited_ns "
	  "congestion_window_bytes peer_window_bytes send_buffer_bytes track "
	  "segment_bytes out_of_order_segments listening" },
	{ "network.protocols",
	  "protocol flows sent_bytes received_bytes retransmits sent_segments resets_sent "
	  "resets_received unlisted_flows unlisted_sent_bytes unlisted_received_bytes "
	  "complete" },
	{ 0 },
};

static const struct {
	const char *key, *name;
} limits[] = {
	{ "network_limited_ns", "network" },
	{ "peer_limited_ns", "peer" },
	{ "buffer_limited_ns", "send buffer" },
};

static bool was_reset(const struct row *row)
{
	return row_number(row, "resets_sent") > 0 || row_number(row, "resets_received") > 0;
}

static bool was_active(const struct row *row)
{
	return row_number(row, "sent_bytes") > 0 || row_number(row, "received_bytes") > 0 ||
	       row_number(row, "retransmits") > 0 || row_number(row, "busy_ns") > 0 ||
	       was_reset(row);
}

static void add_limit(struct columns *table, const struct row *row)
{
	const char *limit = NULL;
	double share = 0;

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		double held = row_number(row, limits[i].key) / row_number(row, "duration_ns");

		if (held > share) {
			share = held;
			limit = limits[i].name;
		}
	}

	const char *reset = was_reset(row) ? "reset" : "";

	if (share >= NOTABLE_SHARE)
		columns_add_format(table, "%s %.0f%%%s%s", limit, 100 * share, *reset ? "; " : "",
				   reset);
	else
		columns_add(table, reset);
}

static void add_flow(const struct page *page, struct columns *table, const struct row *row)
{
	const char *local = row_text(row, "local") ?: UNKNOWN, *peer = row_text(row, "peer");
	double retransmits = row_number(row, "retransmits");
	bool udp = strcmp(row_text(row, "protocol") ?: "", "udp") == 0;
	char *name = xasprintf("%s%s%s", udp ? "UDP " : "", peer ? "" : "any, at ", peer ?: local);

	columns_add_name(table, name, ADDRESS_WIDTH);
	free(name);
	if (page->full) {
		columns_add_name(table, local, ADDRESS_WIDTH);
		columns_add_format(table, "%.0f", row_number(row, "pid"));
	}
	columns_add_bytes(table, row_number(row, "sent_bytes"));
	columns_add_bytes(table, row_number(row, "received_bytes"));
	columns_add_ns(table, row_number(row, "rtt_ns"));
	columns_add_number(table, !isnan(retransmits), retransmits);
	add_limit(table, row);
}

static uint64_t count_in(const struct row *row, const char *key)
{
	struct field field = row_get(row, key);

	return field.type == FIELD_UINT ? field.u : 0;
}

static void print_totals(const struct page *page, size_t shown, bool some_lack_tracks)
{
	const row_list *protocols = rows_of(page->summary->timeline, "network.protocols");
	uint64_t flows = 0, unlisted = 0, sent = 0, received = 0;

	if (!protocols)
		return;
	vec_for_each(row, protocols) {
		flows += count_in(*row, "flows");
		unlisted += count_in(*row, "unlisted_flows");
		sent += count_in(*row, "sent_bytes");
		received += count_in(*row, "received_bytes");
	}
	if (flows <= shown)
		return;
	fprintf(page->out, "(of %s connections, which sent %s and received %s",
		format_count(flows).text, format_size(sent).text, format_size(received).text);
	if (page->full && unlisted)
		fprintf(page->out, "; only the busiest %s were kept",
			format_count(flows - unlisted).text);
	if (page->full && some_lack_tracks)
		fprintf(page->out, "; not all have tracks");
	fprintf(page->out, ")\n");
}

static void print(const struct page *page)
{
	const row_list *flows = rows_of(page->summary->timeline, "network.flows");
	struct columns table = { 0 };
	size_t shown = 0;
	bool some_lack_tracks = false;

	if (!flows)
		return;
	columns_define(&table, page->full ? "<Peer|<Local|Pid" : "<Peer");
	columns_define(&table, "Sent|Received|RTT|Retransmits|<Limited by");
	vec_for_each(row, flows) {
		some_lack_tracks |= was_active(*row) && !row_text(*row, "track");
		if (shown < (page->full ? FULL_ROWS : SHORT_ROWS) &&
		    (page->full || was_active(*row))) {
			add_flow(page, &table, *row);
			shown++;
		}
	}
	columns_finish(&table, page->out);
	if (shown)
		print_totals(page, shown, some_lack_tracks);
}

const struct section flows_section = { tables, print };
