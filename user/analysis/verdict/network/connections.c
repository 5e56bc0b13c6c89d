#include "analysis/verdict/network/connections.h"

#include <math.h>
#include <sys/param.h>

#include "base/units.h"

#define FIRST_EPHEMERAL_PORT 32768
/* Ports come round again, and namespaces share addresses. */
#define MAX_NAMESAKES 16

static const struct {
	const char *key, *series;
	double per_ns; /* for 1 in the series' unit */
} quantities[QUANTITIES] = {
	[BYTES_SENT] = { "sent_bytes", "sent", 1e-9 },
	[BYTES_RECEIVED] = { "received_bytes", "received", 1e-9 },
	[RETRANSMITS] = { "retransmits", "retransmits", 1e-9 },
	[OUT_OF_ORDER] = { "out_of_order_segments", "out of order", 1e-9 },
	[NS_HELD_BY_NETWORK] = { "network_limited_ns", "limited by network", 0.01 },
	[NS_HELD_BY_PEER] = { "peer_limited_ns", "limited by peer", 0.01 },
	[NS_HELD_BY_BUFFER] = { "buffer_limited_ns", "limited by send buffer", 0.01 },
};

struct index_key {
	enum {
		BY_ADDRESSES,
		BY_PID_AND_ADDRESS,
		BY_PID_AND_DIRECTION,
	} by;
	uint32_t first, second;
};

static struct connection *look_up(const struct connections *connections, struct index_key key)
{
	struct connection **found = table_get(&connections->index, &key);

	return found ? *found : NULL;
}

static void keep_if_busier(struct connections *connections, struct index_key key,
			   struct connection *connection, enum direction direction)
{
	struct connection **best = table_put(&connections->index, &key);

	if (!*best || connection_bytes(connection, direction) > connection_bytes(*best, direction))
		*best = connection;
}

static long port_of(const char *address)
{
	const char *colon = strrchr(address ?: "", ':');

	return colon ? strtol(colon + 1, NULL, 10) : 0;
}

/* A worker that was forked may have closed the listener, so the ports count too. */
static bool serves(const struct row *row)
{
	if (!row_text(row, "peer"))
		return port_of(row_text(row, "local")) < FIRST_EPHEMERAL_PORT;
	if (row_says(row, "origin", "accepted"))
		return true;
	return !row_says(row, "origin", "connected") &&
	       (row_number(row, "listening") == 1 ||
		(port_of(row_text(row, "local")) < FIRST_EPHEMERAL_PORT &&
		 port_of(row_text(row, "peer")) >= FIRST_EPHEMERAL_PORT));
}

static uint64_t whole(const struct row *row, const char *key)
{
	struct field field = row_get(row, key);

	return field.type == FIELD_UINT ? field.u : 0;
}

static void add(struct connections *connections, const struct row *row)
{
	struct timeline *timeline = connections->curves.timeline;
	struct connection *new = &connections->all[connections->count++];
	uint64_t start = timeline_info(timeline)->start + whole(row, "start_ns");
	uint32_t pid = (uint32_t)whole(row, "pid");

	*new = (struct connection){ row,
				    pid,
				    timeline_intern(timeline, row_text(row, "local") ?: ""),
				    timeline_intern(timeline, row_text(row, "peer") ?: ""),
				    { start, start + MAX(whole(row, "duration_ns"), 1) },
				    .is_tcp = row_says(row, "protocol", "tcp"),
				    .serves = serves(row),
				    .is_local = flow_is_local(row) };
	for (enum quantity i = 0; i < QUANTITIES; i++)
		new->totals[i] = (double)whole(row, quantities[i].key);

	struct connection **first = table_put(
		&connections->index, &(struct index_key){ BY_ADDRESSES, new->local, new->peer });

	new->same_addresses = *first;
	*first = new;
	keep_if_busier(
		connections,
		(struct index_key){ BY_PID_AND_ADDRESS, pid, new->serves ? new->local : new->peer },
		new, DIRECTIONS);
	for (enum direction direction = 0; direction <= DIRECTIONS; direction++)
		keep_if_busier(connections,
			       (struct index_key){ BY_PID_AND_DIRECTION, pid, direction }, new,
			       direction);
}

static bool overlap(struct window a, struct window b)
{
	return a.start < b.end && b.start < a.end;
}

static struct connection *find_mirror(const struct connections *connections,
				      const struct connection *near)
{
	struct connection *far =
		look_up(connections, (struct index_key){ BY_ADDRESSES, near->peer, near->local });

	for (int i = 0; far && i < MAX_NAMESAKES; i++, far = far->same_addresses)
		if (far != near && far->is_tcp && overlap(near->life, far->life) &&
		    (!near->is_local || whole(near->row, "netns") == whole(far->row, "netns")))
			return far;
	return NULL;
}

void connections_init(struct connections *connections, struct timeline *timeline)
{
	const row_list *rows = rows_of(timeline, "network.flows");

	*connections = (struct connections){ .index = TABLE_OF(struct index_key, void *) };
	curves_init(&connections->curves, timeline);
	if (!rows)
		return;
	connections->all = xcalloc(rows->count + 1, sizeof(*connections->all));
	vec_for_each(row, rows)
		add(connections, *row);
	for (struct connection *at = connections->all; at < connections->all + rows->count; at++)
		at->mirror = at->is_tcp ? find_mirror(connections, at) : NULL;
}

void connections_free(struct connections *connections)
{
	curves_free(&connections->curves);
	table_free(&connections->index);
	free(connections->all);
}

struct connection *connections_find(const struct connections *connections, uint32_t pid,
				    name_id local, name_id peer, uint64_t time)
{
	struct connection *at =
		look_up(connections, (struct index_key){ BY_ADDRESSES, local, peer });
	struct connection *best = NULL;
	int best_score = -1;

	for (int i = 0; at && i < MAX_NAMESAKES; i++, at = at->same_addresses) {
		int score = 2 * (at->pid == pid) + (time >= at->life.start && time < at->life.end);

		if (score > best_score) {
			best = at;
			best_score = score;
		}
	}
	return best;
}

struct connection *connections_find_alike(const struct connections *connections, uint32_t pid,
					  name_id local, name_id peer)
{
	return look_up(connections, (struct index_key){ BY_PID_AND_ADDRESS, pid, local })
		       ?: look_up(connections, (struct index_key){ BY_PID_AND_ADDRESS, pid, peer });
}

struct connection *connections_find_busiest(const struct connections *connections, uint32_t pid,
					    enum direction direction)
{
	return look_up(connections, (struct index_key){ BY_PID_AND_DIRECTION, pid, direction });
}

void connection_prepare(struct connections *connections, struct connection *connection)
{
	if (!connection || connection->is_prepared)
		return;

	const struct row *row = connection->row;

	connection->is_prepared = true;
	for (enum quantity i = 0; i < QUANTITIES; i++)
		connection->curves[i] = curves_find(&connections->curves, connection->pid,
						    row_text(row, "track"), quantities[i].series);
	for (enum direction direction = 0; direction < DIRECTIONS; direction++)
		connection->links[direction] = link_find(&connections->curves, row, direction);
	connection->peer_windows = curves_find(&connections->curves, connection->pid,
					       row_text(row, "track"), "peer window");
	connection->drops = drops_near(connections->curves.timeline, row);
	connection->segments[OUTBOUND] = row_number(row, "sent_segments");
	connection->segments[INBOUND] = row_number(row, "received_segments");
	connection->segment_bytes = row_number(row, "segment_bytes");
	connection->rtt = row_number(row, "rtt_ns");
	connection->min_rtt = row_number(row, "min_rtt_ns");
	connection->busy_ns = row_number(row, "busy_ns");
	connection->peer_window = row_number(row, "peer_window_bytes");
	connection_prepare(connections, connection->mirror);
}

double connection_per_ns(const struct connection *connection, enum quantity quantity,
			 struct window window)
{
	window.start = MAX(window.start, connection->life.start);
	window.end = MIN(window.end, connection->life.end);
	if (connection->curves[quantity] && window.start < window.end)
		return curve_mean(connection->curves[quantity], window) *
		       quantities[quantity].per_ns;
	return connection->totals[quantity] / window_ns(connection->life);
}

double connection_bytes(const struct connection *connection, enum direction direction)
{
	return direction == DIRECTIONS
		       ? connection->totals[BYTES_SENT] + connection->totals[BYTES_RECEIVED]
		       : connection->totals[direction];
}
