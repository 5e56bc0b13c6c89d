#include "serve/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define BACKLOG 128

static int check_protection(const struct serve_plan *plan, const struct addrinfo *found,
			    struct error *error)
{
	bool has_tls = plan->tls.cert || plan->tls.key || plan->tls.ca;

	if (has_tls && plan->insecure)
		return error_usage(error, "--insecure is for serving without TLS; leave out either "
					  "it or the --tls options");
	for (; found && !has_tls && !plan->insecure; found = found->ai_next)
		if (!rpc_is_loopback(found->ai_addr))
			return error_usage(error,
					   "other hosts could reach '%s' and record this one; give "
					   "--tls-cert, --tls-key and --tls-ca, or --insecure to "
					   "allow anyone",
					   plan->listen);
	return 0;
}

/* The caller frees `*found` if it is set. */
static int resolve(const struct serve_plan *plan, struct addrinfo **found, struct error *error)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct rpc_address address;
	char port[8];
	int failure = rpc_address_parse(plan->listen, &address, error);

	if (failure)
		return failure;
	/* As for other servers, ":6009" is every address. A bare port is still loopback. */
	hints.ai_flags = strchr(plan->listen, ':') ? AI_PASSIVE : 0;
	hints.ai_family = address.host[0] || hints.ai_flags ? AF_UNSPEC : AF_INET;
	snprintf(port, sizeof(port), "%u", address.port);
	failure = getaddrinfo(address.host[0] ? address.host : NULL, port, &hints, found);
	if (failure)
		return error_usage(error,
				   "--listen: cannot find '%s': %s; give an address of this host",
				   address.host, gai_strerror(failure));
	return check_protection(plan, *found, error);
}

static int open_socket(const struct addrinfo *place)
{
	int fd = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (place->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (bind(fd, place->ai_addr, place->ai_addrlen) == 0 && listen(fd, BACKLOG) == 0)
		return fd;

	int failure = -errno;

	close(fd);
	return failure;
}

/* IPv6's wildcard takes both families. Of a name's addresses, more callers reach the IPv4 one. */
static bool is_preferred(const struct addrinfo *place)
{
	const struct sockaddr_in6 *six = (const void *)place->ai_addr;
	const struct sockaddr_in *four = (const void *)place->ai_addr;

	return place->ai_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&six->sin6_addr)
					    : four->sin_addr.s_addr != INADDR_ANY;
}

static int open_best(const struct addrinfo *found)
{
	int fd = -EADDRNOTAVAIL;

	for (int preferred = 1; preferred >= 0; preferred--)
		for (const struct addrinfo *place = found; place; place = place->ai_next)
			if (fd < 0 && fd != -EADDRINUSE && is_preferred(place) == preferred)
				fd = open_socket(place);
	return fd;
}

static int take_port(struct listener *listener, const struct serve_plan *plan,
		     const struct addrinfo *found, struct error *error)
{
	struct sockaddr_storage bound;
	socklen_t size = sizeof(bound);
	int fd = listener->fd = open_best(found);

	if (fd < 0)
		return error_set(error, fd,
				 "cannot listen on %s: %s; choose another %s with --listen",
				 plan->listen, strerror(-fd),
				 fd == -EADDRINUSE || fd == -EACCES ? "port" : "address");
	getsockname(fd, (struct sockaddr *)&bound, &size);
	listener->address = rpc_address_of((struct sockaddr *)&bound, size);
	listener->is_loopback = rpc_is_loopback((struct sockaddr *)&bound);
	listener->is_for_loopback = !listener->tls && !plan->insecure;
	return 0;
}

/* Without `binds`, it only checks. */
static int set_up(struct listener *listener, const struct serve_plan *plan, bool binds,
		  struct error *error)
{
	struct addrinfo *found = NULL;

	*listener = (struct listener){ -1 };

	int failure = resolve(plan, &found, error)
			      ?: rpc_tls_load(&plan->tls, RPC_SERVER, &listener->tls, error);

	if (!failure && binds)
		failure = take_port(listener, plan, found, error);
	if (found)
		freeaddrinfo(found);
	return failure;
}

int listener_open(struct listener *listener, const struct serve_plan *plan, struct error *error)
{
	return set_up(listener, plan, true, error);
}

void listener_close(struct listener *listener)
{
	if (listener->fd >= 0)
		close(listener->fd);
	rpc_tls_free(listener->tls);
	*listener = (struct listener){ -1 };
}

int serve_check(const struct serve_plan *plan, struct error *error)
{
	struct listener listener;
	int failure = set_up(&listener, plan, false, error);

	listener_close(&listener);
	return failure;
}
