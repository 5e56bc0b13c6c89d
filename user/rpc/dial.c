#include "rpc/dial.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"

#define ADDRESS_NS (2 * NS_PER_S)

/* getaddrinfo blocks, so it has a thread, which may outlive the dial. */
struct lookup {
	atomic_int owners;
	atomic_bool is_done;
	int wake, result;
	struct rpc_address address;
	struct addrinfo *found;
};

static int resolve(const struct rpc_address *address, int flags, struct addrinfo **found)
{
	struct addrinfo hints = { .ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	char port[8];

	snprintf(port, sizeof(port), "%u", address->port);
	return getaddrinfo(address->host, port, &hints, found);
}

static void release(struct lookup *lookup)
{
	if (!lookup || --lookup->owners)
		return;
	if (lookup->found)
		freeaddrinfo(lookup->found);
	close(lookup->wake);
	free(lookup);
}

static void *look_up(void *context)
{
	struct lookup *lookup = context;

	lookup->result = resolve(&lookup->address, 0, &lookup->found);
	lookup->is_done = true;
	eventfd_write(lookup->wake, 1);
	release(lookup);
	return NULL;
}

static void hang_up(struct dial *dial)
{
	if (!dial->lookup && dial->watched.fd >= 0)
		close(dial->watched.fd);
	dial->watched.fd = -1;
}

static void try_next(struct dial *dial, const struct rpc_route *route, struct link *link)
{
	while (dial->next) {
		const struct addrinfo *address = dial->next;

		hang_up(dial);
		dial->next = address->ai_next;
		if (route->loopback_only && !rpc_is_loopback(address->ai_addr))
			continue;

		int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

		dial->watched = (struct pollfd){ fd, POLLOUT };
		dial->due = dial->next ? link_now() + ADDRESS_NS : NEVER;
		if (fd >= 0 && (connect(fd, address->ai_addr, address->ai_addrlen) == 0 ||
				errno == EINPROGRESS))
			return;
		dial->last_failure = errno;
	}
	if (!dial->last_failure)
		link_fail(link,
			  "it is on another machine, and the call would not be encrypted; add "
			  "--insecure to allow that");
	else
		link_fail(link, "cannot connect (%s); %s", strerror(dial->last_failure),
			  dial->last_failure == EMFILE ? "raise 'ulimit -n'"
						       : "check that its server listens there");
}

void dial_start(struct dial *dial, const struct rpc_route *route, struct link *link)
{
	*dial = (struct dial){ .watched.fd = -1, .due = NEVER };
	if (resolve(&route->address, AI_NUMERICHOST, &dial->addresses) == 0) {
		dial->next = dial->addresses;
		try_next(dial, route, link);
		return;
	}

	struct lookup *lookup = xcalloc(1, sizeof(*lookup));
	pthread_t thread = 0;

	lookup->owners = 2;
	lookup->address = route->address;
	lookup->wake = eventfd(0, EFD_CLOEXEC);
	dial->lookup = lookup;
	dial->watched = (struct pollfd){ lookup->wake, POLLIN };

	int failure = lookup->wake < 0 ? -errno : thread_start_deaf(&thread, look_up, lookup);

	if (failure) {
		lookup->owners--;
		link_fail(link, "cannot look up its name (%s); raise the limits in 'ulimit -a'",
			  strerror(-failure));
	} else {
		pthread_detach(thread);
	}
}

static void take_lookup(struct dial *dial, const struct rpc_route *route, struct link *link)
{
	int result = dial->lookup->result;

	dial->addresses = dial->next = dial->lookup->found;
	dial->lookup->found = NULL;
	release(dial->lookup);
	dial->lookup = NULL;
	dial->watched.fd = -1;
	if (result)
		link_fail(link, "cannot find its name (%s); check it, or give an address",
			  gai_strerror(result));
	else
		try_next(dial, route, link);
}

int dial_advance(struct dial *dial, const struct rpc_route *route, short events, struct link *link)
{
	int fd = dial->watched.fd;

	if (dial->lookup) {
		if (dial->lookup->is_done)
			take_lookup(dial, route, link);
		return -1;
	}
	if (!events && link_now() < dial->due)
		return -1;
	dial->last_failure = ETIMEDOUT;
	if (events)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &dial->last_failure,
			   &(socklen_t){ sizeof(int) });
	if (dial->last_failure) {
		try_next(dial, route, link);
		return -1;
	}
	dial->watched.fd = -1;
	dial->due = NEVER;
	return fd;
}

void dial_end(struct dial *dial)
{
	hang_up(dial);
	release(dial->lookup);
	if (dial->addresses)
		freeaddrinfo(dial->addresses);
}
