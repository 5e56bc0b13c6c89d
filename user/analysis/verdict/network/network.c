#include "analysis/verdict/network/network.h"

#include <math.h>
#include <sys/param.h>

#include "base/units.h"

#define MAX_SLEEPERS 65536
/* How long a thread is taken to stay with the connection that it last named. */
#define LOYALTY_NS NS_PER_S
/* A wait that is cut by the recording starts or ends this near to its edge. */
#define EDGE_NS (10 * NS_PER_MS)
#define WAKING_NS (250 * NS_PER_US)

/* A thread's latest sleep on a socket, which may come as several stretches. */
struct sleeper {
	struct net_sleep sleep;
	struct sleep_ruling ruling;
	struct socket_sleep as_given;
	bool is_guessed, is_counted;
	struct connection *named;
	uint64_t named_at;
};

struct tally_key {
	const struct connection *connection;
	uint32_t cause, direction;
};

static void *create(struct summary *summary)
{
	struct network *network = xcalloc(1, sizeof(*network));
	const struct row *cpu = busiest_network_cpu(summary->timeline);

	network->summary = summary;
	network->sleepers = TABLE_OF(struct thread_id, struct sleeper);
	network->tallies = TABLE_OF(struct tally_key, struct net_tally);
	connections_init(&network->connections, summary->timeline);
	ranks_init(&network->ranks, summary, &network->connections);
	if (cpu) {
		char *name = xasprintf("CPU %s", cpu->key);

		network->load =
			(struct softirq_load){ cpu,
					       curves_find(&network->connections.curves, HOST_PID,
							   name, "network softirq") };
		free(name);
	}
	return network;
}

static void destroy(void *self)
{
	struct network *network = self;

	connections_free(&network->connections);
	ranks_free(&network->ranks);
	table_free(&network->sleepers);
	table_free(&network->tallies);
	free(network);
}

/* A splice can go either way, like a poll. */
static enum call_kind call_kind_of(const char *call)
{
	if (strstr(call, "send") || strstr(call, "write"))
		return CALL_SENDS;
	if (strstr(call, "recv") || strstr(call, "read"))
		return CALL_RECEIVES;
	return strcmp(call, "connect") == 0 ? CALL_CONNECTS : CALL_POLLS;
}

static struct connection *guess_connection(struct network *network, const struct sleeper *sleeper,
					   uint32_t pid)
{
	enum call_kind call = sleeper->sleep.call;
	enum direction direction = call == CALL_SENDS      ? OUTBOUND
				   : call == CALL_RECEIVES ? INBOUND
							   : DIRECTIONS;
	struct connection *busiest =
		connections_find_busiest(&network->connections, pid, direction);

	/* A quiet connection makes long waits, and so is not the one that makes the short ones. */
	if (sleeper->named && sleeper->sleep.time.start < sleeper->named_at + LOYALTY_NS &&
	    (!busiest || 8 * connection_bytes(sleeper->named, direction) >=
				 connection_bytes(busiest, direction)))
		return sleeper->named;
	return busiest;
}

static void find_connection(struct network *network, struct sleeper *sleeper,
			    const struct stretch *stretch)
{
	struct connections *all = &network->connections;
	const struct socket_sleep *socket = &stretch->socket;
	uint32_t pid = stretch->blame.thread.pid;
	struct connection *found = NULL;

	if (socket->local)
		found = connections_find(all, pid, socket->local, socket->peer, stretch->start)
				?: connections_find(all, pid, socket->local, 0, stretch->start);
	sleeper->is_guessed = !found;
	if (found) {
		sleeper->named = found;
		sleeper->named_at = sleeper->sleep.time.end;
	} else if (socket->local) {
		found = socket->peer ? connections_find_alike(all, pid, socket->local, socket->peer)
				     : NULL;
	} else {
		found = guess_connection(network, sleeper, pid);
	}
	connection_prepare(all, found);
	sleeper->sleep.connection = found;
}

/* A step that the program marked has work in hand. An inferred one may be its loop of requests. */
static bool awaits_work(const struct network *network, const struct net_sleep *sleep,
			const struct stretch *stretch)
{
	const struct connection *connection = sleep->connection;
	const struct socket_sleep *socket = &stretch->socket;

	if (stretch->in_step && network->summary->info->step_origin != STEPS_FROM_SPAN)
		return false;
	if (sleep->call == CALL_SENDS || sleep->call == CALL_CONNECTS)
		return false;
	/* It polls a listener. */
	if (socket->local && !socket->peer && !connection)
		return true;
	/* An event loop keeps connections that it expects nothing from. */
	if (sleep->call == CALL_POLLS && socket->name &&
	    (!socket->local ||
	     strstr(timeline_text(network->summary->timeline, socket->name), " or others")) &&
	    (!connection || !connection_bytes(connection, DIRECTIONS)))
		return true;
	return connection && connection->serves;
}

static void name_the_awaited(struct network *network, const struct net_sleep *sleep,
			     struct ruling *ruling, struct window part,
			     const struct stretch *stretch)
{
	enum cause cause = ruling->cause;
	bool is_quiet = cause == CAUSE_SILENCE || cause == CAUSE_MAYBE_TIMEOUT ||
			(cause == CAUSE_LATENCY && ruling->direction == INBOUND) ||
			(cause == CAUSE_UNCLEAR && !sleep->connection);

	if (is_quiet && awaits_work(network, sleep, stretch))
		ruling->cause = CAUSE_NO_REQUEST;
	else if ((cause == CAUSE_SILENCE || cause == CAUSE_SLOW_READER) && stretch->in_step &&
		 ranks_note_wait(&network->ranks, sleep->connection, part))
		ruling->cause = CAUSE_LATE_RANK;
}

static void begin_sleep(struct network *network, struct sleeper *sleeper,
			const struct stretch *stretch)
{
	const struct timeline_info *info = network->summary->info;
	const struct socket_sleep *socket = &stretch->socket;
	uint64_t length = MAX(socket->sleep_ns ?: socket->duration, 1);
	/* The path may have come to this thread in the middle of its sleep. */
	uint64_t end =
		MAX(MIN(stretch->start + length, socket->start + socket->duration), stretch->end);
	uint64_t start = MIN(end - MIN(end, length), stretch->start);
	uint64_t before = sleeper->sleep.time.end;

	sleeper->as_given = *socket;
	sleeper->is_counted = false;
	sleeper->sleep = (struct net_sleep){
		.call = call_kind_of(timeline_text(network->summary->timeline, socket->call)),
		.time = { start, end },
		.period_ns = end - (before ? MIN(before, start) : start),
		.is_cut = start < info->start + EDGE_NS || end + EDGE_NS > info->end,
		.is_whole_call = !socket->sleep_ns,
	};
	find_connection(network, sleeper, stretch);
	sleeper->ruling = rule_on_sleep(&sleeper->sleep, &network->load);

	struct sleep_ruling *ruling = &sleeper->ruling;
	uint64_t middle = start + ruling->first_ns;

	if (ruling->first_ns)
		name_the_awaited(network, &sleeper->sleep, &ruling->first,
				 (struct window){ start, middle }, stretch);
	name_the_awaited(network, &sleeper->sleep, &ruling->rest, (struct window){ middle, end },
			 stretch);
}

static void count(struct network *network, struct sleeper *sleeper, const struct ruling *ruling,
		  double ns)
{
	const struct connection *connection = sleeper->sleep.connection;
	struct net_tally *tally =
		table_put(&network->tallies,
			  &(struct tally_key){ connection, ruling->cause, ruling->direction });

	tally->cause = ruling->cause;
	tally->direction = ruling->direction;
	tally->connection = connection;
	tally->ns += ns;
	tally->guessed_ns += sleeper->is_guessed ? ns : 0;
	tally->sleeps += !sleeper->is_counted;
	tally->longest_ns = fmax(tally->longest_ns, window_ns(sleeper->sleep.time));
	tally->rate_ns += ruling->rate * ns;
	tally->link_rate_ns += ruling->link_rate * ns;
	sleeper->is_counted = true;
}

/* The thread's waking comes as a part of the sleep, just after its end. */
static bool is_same_sleep(const struct sleeper *sleeper, const struct stretch *stretch)
{
	return stretch->socket.start == sleeper->as_given.start &&
	       stretch->socket.sleep_ns == sleeper->as_given.sleep_ns &&
	       stretch->start < sleeper->sleep.time.end + WAKING_NS;
}

static void settle_sleep(struct network *network, struct stretch *stretch)
{
	if (network->sleepers.count >= MAX_SLEEPERS)
		table_free(&network->sleepers);

	struct sleeper *sleeper = table_put(&network->sleepers, &stretch->blame.thread);

	if (!is_same_sleep(sleeper, stretch))
		begin_sleep(network, sleeper, stretch);

	uint64_t middle = sleeper->sleep.time.start + sleeper->ruling.first_ns;
	const struct ruling *ruling = &sleeper->ruling.rest;

	if (stretch->start < middle) {
		ruling = &sleeper->ruling.first;
		stretch->end = MIN(stretch->end, middle);
	} else if (stretch->start == middle && sleeper->ruling.first_ns) {
		sleeper->is_counted = false;
	}
	stretch->blame.kind = cause_kind(ruling->cause);
	if (ruling->cause == CAUSE_NO_REQUEST && stretch->blame.makes_input)
		stretch->blame.kind = VERDICT_INPUT_PIPELINE;
	/* Of a collective that every rank has come to, only a slow or lossy link says more. */
	if (stretch->matched_collective &&
	    (stretch->blame.kind == VERDICT_NETWORK_PEER || stretch->blame.kind == VERDICT_IDLE ||
	     stretch->blame.kind == VERDICT_UNKNOWN)) {
		stretch->blame.kind = VERDICT_COLLECTIVE;
		stretch->blame.subject = stretch->matched_collective;
		return;
	}

	enum verdict_kind kind = stretch->blame.kind;

	ranks_settle(&network->ranks, stretch);
	if (stretch->blame.kind == kind && stretch->is_counted)
		count(network, sleeper, ruling, (double)(stretch->end - stretch->start));
}

static void settle(void *self, struct stretch *stretch)
{
	struct network *network = self;

	if (stretch->blame.activity == ACTIVITY_SOCKET && stretch->blame.kind == VERDICT_UNKNOWN)
		settle_sleep(network, stretch);
	else if (network->connections.count)
		ranks_settle(&network->ranks, stretch);
}

static int finish(void *self, struct verdict *verdict, struct error *error)
{
	struct network *network = self;
	double computing = (double)verdict->account.path.ns[VERDICT_CPU_COMPUTE], talking = 0;
	size_t position = 0;
	bool has_states = false;

	vec_for_each(thread, &network->summary->threads)
		has_states |= thread->measured;
	for (struct net_tally *tally; (tally = table_next(&network->tallies, &position, NULL));)
		talking += tally->cause == CAUSE_NO_REQUEST ? 0 : tally->ns;
	position = 0;
	for (struct rank *rank; (rank = table_next(&network->ranks.by_pid, &position, NULL));)
		computing += (double)rank->meanwhile.ns[VERDICT_CPU_COMPUTE];
	if (talking > 0 && !network->summary->gpu.any_work &&
	    isnan(verdict->compute_to_comm_ratio) && has_states)
		verdict->compute_to_comm_ratio = computing / talking;
	/* For explain_busy_talker. */
	if (verdict->account.leaders.count)
		connection_prepare(&network->connections,
				   connections_find_busiest(&network->connections,
							    verdict->account.leaders.items[0].pid,
							    DIRECTIONS));
	if (network->connections.curves.failure)
		*error = network->connections.curves.error;
	return network->connections.curves.failure;
}

const struct judge network_judge = { .create = create,
				     .settle = settle,
				     .finish = finish,
				     .explain = network_explain,
				     .destroy = destroy };
