#include "rpc/client.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/param.h>

#include "rpc/requests.h"
#include "rpc/server.h"

struct rpc_client {
	VEC(struct rpc_channel *) channels;
	VEC(struct pollfd) watched;
};

struct rpc_client *rpc_client_new(void)
{
	return xcalloc(1, sizeof(struct rpc_client));
}

struct rpc_channel *rpc_channel_open(struct rpc_client *client, const struct rpc_route *route)
{
	struct rpc_channel *channel = xcalloc(1, sizeof(*channel));

	channel->route = *route;
	channel->link.fd = -1;
	channel->opened = link_now();
	channel->next_ping = NEVER;
	requests_open(channel);
	dial_start(&channel->dial, route, &channel->link);
	vec_push(&client->channels, channel);
	return channel;
}

void rpc_channel_close(struct rpc_channel *channel)
{
	if (!channel)
		return;
	channel->is_closed = true;
	link_fail(&channel->link, "closed");
}

static void free_channel(struct rpc_channel *channel)
{
	rpc_channel_close(channel);
	requests_abort(channel);
	dial_end(&channel->dial);
	link_close(&channel->link);
	free(channel);
}

static void free_closed(struct rpc_client *client)
{
	size_t kept = 0;

	vec_for_each(channel, &client->channels) {
		if ((*channel)->is_closed)
			free_channel(*channel);
		else
			client->channels.items[kept++] = *channel;
	}
	client->channels.count = kept;
}

/* Returns by when to attend to it. */
static uint64_t watch(struct rpc_channel *channel, struct pollfd *watched)
{
	struct link *link = &channel->link;
	uint64_t due = link->is_greeted ? channel->next_ping : channel->opened + RPC_CONNECT_NS;

	if (*link->failure) {
		*watched = (struct pollfd){ -1 };
		return TAILQ_EMPTY(&channel->requests) ? NEVER : 0;
	}
	*watched = link->fd < 0 ? channel->dial.watched
				: (struct pollfd){ link->fd, link_events(link) };
	return MIN(due, channel->dial.due);
}

static void let_tcp_keep_alive(int fd)
{
	int seconds = RPC_PING_NS / NS_PER_S, limit_ms = RPC_SILENCE_NS / NS_PER_MS;

	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit_ms, sizeof(int));
}

/* To a failure before the greeting, unless it has one. */
static void add_remedy(struct link *link)
{
	size_t length = strlen(link->failure);

	if (!strchr(link->failure, ';'))
		snprintf(link->failure + length, sizeof(link->failure) - length,
			 "; check the port, and that both sides use TLS or neither");
}

static void attend(struct rpc_channel *channel, short events)
{
	const struct rpc_route *route = &channel->route;
	struct link *link = &channel->link;

	if (!*link->failure && link->fd < 0) {
		int fd = dial_advance(&channel->dial, route, events, link);

		if (fd >= 0)
			link_start(link, fd, route->tls, route->address.host);
		if (fd >= 0 && !route->pings)
			let_tcp_keep_alive(fd);
	} else if (!*link->failure && (events & ~POLLOUT)) {
		link_receive(link);
		if (*link->failure && !link->is_greeted)
			add_remedy(link);
	}

	uint64_t now = link_now();

	if (!link->is_greeted && now >= channel->opened + RPC_CONNECT_NS)
		link_fail(link, "no answer came in %llu s; check %s", RPC_CONNECT_NS / NS_PER_S,
			  channel->dial.lookup ? "the name server"
					       : "the address and any firewall");
	if (link->is_greeted && route->pings && !*link->failure)
		channel->next_ping = link_keep_alive(link, now);
	if (link->fd >= 0 && !channel->is_closed && (events || link->pinged == now))
		link_send(link);
	if (*link->failure)
		requests_abort(channel);
}

int rpc_client_wait(struct rpc_client *client, struct pollfd *own, size_t own_count, int timeout_ms)
{
	uint64_t due = NEVER;

	free_closed(client);

	size_t count = client->channels.count;

	vec_reserve(&client->watched, count + own_count);

	struct pollfd *watched = client->watched.items;

	for (size_t i = 0; i < count; i++) {
		struct link *link = &client->channels.items[i]->link;

		if (link->fd >= 0 && !*link->failure && nghttp2_session_want_write(link->session))
			link_send(link);

		uint64_t its_due = watch(client->channels.items[i], &watched[i]);

		watched[i].revents = 0;
		due = MIN(due, its_due);
	}
	for (size_t i = 0; i < own_count; i++)
		watched[count + i] = (struct pollfd){ own[i].fd, own[i].events };
	if (poll(watched, count + own_count, link_timeout(timeout_ms, due)) < 0 && errno != EINTR)
		return -errno;
	for (size_t i = 0; i < own_count; i++)
		own[i].revents = watched[count + i].revents;
	for (size_t i = 0; i < count; i++)
		attend(client->channels.items[i], watched[i].revents);
	return 0;
}

void rpc_client_free(struct rpc_client *client)
{
	if (!client)
		return;
	vec_for_each(channel, &client->channels)
		free_channel(*channel);
	vec_free(&client->channels);
	vec_free(&client->watched);
	free(client);
}
