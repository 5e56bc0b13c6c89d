#include "rpc/server.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "rpc/calls.h"

#define ACCEPTS_PER_TURN 8
#define MOST_QUEUED_FRAMES 1024
#define ACCEPT_PAUSE_NS (100 * NS_PER_MS)

struct rpc_server {
	int listener;
	uint64_t paused_until;
	struct rpc_tls *tls;
	struct rpc_service service;
	struct connection *connections[RPC_MOST_CONNECTIONS];
	size_t count;
	uint64_t next_ping;
	VEC(struct pollfd) watched;
};

struct rpc_server *rpc_server_new(int listener, struct rpc_tls *tls,
				  const struct rpc_service *service)
{
	struct rpc_server *server = xcalloc(1, sizeof(*server));

	*server = (struct rpc_server){ .listener = listener, .tls = tls, .service = *service };
	return server;
}

static void tell_refused(const struct rpc_server *server, const char *peer, const char *why)
{
	if (server->service.refused)
		server->service.refused(server->service.context, peer, why);
}

/* Its link has failed. The last connection takes its place. */
static void drop(struct rpc_server *server, size_t place)
{
	struct connection *connection = server->connections[place];

	calls_attend(connection, link_now());
	/* A TLS alert tells the peer why. */
	link_send(&connection->link);
	if (!connection->has_called)
		tell_refused(server, connection->peer.text, connection->link.failure);
	calls_close(connection);
	free(connection);
	server->connections[place] = server->connections[--server->count];
}

/* One that has yet to prove itself goes before one that has. */
static bool goes_sooner(const struct connection *a, const struct connection *b)
{
	return a->link.is_greeted != b->link.is_greeted ? b->link.is_greeted
							: a->last_used < b->last_used;
}

static bool make_room(struct rpc_server *server)
{
	size_t found = server->count;

	for (size_t i = 0; i < server->count; i++)
		if (!calls_are_running(server->connections[i]) &&
		    (found == server->count ||
		     goes_sooner(server->connections[i], server->connections[found])))
			found = i;
	if (found == server->count)
		return false;
	link_fail(&server->connections[found]->link, "a newer connection took its place");
	drop(server, found);
	return true;
}

static bool accept_one(struct rpc_server *server)
{
	struct sockaddr_storage from = { 0 };
	socklen_t size = sizeof(from);
	int fd = accept4(server->listener, (struct sockaddr *)&from, &size,
			 SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0) {
		/* Without descriptors the listener stays readable. */
		if (errno != EAGAIN)
			server->paused_until = link_now() + ACCEPT_PAUSE_NS;
		return false;
	}

	struct rpc_address peer = rpc_address_of((struct sockaddr *)&from, size);
	const char *objection = NULL;

	if (server->service.is_for_loopback && !rpc_is_loopback((struct sockaddr *)&from))
		objection = "it does not call from a loopback address";
	else if (server->count == RPC_MOST_CONNECTIONS && !make_room(server))
		objection = "every connection has a call";
	if (objection) {
		tell_refused(server, peer.text, objection);
		close(fd);
		return true;
	}

	struct connection *connection = xcalloc(1, sizeof(*connection));

	connection->service = &server->service;
	connection->peer = peer;
	connection->accepted = connection->last_used = link_now();
	calls_open(connection);
	link_start(&connection->link, fd, server->tls, NULL);
	server->connections[server->count++] = connection;
	return true;
}

static uint64_t unused_until(const struct connection *connection)
{
	if (!connection->link.is_greeted)
		return connection->accepted + RPC_REQUEST_NS;
	return TAILQ_EMPTY(&connection->calls) ? connection->last_used + RPC_IDLE_NS : NEVER;
}

static void serve(struct rpc_server *server, struct connection *connection, short events)
{
	struct link *link = &connection->link;

	if (events & ~POLLOUT)
		link_receive(link);
	/* nghttp2 would keep an answer to every request, even after its stream has closed. */
	if (nghttp2_session_get_outbound_queue_size(link->session) > MOST_QUEUED_FRAMES)
		link_fail(link, "it keeps asking, and takes no answers");

	uint64_t now = link_now();

	calls_attend(connection, now);
	if (!TAILQ_EMPTY(&connection->calls))
		server->next_ping = MIN(server->next_ping, link_keep_alive(link, now));
	if (now >= unused_until(connection)) {
		/* Tells the peer that no call of its own was lost. */
		nghttp2_submit_goaway(link->session, 0,
				      nghttp2_session_get_last_proc_stream_id(link->session),
				      NGHTTP2_NO_ERROR, NULL, 0);
		if (link->is_greeted)
			link_send(link);
		link_fail(link,
			  link->is_greeted ? "it made no call" : "its handshake took too long");
	}
	link_send(link);
}

int rpc_server_wait(struct rpc_server *server, struct pollfd *own, size_t own_count, int timeout_ms)
{
	bool is_paused = link_now() < server->paused_until;
	uint64_t due = MIN(server->next_ping, is_paused ? server->paused_until : NEVER);
	size_t count = server->count;

	server->watched.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct connection *connection = server->connections[i];
		struct link *link = &connection->link;

		link_send(link);
		due = MIN(due, calls_next_due(connection));
		due = *link->failure ? 0 : MIN(due, unused_until(connection));
		vec_push(&server->watched, (struct pollfd){ link->fd, link_events(link) });
	}
	vec_push(&server->watched, (struct pollfd){ is_paused ? -1 : server->listener, POLLIN });
	for (size_t i = 0; i < own_count; i++)
		vec_push(&server->watched, (struct pollfd){ own[i].fd, own[i].events });

	struct pollfd *watched = server->watched.items;

	if (poll(watched, server->watched.count, link_timeout(timeout_ms, due)) < 0 &&
	    errno != EINTR)
		return -errno;
	for (size_t i = 0; i < own_count; i++)
		own[i].revents = watched[count + 1 + i].revents;
	server->next_ping = NEVER;
	for (size_t i = 0; i < count; i++)
		serve(server, server->connections[i], watched[i].revents);
	for (size_t i = count; i--;)
		if (*server->connections[i]->link.failure)
			drop(server, i);
	for (int i = 0; i < ACCEPTS_PER_TURN && watched[count].revents && accept_one(server); i++)
		continue;
	return 0;
}

bool rpc_server_is_sending(const struct rpc_server *server)
{
	for (size_t i = 0; i < server->count; i++)
		if (calls_are_sending(server->connections[i]))
			return true;
	return false;
}

size_t rpc_server_count_files(const struct rpc_server *server)
{
	size_t count = 0;

	for (size_t i = 0; i < server->count; i++)
		count += calls_count_files(server->connections[i]);
	return count;
}

void rpc_server_free(struct rpc_server *server)
{
	if (!server)
		return;
	for (size_t i = 0; i < server->count; i++) {
		calls_close(server->connections[i]);
		free(server->connections[i]);
	}
	vec_free(&server->watched);
	free(server);
}
